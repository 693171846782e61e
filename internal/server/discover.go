package server

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/deploy"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// discover changes no site file: that is for the client to write.
func (s *Server) discover(c *call, in *body[api.DiscoverRequest]) ([]api.Machine, error) {
	r := in.Body
	c.note(r.Replace, r.BMCs)
	search, slots, err := s.planSearch(r)
	if err != nil {
		return nil, err
	}
	search.Running, search.Wait = search.Running || r.Running, cmp.Or(time.Duration(r.Seconds)*time.Second, s.site().Timeouts.Firmware+s.site().Timeouts.Agent)
	found, err := s.manager.Discover(c, search)
	if err != nil {
		return nil, err
	}
	machines := []api.Machine{}
	for _, f := range found {
		m := api.Machine{Firmware: f.Firmware, SecureBoot: search.SecureBoot}
		if f.BMC.IsValid() {
			m.BMC = f.BMC.String()
		}
		slot := slices.IndexFunc(slots, func(n *site.Node) bool { return r.Replace == "" || n.BMC.Addr == f.BMC })
		switch h := f.Hardware; {
		case f.Problem != nil:
			m.Error = deploy.Printable(f.Problem.Error())
		case !f.BMC.IsValid() && len(search.BMCs) > 0, slot < 0:
			m.MACs, m.Error = []string{h.BootMAC}, "it has none of these BMCs, and waits in the boot kit"
		default:
			m.Name, m.IP, slots = slots[slot].Name, slots[slot].IP.String(), slices.Delete(slices.Clone(slots), slot, slot+1)
			m.MACs = append([]string{h.BootMAC}, slices.DeleteFunc(slices.Clone(h.MACs), func(mac string) bool { return mac == h.BootMAC || site.CheckMAC(mac) != nil })...)
			m.Summary = fmt.Sprintf("%s, %d cores, %s, %d disks", h.CPUModel, h.Cores, humanize.IBytes(uint64(h.Memory)), len(h.Disks))
			if h.Arch.Family() == arch.Arm {
				m.Arch = string(arch.Arm)
			}
			err = errors.Join(err, s.db.UpdateNode(m.Name, func(n *state.Node) { n.Hardware = h }))
		}
		machines = append(machines, m)
	}
	return machines, err
}

// planSearch also returns the names and addresses to give out.
func (s *Server) planSearch(r api.DiscoverRequest) (search deploy.Search, slots []*site.Node, err error) {
	if r.Replace != "" {
		return s.planReplacement(r.Replace)
	}
	i := slices.IndexFunc(s.site().Networks, func(n *site.Network) bool {
		return n.Name == r.Network || r.Network == "" && len(s.site().Networks) == 1
	})
	if i < 0 {
		return search, nil, fault.Invalid.Errorf("name one of the site's networks with --network")
	}
	search = deploy.Search{Network: s.site().Networks[i], SecureBoot: r.SecureBoot}
	slots, err = s.site().Vacancies(r.Names, search.Network, r.FirstIP)
	if err == nil && r.BMCs != "" {
		search.BMCs, err = s.site().UnknownBMCs(r.BMCs, site.BMC{
			Redfish: r.Login.Protocol == "redfish", Username: r.Login.Username, PasswordFile: r.Login.PasswordFile, CAFile: r.Login.CAFile, Where: "--bmc-password-file",
		})
	}
	for _, n := range slots {
		search.Addrs = append(search.Addrs, n.IP)
	}
	return search, slots, fault.Invalid.Wrap(err)
}

func (s *Server) planReplacement(set string) (search deploy.Search, nodes []*site.Node, err error) {
	if nodes, err = s.manager.Resolve(set); err != nil {
		return search, nil, err
	}
	statuses := s.manager.Status(nodes)
	search = deploy.Search{Network: nodes[0].Network, SecureBoot: nodes[0].SecureBoot, Running: true}
	holders := s.reservations.Holders()
	for i, n := range nodes {
		if _, held := holders[n.Name]; held || statuses[i].Busy || statuses[i].Drained == "" && statuses[i].Quarantine == "" {
			return search, nil, fault.Conflict.Errorf("%s would be restarted; run `deployer nodes drain`, and wait until nobody has it", n.Name)
		} else if n.Network != search.Network || n.SecureBoot != search.SecureBoot {
			return search, nil, fault.Invalid.Errorf("%s differ in their network or Secure Boot; replace them one by one", nodeset.Fold(deploy.Names(nodes)))
		}
		search.BMCs, search.Addrs = append(search.BMCs, n.BMC), append(search.Addrs, n.IP)
	}
	return search, nodes, nil
}
