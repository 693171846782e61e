package system

import (
	"fmt"
	"net/netip"
	"strings"
)

// Peer is a ready node, as the others of its deployment see it.
type Peer struct {
	Name, Domain string
	Addr         netip.Addr
	Others       []Link // on its other networks
	Cores        int
	HostKey      string
}

// File is a file on a node.
type File struct {
	Path    string
	Mode    int64
	UID     uint32
	Content string
}

const clientConfigFile = "/etc/ssh/ssh_config.d/00-deployer.conf"

// PeerFiles returns the files, besides HostsFile, that introduce peers to a node.
func PeerFiles(peers []Peer, mpi string) []File {
	const knownHostsFile = "/etc/deployer/known_hosts"
	var hostFile, names, knownHosts, patterns strings.Builder
	for _, p := range peers {
		fmt.Fprintf(&hostFile, mpiStacks[mpi].hostLine, p.Name, max(p.Cores, 1))
		fmt.Fprintln(&names, p.Name)
		aliases := append(p.names(), p.Addr.String())
		for _, l := range p.Others {
			aliases = append(aliases, p.nameOn(l), l.Addr.Addr().String())
		}
		fmt.Fprintln(&knownHosts, strings.Join(aliases, ","), p.HostKey)
		patterns.WriteString(" " + strings.Join(aliases, " "))
	}
	return []File{
		{HostFile, 0o644, 0, hostFile.String()},
		{"/etc/deployer/nodes", 0o644, 0, names.String()},
		{knownHostsFile, 0o644, 0, knownHosts.String()},
		{clientConfigFile, 0o644, 0, fmt.Sprintf(
			"Host%s\n  IdentityFile %s.%%u\n  IdentityFile %[2]s\n  GlobalKnownHostsFile %s\n",
			patterns.String(), clusterKeyFile, knownHostsFile)},
	}
}

func (p Peer) names() []string {
	if p.Domain == "" || strings.Contains(p.Name, ".") {
		return []string{p.Name}
	}
	return []string{p.Name + "." + p.Domain, p.Name}
}

func (p Peer) nameOn(l Link) string { return p.Name + "-" + l.Network }

// hostsMark ends the lines that are deployer's.
const hostsMark = " # deployer\n"

// Hosts returns a hosts file with the lines of old, and deployer's own lines replaced by peers.
func Hosts(old string, peers []Peer) string {
	var out strings.Builder
	// First, because the first match wins.
	out.WriteString("127.0.0.1 localhost" + hostsMark + "::1 localhost ip6-localhost ip6-loopback" + hostsMark)
	for _, p := range peers {
		out.WriteString(p.Addr.String() + " " + strings.Join(p.names(), " ") + hostsMark)
		for _, l := range p.Others {
			out.WriteString(l.Addr.Addr().String() + " " + p.nameOn(l) + hostsMark)
		}
	}
	for line := range strings.Lines(withNewline(old)) {
		// Debian's 127.0.1.1 names the machine that the image came from.
		if !strings.HasSuffix(line, hostsMark) && !strings.HasPrefix(line, "127.0.1.1") {
			out.WriteString(line)
		}
	}
	return out.String()
}
