import { deployment, deployments } from './deployments.js';
import { fill, h } from './dom.js';
import { environment, environments } from './environments.js';
import { grid } from './grid.js';
import { node } from './node.js';
import { reservations } from './reservations.js';
import { follow, get, logIn, Refused, sleep } from './server.js';

const pages = { nodes: [grid, node], deployments: [deployments, deployment], reservations: [reservations], environments: [environments, environment] };
const main = document.querySelector('main');
const problem = error => h('p', { class: 'error', role: 'alert' }, error.message);
let visit = new AbortController();

async function show() {
  if (location.hash.startsWith('#login=')) return location.reload();
  visit.abort();
  visit = new AbortController();
  const [, name, id] = location.hash.split('/');
  const section = Object.hasOwn(pages, name) ? name : 'nodes';
  for (const a of document.querySelectorAll('nav a')) a.ariaCurrent = a.hash === `#/${section}` ? 'page' : null;
  const page = h('div');
  fill(main, page);
  main.focus({ preventScroll: true });
  try {
    document.title = `${decodeURIComponent(id ?? '')} ${section} · deployer`;
    await pages[section].at(id ? -1 : 0)(page, visit.signal, decodeURIComponent(id ?? ''));
  } catch (error) {
    fill(page, problem(error));
  }
}

async function stayConnected(first) {
  const status = document.querySelector('#connection');
  for (;; await sleep(2000)) {
    try {
      await follow(() => {
        status.textContent = '';
        first();
      });
    } catch (error) {
      if (error instanceof Refused) {
        visit.abort();
        return fill(main, problem(error));
      }
      status.textContent = 'Not live: trying to reach the server';
    }
  }
}

const root = document.documentElement;
root.style.colorScheme = localStorage.theme ?? '';
document.querySelector('#theme').onclick = () => {
  const dark = root.style.colorScheme ? root.style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.theme = root.style.colorScheme = dark ? 'light' : 'dark';
};

try {
  const [, code] = location.hash.split('#login=');
  if (code) {
    history.replaceState(null, '', '#/nodes');
    await logIn(code);
  }
  const me = await get('info');
  document.querySelector('#user').textContent = me.admin ? `${me.user} (admin)` : me.user;
  await new Promise(stayConnected);
  show();
} catch (error) {
  fill(main, problem(error));
}
onhashchange = show;
