// Package reservation decides who has which nodes when. A reservation is the
// only thing that lets a user who is not an admin act on a node.
package reservation

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/notify"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// Service keeps the reservations that have not ended. Each has a goroutine that takes it through its life.
type Service struct {
	site    func() *site.Site
	db      *state.DB
	nodes   *deploy.Manager
	log     *slog.Logger
	started time.Time

	ctx     context.Context
	stop    context.CancelFunc
	wg      sync.WaitGroup
	changed notify.Signal

	// mu makes each decision, and the work that it permits, one step. It is taken before the Manager's lock.
	mu     sync.Mutex
	live   map[int64]*state.Reservation
	leases map[string]*lease // by node
	polls  map[string]*poll  // by scheduler
}

// lease gives a node to one reservation, from its grant until the node is handed to cleaning.
type lease struct {
	*state.Reservation
	ctx    context.Context // ends with the holder's rights
	revoke context.CancelFunc
}

// Start takes up the stored reservations, and enforces what expired while there was no server.
func Start(nodes *deploy.Manager) (*Service, error) {
	s := &Service{
		site: nodes.Site, db: nodes.DB, nodes: nodes, log: nodes.Log, started: time.Now(),
		live: map[int64]*state.Reservation{}, leases: map[string]*lease{}, polls: map[string]*poll{},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	for kind := range s.site().Schedulers {
		s.polls[kind] = &poll{wanted: true}
	}
	stored, err := s.db.Reservations(s.started)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range stored {
		if r := &stored[i]; r.Phase != state.Ended {
			s.adopt(r)
		}
	}
	s.wg.Go(s.watchScheduledNodes)
	return s, nil
}

// Close stops the service, leaving every reservation as it is. The Manager must be closed first.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.wg.Wait()
}

// ChangeSite calls swap, which makes next the site, unless that would take a node from its holder.
func (s *Service) ChangeSite(next *site.Site, swap func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	return s.nodes.ChangeSite(next, func(node string) bool { return s.leases[node] != nil }, swap)
}

// adopt starts looking after a stored reservation. The caller holds s.mu.
func (s *Service) adopt(r *state.Reservation) {
	s.live[r.ID] = r
	if !r.Granted.IsZero() {
		s.lease(r)
	}
	if s.ctx.Err() == nil {
		s.wg.Go(func() { s.run(r) })
	}
	s.changed.Broadcast()
}

func (s *Service) lease(r *state.Reservation) {
	for _, node := range r.Nodes {
		if old := s.leases[node]; old != nil {
			old.revoke()
		}
		l := &lease{Reservation: r}
		l.ctx, l.revoke = context.WithCancel(context.Background())
		s.leases[node] = l
	}
}

// change applies edit to r, in the database first. The caller holds s.mu.
func (s *Service) change(r *state.Reservation, edit func(*state.Reservation)) error {
	edited := *r
	edit(&edited)
	if err := s.db.SaveReservations(&edited); err != nil {
		return fmt.Errorf("store reservation %d: %w", r.ID, err)
	}
	*r = edited
	s.changed.Broadcast()
	return nil
}

// end takes the holder's rights away at once; r's goroutine does the rest. The caller holds s.mu.
func (s *Service) end(r *state.Reservation, reason string) error {
	if r.Phase != state.Waiting && r.Phase != state.Active {
		return nil
	}
	// Not through change: a full disk must not prolong anyone's rights.
	r.Phase, r.Reason, r.Revoked = state.Ending, reason, time.Now()
	for _, node := range r.Nodes {
		if l := s.leases[node]; l != nil && l.Reservation == r {
			l.revoke()
		}
	}
	s.changed.Broadcast()
	return s.db.SaveReservations(r)
}

// known returns those of the named nodes that the site file still has.
func (s *Service) known(names []string) []*site.Node {
	var nodes []*site.Node
	for _, name := range names {
		if n, ok := s.site().Node(name); ok {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// audit logs what the server did about a reservation, under its owner's name.
func (s *Service) audit(r state.Reservation, what, detail string) {
	action := state.Action{User: r.Owner, What: what, Nodes: nodeset.Fold(r.Nodes), Detail: Describe(r) + detail}
	s.logFailure(s.db.Audit(action))
}

func (s *Service) logFailure(err error) {
	if err != nil && s.ctx.Err() == nil && !deploy.ShuttingDown(err) {
		s.log.Error("reservations", "error", err)
	}
}

// Describe names a reservation in a sentence.
func Describe(r state.Reservation) string {
	if r.Scheduler != "" {
		return fmt.Sprintf("reservation %d (%s job %s)", r.ID, r.Scheduler, r.Job)
	}
	return fmt.Sprint("reservation ", r.ID)
}

// clock writes a time so that --at takes it.
func clock(t time.Time) string { return t.Local().Format("2006-01-02T15:04:05Z07:00") }
