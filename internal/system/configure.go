// Package system writes the files that make an image into one node's system:
// its identity, network, keys and settings, and its view of the other nodes.
package system

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/google/uuid"

	"github.com/deployer-hpc/deployer/internal/pki"
)

// Files on a node that others read.
const (
	DeploymentFile     = "/etc/deployer/deployment" // the deployment's id
	HostFile           = "/etc/deployer/hostfile"   // the ready nodes, as the MPI stack wants them
	HostsFile          = "/etc/hosts"
	AuthorizedKeysFile = "/root/.ssh/authorized_keys"
	NoticeFile         = "/run/deployer-notice" // the last word on when the reservation ends
	KitDir             = "/run/deployer-kit"    // where the boot kit is unpacked, just before the system is replaced

	clusterKeyFile = "/etc/deployer/cluster_key"
)

// Config is what one node of one deployment gets.
type Config struct {
	Deployment string `json:"deployment"`
	Hostname   string `json:"hostname"`
	Domain     string `json:"domain,omitempty"`

	Addr    netip.Prefix `json:"addr"`
	Gateway netip.Addr   `json:"gateway,omitzero"`
	DNS     []netip.Addr `json:"dns,omitempty"`
	MTU     int          `json:"mtu"`

	AuthorizedKeys []string `json:"authorized_keys"`
	ClusterKey     string   `json:"cluster_key"` // private; opens the deployment's other nodes
	Sysctl         []string `json:"sysctl,omitempty"`
	MPI            string   `json:"mpi,omitempty"`
}

// Local is what only the node knows.
type Local struct {
	MAC          string
	Root         uuid.UUID
	MountOptions string
}

// Configure sets up the system mounted at dir and returns its new SSH host key.
func Configure(dir string, c Config, local Local) (hostKey string, err error) {
	r := &root{dir: dir}
	r.write(DeploymentFile, 0o644, c.Deployment+"\n")
	r.write("/etc/hostname", 0o644, c.Hostname+"\n")
	machineID := uuid.New()
	r.write("/etc/machine-id", 0o444, fmt.Sprintf("%x\n", machineID[:]))
	r.write("/etc/fstab", 0o644, fstab(r.read("/etc/fstab"), local))
	if len(c.Sysctl) > 0 {
		r.write("/etc/sysctl.d/99-zz-deployer.conf", 0o644, lines(c.Sysctl))
	}
	if c.MPI != "" {
		// pam_env reads this for commands run through ssh too, which no shell profile covers.
		r.extend("/etc/environment", 0o644, lines(mpiStacks[c.MPI].environment))
	}
	configureNetwork(r, c, local.MAC)
	hostKey = configureSSH(r, c)
	return hostKey, r.err
}

// Rejoin returns the files that make a running system, which has the given authorized keys, part of another deployment.
func Rejoin(c Config, authorizedKeys string) []File {
	authorizedKeys = withNewline(authorizedKeys)
	for _, key := range c.AuthorizedKeys {
		if !strings.Contains(authorizedKeys, key+"\n") {
			authorizedKeys += key + "\n"
		}
	}
	return []File{{AuthorizedKeysFile, 0o600, authorizedKeys}, {clusterKeyFile, 0o600, c.ClusterKey}, {DeploymentFile, 0o644, c.Deployment + "\n"}}
}

func lines(items []string) string { return strings.Join(items, "\n") + "\n" }

// fstab drops the image's lines for local disks, which would stall the boot on another machine.
func fstab(old string, local Local) string {
	out := fmt.Sprintf("UUID=%s / ext4 %s 0 1\n", local.Root, local.MountOptions)
	for line := range strings.Lines(withNewline(old)) {
		f := strings.Fields(line)
		if len(f) < 3 || strings.HasPrefix(f[0], "#") || f[1] == "/" || f[2] == "swap" {
			continue
		}
		if !strings.HasPrefix(f[0], "/dev/") && !strings.Contains(f[0], "=") {
			out += line
		}
	}
	return out
}

func configureNetwork(r *root, c Config, mac string) {
	// The interface is matched by address, since its name depends on the image. Type excludes VLANs and bonds over it.
	unit := fmt.Sprintf("[Match]\nMACAddress=%s\nType=ether\n\n[Link]\nMTUBytes=%d\n\n[Network]\nAddress=%s\nIPv6AcceptRA=no\n", mac, c.MTU, c.Addr)
	if c.Gateway.IsValid() {
		unit += fmt.Sprintf("Gateway=%s\n", c.Gateway)
	}
	r.write("/etc/systemd/network/00-deployer.network", 0o644, unit)
	r.enable("systemd-networkd.service")

	if len(c.DNS) > 0 {
		var resolv []string
		if c.Domain != "" {
			resolv = append(resolv, "search "+c.Domain)
		}
		for _, server := range c.DNS {
			resolv = append(resolv, "nameserver "+server.String())
		}
		r.write("/etc/resolv.conf", 0o644, lines(resolv))
	}
	r.write(HostsFile, 0o644, Hosts(r.read(HostsFile), []Peer{{Name: c.Hostname, Domain: c.Domain, Addr: c.Addr.Addr()}}))
}

func configureSSH(r *root, c Config) (hostKey string) {
	key, file, err := pki.NewKey()
	if err != nil {
		r.err = err
		return ""
	}
	hostKey = pki.AuthorizedKey(key)
	r.write("/etc/ssh/ssh_host_ed25519_key", 0o600, string(file))
	r.write("/etc/ssh/ssh_host_ed25519_key.pub", 0o644, hostKey+"\n")
	r.write("/etc/ssh/sshd_config.d/00-deployer.conf", 0o644, "PermitRootLogin prohibit-password\nPubkeyAuthentication yes\n")
	r.write(clusterKeyFile, 0o600, c.ClusterKey)
	r.mkdir("/root", 0o700)
	r.mkdir("/root/.ssh", 0o700)
	r.extend(AuthorizedKeysFile, 0o600, lines(c.AuthorizedKeys))
	if !r.exists("/etc/systemd/system/sockets.target.wants/ssh.socket") {
		r.enable("ssh.service")
		r.enable("sshd.service")
	}
	return hostKey
}
