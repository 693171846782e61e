// Everything on the page is made by h, for which a string is always text.
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name === 'style') Object.assign(element.style, value);
    else if (name.startsWith('on')) element[name] = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child || child === 0) element.append(child);
  return element;
}

// fill replaces an element's content, and keeps the keyboard on the link or button that it was on.
export function fill(element, ...children) {
  const key = e => e.getAttribute('href') ?? e.dataset.key;
  const focused = element.contains(document.activeElement) && key(document.activeElement);
  element.replaceChildren(...h('div', null, ...children).childNodes);
  if (focused) [...element.querySelectorAll('a, button')].find(e => key(e) === focused)?.focus();
}

export const href = (page, id) => `#/${page}/${encodeURIComponent(id)}`;
export const link = (page, id) => id && h('a', { href: href(page, id) }, String(id));
export const state = (name, text = name) => h('span', { class: 'state', 'data-state': name }, text);
export const faint = (...text) => h('p', { class: 'faint' }, ...text);
export const count = n => n.toLocaleString('en');
export const percent = share => `${100 * share}%`;
export const short = (text, length = 60) => (text.length > length ? `${text.slice(0, length)}…` : text);

export function table(headings, rows, none, kind = '') {
  if (rows.length === 0) return faint(none);
  return h('table', { class: kind },
    h('thead', null, h('tr', null, headings.map(text => h('th', { scope: 'col' }, text)))),
    h('tbody', null, rows.map(cells => h('tr', null, cells.map(cell => h('td', null, cell))))));
}

export const facts = pairs => h('dl', null, pairs.filter(([, value]) => value).map(([name, value]) => [h('dt', null, name), h('dd', null, value)]));

// commands takes lists of words, which it quotes for a shell, since people will paste them.
export function commands(...lines) {
  const quote = word => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);
  return [h('h2', null, 'On the command line'),
    h('pre', { class: 'commands' }, lines.filter(Boolean).map(words => h('code', null, ['deployer', ...words.map(String).map(quote)].join(' '))))];
}

export const when = time => time && new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });

export function duration(seconds) {
  if (seconds < 60) return `${seconds < 10 ? +Math.max(seconds, 0).toFixed(1) : Math.round(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export const track = (...children) => h('div', { class: 'track' }, ...children);
export const span = (name, from, length, title) =>
  h('div', { 'data-state': name, role: 'img', title, style: { left: percent(from), width: percent(length) } });
export const tick = (at, text) => h('span', { class: 'tick', style: { left: percent(at) } }, text);
