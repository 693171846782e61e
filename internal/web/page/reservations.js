import { commands, count, faint, fill, h, percent, short, span, state, table, tick, track, when } from './dom.js';
import { get, repeat } from './server.js';

const hour = 3600e3, maxRows = 300;
const lengths = { '12 hours': 12, '2 days': 48, '8 days': 192, '32 days': 768 };

export async function reservations(page, signal) {
  const chart = h('div');
  const range = h('select', { 'aria-label': 'Span of the chart', onchange: draw }, Object.entries(lengths).map(([text, hours]) => h('option', { value: hours }, text)));

  async function draw() {
    const length = range.value * hour, from = new Date(Date.now() - length / 4).setMinutes(0, 0, 0);
    const at = time => Math.min(1, Math.max(0, (new Date(time) - from) / length));
    const label = time => new Date(time).toLocaleString(undefined, { ...(length > 48 * hour ? { month: 'short', day: 'numeric' } : { weekday: 'short', hour: 'numeric' }) });
    const all = await get('reservations', { since: new Date(from).toISOString() });
    const shown = all.filter(r => at(r.start) < 1).slice(0, maxRows), mine = all.find(r => r.mine && r.state === 'active');
    fill(chart, table(['Reservation', 'Holder', 'Nodes', 'State', track([0, 1, 2, 3].map(i => tick(i / 4, label(from + length * i / 4))))], shown.map(r => [
      r.job ? `${r.id}, ${r.scheduler} job ${r.job}` : r.id, [r.owner, ...(r.with ?? [])].join(', '), h('span', { title: r.nodes }, short(r.nodes)), state(r.state),
      track(span(r.state, at(r.start), (r.end ? at(r.end) : 1) - at(r.start), `${when(r.start)} to ${when(r.end) ?? 'the end of the job'}`),
        h('div', { class: 'now', title: 'Now', style: { left: percent(at(Date.now())) } })),
    ]), 'None in this time.', 'chart'),
    shown.length < all.length && faint(`${count(all.length - shown.length)} more start later.`),
    commands(['reserve', '--count', 2, '--for', '2h', '--at', 'soonest'], mine && ['extend', mine.id, '--for', '1h'], mine && ['release', mine.id]));
  }

  await repeat(signal, 5000, draw);
  fill(page, h('h1', null, 'Reservations'), h('div', { class: 'row' }, range, h('span', { class: 'faint' }, 'The red line is now.')), chart);
}
