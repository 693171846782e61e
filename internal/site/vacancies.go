package site

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

// maxSearch bounds the names and the BMCs of one discovery.
const maxSearch = 4096

// Vacancies returns a node, with only a name and an address, for each name of a set that is free.
// The addresses count up from first, or else from after the network's last node.
func (s *Site) Vacancies(set string, network *Network, first string) (nodes []*Node, _ error) {
	names, err := expandNames(set)
	if err != nil {
		return nil, err
	} else if len(names) > maxSearch {
		return nil, fmt.Errorf("give at most %d names at a time", maxSearch)
	}
	ip, err := s.firstVacancy(network, first)
	if err != nil {
		return nil, err
	}
	own, _ := network.ServerAddr()
	taken := map[netip.Addr]bool{own: true, network.Gateway: true}
	for _, n := range slices.Concat(s.Nodes, s.Machines) {
		taken[n.IP], taken[n.BMC.Addr.Addr()] = true, true
	}
	for _, name := range names {
		if _, used := s.Any(name); used {
			continue
		}
		for taken[ip] {
			ip = ip.Next()
		}
		if err := network.checkHost(ip); err != nil {
			return nil, fmt.Errorf("no address is left for %s: %w", name, err)
		}
		nodes, ip = append(nodes, &Node{Name: name, IP: ip}), ip.Next()
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("every name of %s is taken", set)
	}
	return nodes, nil
}

func (s *Site) firstVacancy(network *Network, first string) (netip.Addr, error) {
	if first != "" {
		return parseIP(first)
	} else if network.Proxy {
		return netip.Addr{}, errors.New("another DHCP server has a pool on this network; give --first-ip, outside that")
	}
	ip := network.Subnet.Addr()
	for range min(10, 1<<(32-network.Subnet.Bits())/4) { // which are left for servers and switches
		ip = ip.Next()
	}
	for _, n := range s.Nodes {
		if n.Network.Name == network.Name && ip.Less(n.IP) {
			ip = n.IP
		}
	}
	return ip.Next(), nil
}

// UnknownBMCs returns a BMC like login for each address of a set that is not the site's already.
func (s *Site) UnknownBMCs(set string, login BMC) (all []BMC, _ error) {
	addresses, err := nodeset.ExpandInOrder(set)
	if err != nil {
		return nil, err
	} else if len(addresses) > maxSearch {
		return nil, fmt.Errorf("give at most %d BMCs at a time", maxSearch)
	}
	if _, err := login.Password(); err != nil {
		return nil, err
	}
	known := map[netip.Addr]bool{}
	for _, n := range slices.Concat(s.Nodes, s.Machines) {
		known[n.BMC.Addr.Addr()] = true
	}
	for _, address := range addresses {
		if login.Addr, err = parseBMCAddress(address, usualPort(login.Redfish)); err != nil {
			return nil, err
		} else if !known[login.Addr.Addr()] {
			all, known[login.Addr.Addr()] = append(all, login), true
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("the site has every BMC of %s already", set)
	}
	return all, login.checkUsername(login.Username)
}
