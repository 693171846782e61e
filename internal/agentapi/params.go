// Package agentapi is what the server and the agent on a node say to each other:
// a kernel command line, then JSON over TLS.
package agentapi

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// Params is what an agent learns from its kernel command line.
type Params struct {
	Server  netip.AddrPort
	Pin     string // of the server's key
	Token   string // buys one certificate
	Addr    netip.Prefix
	Gateway netip.Addr // optional
	// MAC is the interface that booted. The PXE server adds it, as BOOTIF.
	MAC net.HardwareAddr
}

// Cmdline returns p as kernel parameters.
func (p Params) Cmdline() []string {
	words := []string{
		"deployer.server=" + p.Server.String(),
		"deployer.pin=" + p.Pin,
		"deployer.token=" + p.Token,
		"deployer.addr=" + p.Addr.String(),
	}
	if p.Gateway.IsValid() {
		words = append(words, "deployer.gateway="+p.Gateway.String())
	}
	return words
}

// ParseCmdline reads Params from kernel parameters, ignoring those of others.
func ParseCmdline(words []string) (Params, error) {
	var p Params
	for _, word := range words {
		var err error
		key, value, _ := strings.Cut(word, "=")
		switch key {
		case "deployer.server":
			p.Server, err = netip.ParseAddrPort(value)
		case "deployer.pin":
			p.Pin = value
		case "deployer.token":
			p.Token = value
		case "deployer.addr":
			p.Addr, err = netip.ParsePrefix(value)
		case "deployer.gateway":
			p.Gateway, err = netip.ParseAddr(value)
		case "BOOTIF":
			p.MAC, err = net.ParseMAC(strings.TrimPrefix(value, "01-"))
		}
		if err != nil {
			return Params{}, fmt.Errorf("kernel parameter %s: %w", key, err)
		}
	}
	if !p.Server.IsValid() || p.Pin == "" || p.Token == "" || !p.Addr.IsValid() || p.MAC == nil {
		return Params{}, errors.New("the kernel command line lacks deployer's parameters; the boot kit must be started by `deployer serve`")
	}
	return p, nil
}
