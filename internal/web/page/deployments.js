import { commands, count, duration, facts, faint, fill, h, link, short, span, state, table, tick, track, when } from './dom.js';
import { consoleTail } from './node.js';
import { get, repeat, site } from './server.js';

const maxRows = 50, maxCauses = 5;
const isOver = t => ['ready', 'failed', 'cancelled'].includes(t.step);
const seconds = (from, to) => (new Date(to ?? Date.now()) - new Date(from)) / 1000;

const stepCounts = d => d.steps?.map(g => [g.step, g.count]) ?? [...Map.groupBy(d.nodes, t => t.step)].map(([step, all]) => [step, all.length]);
const summary = d => h('span', { class: 'row' }, stepCounts(d).map(([step, n]) => state(step, `${count(n)} ${step}`)));

export function deployments(page, signal) {
  return repeat(signal, 2000, async () => {
    const all = await get('deployments', { all: true, brief: true, limit: 30 });
    fill(page, h('h1', null, 'Deployments'),
      table(['Deployment', 'State', 'Owner', 'Environment', 'Started', 'Took', 'Nodes'], all.map(d => [
        link('deployments', d.id), state(d.state), d.owner, link('environments', d.environment), when(d.started), duration(seconds(d.started, d.finished)), summary(d),
      ]), 'None yet.'),
      commands(['status', '--all'], ['stats']));
  });
}

// timeline lays a node's steps end to end, up to the one that it is in.
function timeline(t, d, length) {
  const steps = t.times ?? [], reached = seconds(d.started, t.since);
  let at = Math.max(0, reached - steps.reduce((sum, s) => sum + s.seconds, 0));
  const bar = s => span(s.step, at / length, s.seconds / length, (at += s.seconds, `${s.step}: ${duration(s.seconds)}`));
  return track([...steps, ...(isOver(t) ? [] : [{ step: t.step, seconds: Math.max(0, length - reached) }])].map(bar));
}

async function causes(d) {
  const alike = [...Map.groupBy(d.nodes.filter(t => t.error), t => t.error.replace(/[\da-f:]*\d[\da-f:]*/g, '')).values()].sort((a, b) => b.length - a.length);
  return alike.length > 0 && [h('h2', null, 'Failures'), await Promise.all(alike.slice(0, maxCauses).map(async ([t, ...others]) => h('div', { class: 'cause' },
    h('p', null, link('nodes', t.node), others.length > 0 && ` and ${count(others.length)} like it`, ': ', h('span', { class: 'error' }, t.error)),
    site.nodes.get(t.node)?.reason === t.error && await consoleTail(t.node, 8)))), alike.length > maxCauses && faint(`There are ${count(alike.length - maxCauses)} more causes.`)];
}

export async function deployment(page, signal, id) {
  const top = h('div'), chart = h('div'), bottom = h('div');
  const filter = h('input', { type: 'search', placeholder: 'Node or step', 'aria-label': 'Filter', oninput: drawChart });
  let d, afterwards = 0;

  function drawChart() {
    const length = Math.max(seconds(d.started, d.finished), 0.001), text = filter.value.trim().toLowerCase();
    const matching = d.nodes.filter(t => `${t.node} ${t.step}`.toLowerCase().includes(text));
    const many = matching.length > maxRows, rank = t => (t.error ? 0 : isOver(t) ? 2 : 1);
    if (many) matching.sort((a, b) => rank(a) - rank(b) || (isOver(a) ? -1 : 1) * seconds(b.since, a.since));
    const rows = matching.slice(0, maxRows), steps = new Set(rows.flatMap(t => [...(t.times ?? []).map(s => s.step), ...(isOver(t) ? [] : [t.step])]));
    fill(chart, h('div', { class: 'row faint' }, [...steps].map(step => state(step))),
      many && faint(`The ${maxRows} of ${count(matching.length)} that failed or are slowest.`),
      table(['Node', 'Step', 'Time', track([0, 1, 2, 3].map(i => tick(i / 4, duration(length * i / 4))))], rows.map(t => [
        link('nodes', t.node),
        [state(t.step), t.total > 0 && ` ${Math.floor(100 * (t.written ?? 0) / t.total)}%`, t.attempt > 1 && `, try ${t.attempt}`],
        duration(seconds(d.started, isOver(t) ? t.since : undefined)), timeline(t, d, length),
      ]), 'No node matches.', 'chart'));
  }

  await repeat(signal, 1000, async () => {
    d = await get(`deployments/${encodeURIComponent(id)}`);
    const running = d.state === 'running';
    fill(top, h('h1', null, `Deployment ${d.id}`), facts([
      ['State', state(d.state)], ['Environment', link('environments', d.environment)], ['Owner', d.owner],
      ['Variables', short(Object.entries(d.vars ?? {}).map(pair => pair.join('=')).join(' '), 200)],
      ['Started', `${when(d.started)}; ${duration(seconds(d.started, d.finished))}`], ['Nodes', summary(d)],
    ]), await causes(d));
    drawChart();
    fill(bottom, commands(['logs', d.id], running && ['wait', d.id], running && ['cancel', d.id],
      !running && d.nodes.some(t => t.step !== 'ready') && ['deploy', '--retry', d.id], !running && ['record', d.id]));
    return running || afterwards++ < 3; // the nodes' states come a little later
  });
  fill(page, top, h('h2', null, 'Timeline'), filter, chart, bottom);
}
