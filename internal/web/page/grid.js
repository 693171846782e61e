import { commands, count, faint, fill, h, href, state } from './dom.js';
import { site } from './server.js';

const maxCards = 64;

const describe = n => [n.name, [n.state, n.cleaning?.step, n.holder].filter(Boolean).join(' · '), n.environment, n.reason].filter(Boolean);

export function grid(page, signal) {
  const cells = new Map();
  let only = '', dense = false;
  const legend = h('span', { class: 'row' });
  const filter = h('input', { type: 'search', placeholder: 'Name, holder or environment', 'aria-label': 'Filter', size: 28, oninput: () => draw([]) });
  const pointed = h('p', { class: 'pointed faint' });
  const point = event => event.target.title && (pointed.textContent = event.target.title);
  const board = h('div', { class: 'grid', role: 'group', 'aria-label': 'Nodes; the arrow keys move', onmouseover: point, onkeydown: move });
  const empty = faint('No node matches.');
  board.addEventListener('focusin', point);

  function paint(n) {
    const cell = cells.get(n.name), lines = describe(n);
    cell.dataset.state = n.state;
    cell.title = lines.join(' · ');
    cell.textContent = dense ? '' : lines.slice(0, 3).join('\n');
  }

  function draw(changed, reset) {
    const all = [...site.nodes.values()], text = filter.value.trim().toLowerCase();
    if (reset) {
      cells.clear();
      for (const n of all) cells.set(n.name, h('a', { href: href('nodes', n.name), tabindex: -1 }));
      fill(board, [...cells.values()]);
    }
    const shown = new Set(all.filter(n => (!only || n.state === only) && (!text || describe(n).join(' ').toLowerCase().includes(text))));
    if (dense !== (dense = shown.size > maxCards) || reset) changed = all;
    board.classList.toggle('dense', dense);
    board.style.setProperty('--cell', `${Math.max(7, Math.min(32, Math.floor(Math.sqrt(600000 / shown.size))))}px`);
    changed.forEach(paint);
    for (const n of all) if (cells.get(n.name).hidden === shown.has(n)) cells.get(n.name).hidden = !shown.has(n);
    if (!board.querySelector('[tabindex="0"]:not([hidden])')) enter(board.querySelector('a:not([hidden])'));
    empty.hidden = shown.size > 0;
    pointed.hidden = !dense;

    const states = Map.groupBy(all, n => n.state);
    if (only && !states.has(only)) states.set(only, []);
    fill(legend, [...states.keys()].sort().map(name => h('button', {
      'data-key': name, 'aria-pressed': name === only,
      onclick: () => {
        only = only === name ? '' : name;
        draw([]);
      },
    }, state(name, `${count(states.get(name).length)} ${name}`))));
  }

  // One cell takes the Tab key, or leaving the grid would take thousands.
  function enter(cell) {
    board.querySelector('[tabindex="0"]')?.setAttribute('tabindex', -1);
    cell?.setAttribute('tabindex', 0);
    return cell;
  }

  function move(event) {
    const shown = [...board.querySelectorAll('a:not([hidden])')], columns = getComputedStyle(board).gridTemplateColumns.split(' ').length;
    const at = shown.indexOf(event.target);
    const to = shown[{ ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - columns, ArrowDown: at + columns, Home: 0, End: shown.length - 1 }[event.key]];
    if (to && !event.altKey) {
      event.preventDefault();
      enter(to).focus();
    }
  }

  pointed.textContent = 'Point at a node, or move among them with the arrow keys.';
  fill(page, h('h1', null, 'Nodes'), h('div', { class: 'row' }, filter, legend), pointed, board, empty,
    commands(['nodes'], ['reserve', '--count', 2, '--for', '2h'], ['deploy', '-e', 'debian-mpi']));
  draw([], true);
  site.addEventListener('change', ({ detail }) => (detail.nodes || detail.reset) && draw(detail.nodes ?? [], detail.reset), { signal });
}
