import { commands, duration, facts, faint, fill, h, link, percent, state, table, when } from './dom.js';
import { get, repeat } from './server.js';

const path = (name, part) => `nodes/${encodeURIComponent(name)}/${part}`;

// consoleTail is nothing for a node that is not the user's.
export async function consoleTail(name, length) {
  const { lines } = await get(path(name, 'console-log')).catch(() => ({ lines: [] }));
  return lines.length > 0 && h('pre', { class: 'console' }, lines.slice(-length).join('\n'));
}

function meter(name, signal) {
  const box = h('div', null, faint('Asking its BMC…')), samples = [];
  repeat(signal, 5000, async () => {
    try {
      samples.push(await get(path(name, 'watts')));
    } catch (error) {
      fill(box, faint(error.message));
      return false;
    }
    samples.splice(0, samples.length - 60);
    const most = Math.max(...samples, 1);
    fill(box, h('p', null, h('strong', null, `${samples.at(-1)} W`), h('span', { class: 'faint' }, ` · read every 5 s; the peak was ${Math.max(...samples)} W`)),
      h('div', { class: 'bars' }, samples.map(watts => h('div', { title: `${watts} W`, style: { height: percent(watts / most) } }))));
  });
  return box;
}

export async function node(page, signal, name) {
  const status = h('div'), rest = h('div');
  await repeat(signal, 3000, async () => {
    const [[n], visits, tail] = await Promise.all([get('nodes', { nodes: name }), get(path(name, 'history')), consoleTail(name, 25)]);
    const properties = Object.entries(n.properties).filter(([key]) => key !== 'name');
    const failures = visits.filter(v => v.step === 'failed').length;
    fill(status, h('h2', null, 'Now'), facts([
      ['State', state(n.state)], ['Why', n.reason], ['Step', n.cleaning?.step], ['Address', n.address], ['Holder', n.holder], ['Until', when(n.until)],
      ['Environment', link('environments', n.environment)], ['Deployment', link('deployments', n.deployment)],
      ['Cleaning takes', n.clean_seconds && duration(n.clean_seconds)],
    ]), h('h2', null, 'Hardware'), properties.length ? facts(properties) : faint('Its agent has not reported yet.'));
    fill(rest, h('h2', null, visits.length ? `History: ${failures} of ${visits.length} failed` : 'History'),
      table(['Deployment', 'Outcome', 'When', 'Took', 'Tries', 'Cause'],
        visits.map(v => [link('deployments', v.deployment), state(v.step), h('span', { class: 'whole' }, when(v.time)), h('span', { class: 'whole' }, duration(v.seconds)), v.attempt, v.error]), 'No deployment that you may see.'),
      tail && [h('h2', null, 'Console'), tail],
      commands(['ssh', n.name], ['console', n.name], ['power', 'draw', '-n', n.name, '--every', '5s'], ['reboot', '-n', n.name],
        ['quarantined', 'drained'].includes(n.state) && ['nodes', 'resume', '-n', n.name]));
  });
  fill(page, h('h1', null, name), h('div', { class: 'columns' }, status, h('div', null, h('h2', null, 'Power'), meter(name, signal))), rest);
}
