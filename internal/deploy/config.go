package deploy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/internal/pki"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/system"
)

// links returns a node's networks under some settings, the one that it boots from first.
func links(n *site.Node, s environments.Settings) (all []system.Link) {
	for i, iface := range n.AllInterfaces() {
		network := iface.Network
		l := system.Link{
			Network: network.Name, Addr: netip.PrefixFrom(iface.IP, network.Subnet.Bits()), Gateway: network.Gateway,
			MTU: cmp.Or(s.MTUs[network.Name], network.MTU), Bond: iface.Bond, VLAN: network.VLAN, InfiniBand: iface.Device,
		}
		if i == 0 {
			l.MTU = cmp.Or(s.MTU, l.MTU)
		}
		for _, mac := range iface.MACs {
			l.MACs = append(l.MACs, mac.String())
		}
		all = append(all, l)
	}
	return all
}

// checkNetworks refuses settings that do not suit the site's networks.
func (m *Manager) checkNetworks(s environments.Settings, nodes []*site.Node) error {
	var names []string
	for _, network := range slices.Concat(m.Site().Networks, m.Site().DataNetworks) {
		names = append(names, network.Name)
	}
	for name := range s.MTUs {
		if !slices.Contains(names, name) {
			return fmt.Errorf("network.mtus names %.80q, but this site's networks are %q", name, names)
		}
	}
	for _, n := range nodes {
		if err := system.CheckLinks(links(n, s)); err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
	}
	return nil
}

// systemConfig joins the environment's settings to the site's.
func (m *Manager) systemConfig(d state.Deployment, n *site.Node) (system.Config, error) {
	clusterKey, err := pki.ParseKey([]byte(d.ClusterKey))
	if err != nil {
		return system.Config{}, err
	}
	s, here := d.Settings, m.Site()
	c := system.Config{
		Deployment:     strconv.FormatInt(d.ID, 10),
		Hostname:       n.Name,
		Domain:         n.Network.Domain,
		Links:          links(n, s),
		NetworkManager: s.NetworkManager,
		DNS:            n.Network.DNS,
		NTP:            here.NTP,
		Mirrors:        here.Mirrors,
		AuthorizedKeys: append([]string{m.Systems.AuthorizedKey(), pki.AuthorizedKey(clusterKey) + " deployer-cluster"}, d.Keys...),
		ClusterKey:     d.ClusterKey,
		Account:        d.Account,
		LoadModules:    s.LoadModules,
		BlockModules:   s.BlockModules,
		Governor:       s.Governor,
		MPI:            system.MPI{Stack: s.MPI, Prefix: s.MPIPrefix, Transport: s.MPITransport},
	}
	if s.Swap != nil {
		c.Swap = *s.Swap
	}
	for _, sysctl := range s.Sysctl {
		c.Sysctl = append(c.Sysctl, sysctl.Key+" = "+sysctl.Value)
	}
	for _, mount := range environments.WithMounts(here.Mounts, s.Mounts) {
		c.Mounts = append(c.Mounts, system.Mount(mount))
	}
	if d.Holder != state.SiteSystem {
		return c, nil
	}
	for _, secret := range here.Secrets {
		content, err := secret.Read(n.Name)
		if err != nil {
			return c, permanent{err}
		}
		c.Secrets = append(c.Secrets, system.Secret{Path: secret.Path, Owner: cmp.Or(secret.Owner, "0"), Mode: secret.Mode, Content: content})
	}
	return c, nil
}
