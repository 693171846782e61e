import { commands, count, facts, faint, fill, h, link, table, when } from './dom.js';
import { get } from './server.js';

// forebear is the version that one was made from, or else the one before it, if the user may see that.
function forebears(all) {
  const byRef = new Map(all.map(v => [v.ref, v])), byName = Map.groupBy(all, v => `${v.owner}/${v.name}`);
  const older = (v, other) => (other && new Date(other.created) < new Date(v.created) ? other : undefined); // so there is no cycle
  return v => older(v, byRef.get(v.parent)) ?? older(v, byName.get(`${v.owner}/${v.name}`).find(other => other.number < v.number));
}

const origin = v => (v.origin?.snapshot ? `snapshot of ${v.origin.snapshot.node}` : v.origin?.imported ? 'imported' : 'built');

export async function environments(page) {
  const all = await get('environments'), forebear = forebears(all);
  // An environment's own versions stand side by side; what was made from one is indented.
  const stem = v => (forebear(v)?.ref === v.parent && v.parent ? forebear(v) : undefined);
  const children = Map.groupBy(all, v => stem(v)?.ref);
  const branch = (ref, kind = '') => children.has(ref) && h('ul', { class: kind }, children.get(ref).map(v => h('li', null,
    h('div', null, link('environments', v.ref), v.description && ` ${v.description}`, h('span', { class: 'faint' }, ` · ${origin(v)} by ${v.author}, ${when(v.created)}`)),
    branch(v.ref))));
  fill(page, h('h1', null, 'Environments'), branch(undefined, 'lineage') || faint('None is built yet.'), commands(['env', 'list', '--all'], ['env', 'build', 'mine.hcl']));
}

async function diff(box, old, now) {
  if (!old) return fill(box);
  fill(box, faint('Comparing…'));
  const d = await get('environment/diff', { old, new: now, limit: 500 }).catch(error => fill(box, h('p', { class: 'error' }, error.message)));
  const value = setting => (setting === undefined ? 'unset' : h('code', null, JSON.stringify(setting)));
  if (d) {
    fill(box, table(['Setting', d.old, d.new], (d.settings ?? []).map(s => [s.name, value(s.old), value(s.new)]), 'The settings are the same.'), h('p'),
      table(['File', 'Difference'], (d.files ?? []).map(f => [h('code', null, f.path), f.what.join(', ')]), 'The files are the same.'),
      d.omitted > 0 && faint(`${count(d.omitted)} more files differ.`), faint('With packages too: ', h('code', null, `deployer env diff ${d.old} ${d.new}`)));
  }
}

export async function environment(page, signal, ref) {
  const [v, all] = await Promise.all([get('environment', { ref }), get('environments')]), forebear = forebears(all);
  const lineage = [];
  for (let older = forebear(v); older && lineage.length < 20; older = forebear(older)) lineage.push([' ← ', link('environments', older.ref)]);
  const box = h('div'), compare = () => diff(box, other.value, v.ref);
  const other = h('select', { 'aria-label': 'Version to compare with', onchange: compare },
    h('option', { value: '' }, 'Choose a version'), all.filter(o => o.ref !== v.ref).map(o => h('option', null, o.ref)));
  other.value = forebear(v)?.ref ?? '';
  fill(page, h('h1', null, v.ref), facts([
    ['Description', v.description], ['Made', `${origin(v)} by ${v.author}, ${when(v.created)}`], ['Lineage', lineage.length > 0 && h('span', null, v.ref, lineage)],
    ['Digest', h('code', null, v.digest)], ['Source', v.origin?.source], ['Pinned', v.access?.pinned && 'yes'],
    ['Shared with', [...(v.access?.users ?? []), ...(v.access?.groups ?? []).map(g => `group ${g.name}`)].join(', ')],
  ]), h('h2', null, 'Changes since'), h('div', { class: 'row' }, other), box,
  v.source && [h('h2', null, 'Definition'), h('pre', null, v.source)],
  commands(['deploy', '-e', v.ref], ['env', 'export', v.ref, '-o', `${v.name}.tar`], v.owner && ['env', 'share', v.ref, '--user', 'USER']));
  await compare();
}
