// The API, as this browser's session may see it.
export class Refused extends Error {}

async function send(path, options) {
  const answer = await fetch(path, { headers: { Authorization: `Bearer ${sessionStorage.session}` }, ...options });
  if (answer.ok) return answer;
  const text = await answer.text();
  const problem = answer.headers.get('Content-Type')?.includes('json') ? JSON.parse(text).detail : text;
  throw new (answer.status < 500 ? Refused : Error)(problem || 'the server does not answer');
}

export async function logIn(code) {
  sessionStorage.session = await (await send('login', { method: 'POST', body: code })).text();
}

export const get = async (path, query) => (await (await send(`v1/${path}?${new URLSearchParams(query)}`)).json()) ?? [];

export const sleep = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));

// site holds every node, and announces each change.
export const site = Object.assign(new EventTarget(), { nodes: new Map() });

// follow returns only by failing. EventSource could not send the session.
export async function follow(connected) {
  const reader = (await send('v1/events')).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', piece; !(piece = await reader.read()).done;) {
    const messages = (rest + piece.value).split('\n\n');
    rest = messages.pop();
    for (const message of messages) {
      const change = JSON.parse(message.slice('data: '.length));
      if (change.reset) site.nodes.clear();
      for (const node of change.nodes ?? []) site.nodes.set(node.name, node);
      site.dispatchEvent(new CustomEvent('change', { detail: change }));
      connected();
    }
  }
  throw new Error('the server has gone');
}

// repeat draws now, and then again until the page is left or draw returns false. Slow drawing is done less often.
export async function repeat(signal, milliseconds, draw) {
  const once = async () => {
    const start = performance.now();
    const more = await draw();
    return more !== false && Math.max(milliseconds, 5 * (performance.now() - start));
  };
  let pause = await once();
  (async () => {
    while (pause) {
      await sleep(pause);
      if (signal.aborted) return;
      if (!document.hidden) pause = await once().catch(() => pause); // the header tells of a lost server
    }
  })();
}
