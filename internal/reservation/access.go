package reservation

import (
	"context"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// Right is a user's right to one node. It is a context, which ends when the right does.
type Right struct {
	context.Context
	Holder state.Holder // state.Admins for an admin's, which does not end
}

// held returns the lease by which user has a node now, or nil. The caller holds s.mu.
func (s *Service) held(user identity.User, n *site.Node) *lease {
	l := s.leases[n.Name]
	// The end counts by itself, should the reservation's goroutine be late.
	if l == nil || l.Phase != state.Active || !l.Includes(user.Name) || l.Scheduler == "" && !time.Now().Before(l.End) {
		return nil
	}
	return l
}

// Rights returns the user's right to power and reach each of the nodes, or fails if any is missing.
func (s *Service) Rights(user identity.User, nodes ...*site.Node) (map[*site.Node]Right, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rights := make(map[*site.Node]Right, len(nodes))
	var missing []string
	for _, n := range nodes {
		if user.Admin {
			rights[n] = Right{context.Background(), state.Admins}
		} else if l := s.held(user, n); l != nil {
			rights[n] = Right{l.ctx, state.Holder(l.ID)}
		} else {
			missing = append(missing, n.Name)
		}
	}
	if len(missing) > 0 {
		return nil, notYours(user, missing)
	}
	return rights, nil
}

func notYours(user identity.User, nodes []string) error {
	return fault.Forbidden.Errorf("%.200s: in no active reservation of %s's; see `deployer reservations` and `deployer reserve`", nodeset.Fold(nodes), user.Name)
}

// HolderOf returns the holder that a deployment of the user's would have.
func (s *Service) HolderOf(user identity.User, nodes []*site.Node) (state.Holder, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holderOf(user, nodes)
}

// holderOf returns the one holder as whom user may deploy to all the nodes. An
// admin needs no reservation, but may not deploy into another's. The caller holds s.mu.
func (s *Service) holderOf(user identity.User, nodes []*site.Node) (state.Holder, error) {
	var holders []state.Holder
	var missing []string
	for _, n := range nodes {
		switch l, taken := s.held(user, n), s.leases[n.Name]; {
		case l != nil:
			holders = append(holders, state.Holder(l.ID))
		case !user.Admin:
			missing = append(missing, n.Name)
		case taken != nil:
			return 0, reservedError(n, taken)
		default:
			holders = append(holders, state.Admins)
		}
	}
	if len(missing) > 0 {
		return 0, notYours(user, missing)
	}
	if len(slices.Compact(holders)) > 1 {
		return 0, fault.Invalid.Errorf("%.200s are not all in one reservation; deploy to each reservation by itself", nodeset.Fold(deploy.Names(nodes)))
	}
	return holders[0], nil
}

func reservedError(n *site.Node, l *lease) error {
	return fault.Conflict.Errorf("%s is held by %s, in %s; `deployer release %d` ends that", n.Name, l.Owner, Describe(*l.Reservation), l.ID)
}

// Deploy starts a deployment of the user's.
func (s *Service) Deploy(user identity.User, d state.Deployment, nodes []*site.Node) (id int64, err error) {
	s.nodes.Foresee(d, nodes)
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.Holder, err = s.holderOf(user, nodes); err != nil {
		return 0, err
	}
	if d.Holder == state.Admins {
		if err := s.checkNotDue(nodes); err != nil {
			return 0, err
		}
	}
	defer s.changed.Broadcast() // a scheduler may have to close them
	return s.nodes.Deploy(d, nodes)
}

// checkNotDue refuses nodes that would be erased for a reservation as soon as they were deployed.
func (s *Service) checkNotDue(nodes []*site.Node) error {
	now := time.Now()
	calendars, err := s.calendars(nodes, now)
	for _, c := range calendars {
		if t := c.clash(now, now, 0); t != nil && t.reservation != 0 {
			return fault.Conflict.Errorf("%s is %s; there is no time to deploy and clean it before that", c.node.Name, t.what)
		}
	}
	return err
}

// Retry reopens a deployment, for the holder that it was made by.
func (s *Service) Retry(user identity.User, d state.Deployment, minNodes int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.mayControl(user, d); err != nil {
		return err
	}
	return s.nodes.Retry(d.ID, minNodes, func(nodes []*site.Node) error {
		holder, err := s.holderOf(user, nodes)
		if err == nil && holder != d.Holder {
			err = fault.Forbidden.Errorf("the nodes have changed hands since deployment %d; start a new one", d.ID)
		}
		return err
	})
}

// Cancel stops a deployment.
func (s *Service) Cancel(ctx context.Context, user identity.User, d state.Deployment) error {
	s.mu.Lock()
	err := s.mayControl(user, d)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.nodes.Cancel(ctx, d.ID)
}

func (s *Service) mayControl(user identity.User, d state.Deployment) error {
	if r := s.live[int64(d.Holder)]; user.Admin || r != nil && r.Phase == state.Active && r.Includes(user.Name) {
		return nil
	}
	return fault.Forbidden.Errorf("deployment %d is in no active reservation of %s's", d.ID, user.Name)
}

// MayWatch allows those who shared a deployment's reservation to read its record, also afterwards.
func (s *Service) MayWatch(user identity.User, d state.Deployment) error {
	if user.Admin || d.Holder > 0 && d.Owner == user.Name {
		return nil
	}
	if r, err := s.db.Reservation(int64(d.Holder)); err == nil && r.Includes(user.Name) {
		return nil
	}
	return fault.Forbidden.Errorf("deployment %d is not yours", d.ID)
}

// Clean has an admin's nodes cleaned, so that users can have them.
func (s *Service) Clean(n *site.Node) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.leases[n.Name]; l != nil {
		return reservedError(n, l)
	}
	return s.nodes.Clean([]string{n.Name})
}

// Holders returns the reservation that has each reserved node.
func (s *Service) Holders() map[string]state.Reservation {
	s.mu.Lock()
	defer s.mu.Unlock()
	holders := make(map[string]state.Reservation, len(s.leases))
	for node, l := range s.leases {
		holders[node] = *l.Reservation
	}
	return holders
}

// Await returns a reservation once it has stopped waiting, or as it is when ctx ends.
func (s *Service) Await(ctx context.Context, id int64) (state.Reservation, error) {
	_ = s.changed.Until(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.live[id] == nil || s.live[id].Phase != state.Waiting
	})
	return s.db.Reservation(id)
}
