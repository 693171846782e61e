package deploy

import (
	"cmp"
	"context"
	"net"

	"github.com/deployer-hpc/deployer/internal/fault"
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
	Quarantined NodeState = "quarantined"
)

// NodeStatus is a node as it is now.
type NodeStatus struct {
	state.Node
	State NodeState
	// Active is the deployment that is working on it, if one is.
	Active int64
}

// Reason explains the states Failed and Quarantined.
func (s NodeStatus) Reason() string { return cmp.Or(s.Quarantine, s.Problem) }

// Status returns the status of each node, in order.
func (m *Manager) Status(nodes []*site.Node) ([]NodeStatus, error) {
	records, err := m.DB.Nodes()
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make([]NodeStatus, len(nodes))
	for i, n := range nodes {
		s := NodeStatus{Node: records[n.Name]}
		s.Name = n.Name
		switch op, boot := m.busy[n.Name], m.Hub.Current(n.Name); {
		case op != nil && op.state != "":
			s.State, s.Active = op.state, op.deployment
		case s.Quarantine != "":
			s.State = Quarantined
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
	return all, nil
}

// DialSSH connects to the sshd of a node's system, and returns the host key that it must show.
func (m *Manager) DialSSH(ctx context.Context, n *site.Node) (net.Conn, string, error) {
	record, err := m.DB.Node(n.Name)
	if err != nil {
		return nil, "", err
	}
	if record.HostKey == "" {
		return nil, "", fault.Conflict.Errorf("%s has no deployed system; run `deployer deploy` first", n.Name)
	}
	conn, err := m.Systems.Dial(ctx, n.IP)
	if err != nil {
		return nil, "", fault.Conflict.Errorf("%s does not answer SSH (%w); see `deployer power status -n %[1]s`", n.Name, err)
	}
	return conn, record.HostKey, nil
}
