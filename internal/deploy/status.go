package deploy

import (
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// NodeState sums a node up in a word.
type NodeState string

// The states of a node.
const (
	New         NodeState = "new"  // not adopted: nothing was ever written to it
	Idle        NodeState = "idle" // adopted, with no system
	Standby     NodeState = "standby"
	Inspecting  NodeState = "inspecting"
	Deploying   NodeState = "deploying"
	Deployed    NodeState = "deployed"
	Failed      NodeState = "failed"
	Cleaning    NodeState = "cleaning"
	Drained     NodeState = "drained"
	Quarantined NodeState = "quarantined"
)

// NodeStatus is a node as it is now.
type NodeStatus struct {
	state.Node
	State NodeState
	Busy  bool // with any operation
	// Active is the deployment that is working on it, if one is.
	Active   int64
	ByAdmins bool           // that deployment is theirs
	Progress *CleanProgress // while it is being cleaned
}

// Reason explains the states Quarantined, Drained and Failed.
func (s NodeStatus) Reason() string {
	return map[NodeState]string{Quarantined: s.Quarantine, Drained: s.Drained, Failed: s.Problem}[s.State]
}

// Withheld says why the node cannot be promised to anyone for any time, if that is so.
func (s NodeStatus) Withheld() string {
	switch {
	case s.Quarantine != "":
		return "quarantined"
	case s.Drained != "":
		return "drained (" + s.Drained + ")"
	case !s.Cleaning && (s.Holder == state.Admins || s.ByAdmins):
		return "in use by the admins, until one runs `deployer nodes clean`"
	}
	return ""
}

// Status returns the status of each node, in order.
func (m *Manager) Status(nodes []*site.Node) []NodeStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make([]NodeStatus, len(nodes))
	for i, n := range nodes {
		s := NodeStatus{Node: m.DB.Node(n.Name)}
		s.Name, s.Busy = n.Name, m.busy[n.Name] != nil
		switch op, boot := m.busy[n.Name], m.Hub.Current(n.Name); {
		case m.cleaning[n.Name] != nil:
			s.State, s.Cleaning, s.Progress = Cleaning, true, new(m.cleaning[n.Name].CleanProgress)
		case op != nil && op.state != "":
			s.State, s.Active = op.state, op.deployment
			s.ByAdmins = m.running[op.deployment] != nil && m.running[op.deployment].Holder == state.Admins
		case s.Quarantine != "":
			s.State = Quarantined
		case s.Drained != "":
			s.State = Drained
		case s.Problem != "":
			s.State = Failed
		case len(s.Adopted) == 0:
			s.State = New
		case boot != nil && boot.Connected():
			s.State = Standby
		case s.Deployment != 0:
			s.State = Deployed
		default:
			s.State = Idle
		}
		all[i] = s
	}
	return all
}
