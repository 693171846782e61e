package scheduler

import (
	"context"
	"fmt"
	"strings"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

// closedReason marks the nodes that deployer took out of service.
const closedReason = "deployer: in use or not yet clean"

type hostState int

const (
	hostOpen   hostState = iota
	hostClosed           // by deployer
	hostHeld             // by an admin or the scheduler, whose reason must stay
)

// stateOf tells from its reason who took a host out of service.
func stateOf(outOfService bool, reason string) hostState {
	switch {
	case !outOfService:
		return hostOpen
	case strings.HasPrefix(reason, closedReason): // Slurm may append to it
		return hostClosed
	}
	return hostHeld
}

type host struct {
	name  string // as the scheduler spells it
	state hostState
}

// A gate opens and closes nodes, looking at their state just before each change.
type gate struct {
	list        func(context.Context) ([]host, error)
	close, open func(ctx context.Context, hosts []string) error
}

func (g gate) Closed(ctx context.Context) ([]string, error) {
	hosts, err := g.list(ctx)
	if err != nil {
		return nil, err
	}
	var closed []string
	for _, h := range hosts {
		if h.state == hostClosed {
			closed = append(closed, h.name)
		}
	}
	return nodeNames(closed), nil
}

func (g gate) Close(ctx context.Context, nodes []string) error {
	return g.change(ctx, nodes, hostOpen, g.close)
}

func (g gate) Open(ctx context.Context, nodes []string) error {
	return g.change(ctx, nodes, hostClosed, g.open)
}

func (g gate) change(ctx context.Context, nodes []string, from hostState, apply func(context.Context, []string) error) error {
	chosen, unknown, err := g.choose(ctx, nodes, from)
	if err != nil {
		return err
	}
	if len(chosen) > 0 {
		if err := apply(ctx, chosen); err != nil {
			// A hook and the poll may make the same change at once, and the later be refused.
			if left, _, listErr := g.choose(ctx, nodes, from); listErr != nil || len(left) > 0 {
				return err
			}
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("the scheduler has no node %s; check nodes in the site file's scheduler block", nodeset.Fold(unknown))
	}
	return nil
}

// choose returns the hosts of those nodes that are in a state, and the nodes that have no host.
func (g gate) choose(ctx context.Context, nodes []string, state hostState) (chosen, unknown []string, err error) {
	hosts, err := g.list(ctx)
	if err != nil {
		return nil, nil, err
	}
	byNode := make(map[string]host, len(hosts))
	for _, h := range hosts {
		byNode[nodeName(h.name)] = h
	}
	for _, node := range nodes {
		if h, ok := byNode[node]; !ok {
			unknown = append(unknown, node)
		} else if h.state == state {
			chosen = append(chosen, h.name)
		}
	}
	return chosen, unknown, nil
}
