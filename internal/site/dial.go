package site

import (
	"path/filepath"

	"github.com/deployer-hpc/deployer/ipmi"
)

// PinsDir, in the state directory, has the keys of Redfish BMCs.
const PinsDir = "bmc-keys"

// BMCOf returns a client of a node's BMC.
func (s *Site) BMCOf(n *Node) *ipmi.BMC {
	config := ipmi.Config{Addr: n.BMC.Addr, Username: n.BMC.Username, Password: n.BMC.Password, CipherSuite: n.BMC.CipherSuite, LegacyBoot: n.Firmware == "bios"}
	if n.BMC.Redfish {
		config.Redfish = &ipmi.Redfish{System: n.BMC.System, Trust: ipmi.PinnedIn(filepath.Join(s.StateDir, PinsDir))}
		if n.BMC.CAFile != "" {
			config.Redfish.Trust = ipmi.SignedBy(n.BMC.CAFile)
		}
	}
	return ipmi.New(config)
}
