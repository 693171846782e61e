package deploy

import (
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// bmcKey is all that a BMC's client is made from, so that a changed site file gives a new one.
type bmcKey struct {
	node, firmware string
	site.BMC
}

func (m *Manager) bmcOf(n *site.Node) BMC {
	key := bmcKey{n.Name, n.Firmware, n.BMC}
	key.Where = ""
	bmc, ok := m.bmcs.Load(key)
	if !ok {
		bmc, _ = m.bmcs.LoadOrStore(key, m.BMC(n))
	}
	return bmc.(BMC)
}

func (m *Manager) lineOf(n *site.Node) *serialLine {
	l, ok := m.lines.Load(n.Name)
	if !ok {
		l, _ = m.lines.LoadOrStore(n.Name, &serialLine{watchers: map[*watcher]bool{}, path: func(h state.Holder) string { return m.recordingPath(n, h) }})
	}
	return l.(*serialLine)
}

// ChangeSite calls swap, which makes next the site, unless that would lose a node that is busy or held.
func (m *Manager) ChangeSite(next *site.Site, held func(node string) bool, swap func()) error {
	m.mu.Lock()
	var lost []string
	for _, n := range m.Site().Nodes {
		now, ok := next.Node(n.Name)
		same := ok && now.Name == n.Name && now.IP == n.IP && now.MACs[0].String() == n.MACs[0].String() && now.Scheduler.Is(n.Scheduler)
		if !same && (held(n.Name) || m.busy[n.Name] != nil || m.cleaning[n.Name] != nil) {
			lost = append(lost, n.Name)
		}
	}
	if len(lost) == 0 {
		swap()
	}
	if m.mu.Unlock(); len(lost) > 0 {
		return fault.Conflict.Errorf("%.200s: in use, so it cannot be removed or get another address or scheduler; drain it, and wait until nobody has it", nodeset.Fold(lost))
	}
	m.powerOns.SetRate(next.PowerOnRate)
	for _, n := range next.Nodes {
		m.startCleaning(n)
	}
	return nil
}
