package deploy

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/deployer-hpc/deployer/internal/system"
)

// station is a member on one of its networks.
type station struct {
	*member
	link *system.Link
}

// probeMTU finds the members that jumbo frames do not reach, on any network.
func (r *run) probeMTU(ctx context.Context, members []*member) map[*member]error {
	rings := map[string][]station{}
	for _, m := range members {
		for _, l := range links(m.node, r.Settings) {
			if l.MTU > 1500 {
				rings[l.Network] = append(rings[l.Network], station{m, &l})
			}
		}
	}
	failures := map[*member]error{}
	for _, network := range slices.Sorted(maps.Keys(rings)) {
		ring := rings[network]
		if len(ring) < 2 {
			continue
		}
		broken := r.probeRing(ctx, ring)
		for s, err := range broken {
			failures[s.member] = err
		}
		if len(broken) == 0 {
			r.note("", fmt.Sprintf("MTU %d passes between the nodes on network %q", ring[0].link.MTU, network))
		}
	}
	return failures
}

// probeRing has each ping the next. A success vouches for both, and the others get a second partner.
func (r *run) probeRing(ctx context.Context, ring []station) map[station]error {
	after := func(i, n int) station { return ring[(i+n)%len(ring)] }
	broken := forEach(ring, func(i int, s station) error { return r.ping(ctx, s, after(i, 1)) })
	sound := slices.IndexFunc(ring, func(s station) bool { return broken[s] == nil })
	return forEach(ring, func(i int, s station) error {
		switch {
		case broken[s] == nil || broken[after(i, len(ring)-1)] == nil:
			return nil
		case sound >= 0:
			return r.ping(ctx, s, ring[sound])
		case len(ring) > 3:
			return r.ping(ctx, s, after(i, 2))
		}
		return broken[s]
	})
}

func (r *run) ping(ctx context.Context, from, to station) error {
	const headers = 20 + 8 // IPv4 and ICMP
	mtu := from.link.MTU
	// With a deadline, ping goes on until it has one reply.
	_, err := r.m.runOn(ctx, from.host(), fmt.Sprintf("ping -q -M do -c 1 -w 5 -s %d %s", mtu-headers, to.link.Addr.Addr()), nil)
	if err != nil {
		return fmt.Errorf("MTU probe: %d-byte packets do not pass from %s to %s on network %q (%w); enable jumbo frames on its switch port, or lower the MTU",
			mtu, from.Node, to.Node, from.link.Network, err)
	}
	return nil
}
