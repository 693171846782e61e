package site

import (
	"fmt"
	"maps"
	"slices"
)

// CheckReload fails if next differs in what a server sets up when it starts.
func (s *Site) CheckReload(next *Site) error {
	serving := func(n *Network) string {
		through := ""
		if n.Through != nil {
			through = n.Through.Name
		}
		return fmt.Sprintln(n.Name, n.Interface, through, n.Proxy, n.Subnet, n.Gateway, n.DNS, n.BootPort, n.AgentPort)
	}
	what := ""
	switch {
	case s.StateDir != next.StateDir || s.Socket != next.Socket || s.KitDir != next.KitDir || s.Remote != next.Remote || s.Web != next.Web:
		what = "state_dir, socket, kit_dir, remote or web"
	case !slices.EqualFunc(s.Networks, next.Networks, func(a, b *Network) bool { return serving(a) == serving(b) }):
		what = "what DHCP serves, or where"
	case !maps.EqualFunc(s.Schedulers, next.Schedulers, (*Scheduler).Is):
		what = "which schedulers there are"
	default:
		return nil
	}
	return fmt.Errorf("a change of %s takes a restart of the server; it goes on with the site as it was", what)
}

// Is tells whether two schedulers, either of which may be nil, are the same, also across a reload.
func (s *Scheduler) Is(other *Scheduler) bool {
	return s == other || s != nil && other != nil && s.Kind == other.Kind
}
