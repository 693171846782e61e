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
	Cores        int
	HostKey      string
}

// File is a file on a node.
type File struct {
	Path    string
	Mode    int64
	Content string
}

var mpiStacks = map[string]struct {
	hostLine    string
	environment []string
}{
	"": {hostLine: "%s slots=%d\n"},
	"openmpi": {"%s slots=%d\n", []string{
		"OMPI_ALLOW_RUN_AS_ROOT=1",
		"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
		"OMPI_MCA_orte_default_hostfile=" + HostFile, // Open MPI 4
		"PRTE_MCA_prte_default_hostfile=" + HostFile, // Open MPI 5
	}},
	"mpich":   {"%s:%d\n", []string{"HYDRA_HOST_FILE=" + HostFile}},
	"mvapich": {"%s:%d\n", []string{"HYDRA_HOST_FILE=" + HostFile}},
}

// PeerFiles returns the files, besides HostsFile, that introduce peers to a node.
func PeerFiles(peers []Peer, mpi string) []File {
	const knownHostsFile = "/etc/deployer/known_hosts"
	var hostFile, names, knownHosts, patterns strings.Builder
	for _, p := range peers {
		fmt.Fprintf(&hostFile, mpiStacks[mpi].hostLine, p.Name, max(p.Cores, 1))
		fmt.Fprintln(&names, p.Name)
		aliases := append(p.names(), p.Addr.String())
		fmt.Fprintln(&knownHosts, strings.Join(aliases, ","), p.HostKey)
		patterns.WriteString(" " + strings.Join(aliases, " "))
	}
	return []File{
		{HostFile, 0o644, hostFile.String()},
		{"/etc/deployer/nodes", 0o644, names.String()},
		{knownHostsFile, 0o644, knownHosts.String()},
		{"/etc/ssh/ssh_config.d/00-deployer.conf", 0o644, fmt.Sprintf(
			"Host%s\n  IdentityFile %s\n  GlobalKnownHostsFile %s\n",
			patterns.String(), clusterKeyFile, knownHostsFile)},
	}
}

func (p Peer) names() []string {
	if p.Domain == "" || strings.Contains(p.Name, ".") {
		return []string{p.Name}
	}
	return []string{p.Name + "." + p.Domain, p.Name}
}

// Hosts returns a hosts file with the lines of old, and deployer's own lines replaced by peers.
func Hosts(old string, peers []Peer) string {
	const mark = " # deployer\n"
	var out strings.Builder
	// First, because the first match wins.
	out.WriteString("127.0.0.1 localhost" + mark + "::1 localhost ip6-localhost ip6-loopback" + mark)
	for _, p := range peers {
		out.WriteString(p.Addr.String() + " " + strings.Join(p.names(), " ") + mark)
	}
	for line := range strings.Lines(withNewline(old)) {
		// Debian's 127.0.1.1 names the machine that the image came from.
		if !strings.HasSuffix(line, mark) && !strings.HasPrefix(line, "127.0.1.1") {
			out.WriteString(line)
		}
	}
	return out.String()
}
