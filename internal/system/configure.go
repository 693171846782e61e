// Package system writes the files that make an image into one node's system:
// its identity, network, keys and settings, and its view of the other nodes.
package system

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"uuid"

	"github.com/deployer-hpc/deployer/images/mirror"
)

// Files on a node that others read.
const (
	DeploymentFile     = "/etc/deployer/deployment" // the deployment's id
	HostFile           = "/etc/deployer/hostfile"   // the ready nodes, as the MPI stack wants them
	HostsFile          = "/etc/hosts"
	AuthorizedKeysFile = "/root/.ssh/authorized_keys"
	NoticeFile         = "/run/deployer-notice" // the last word on when the reservation ends
	KitDir             = "/run/deployer-kit"    // where the boot kit is unpacked, just before the system is replaced
)

// Config is what one node of one deployment gets.
type Config struct {
	Deployment string `json:"deployment"`
	Hostname   string `json:"hostname"`
	Domain     string `json:"domain,omitempty"`

	Links          []Link       `json:"links"` // the first is on the network that it boots from
	NetworkManager string       `json:"network_manager,omitempty"`
	DNS            []netip.Addr `json:"dns,omitempty"`
	NTP            []string     `json:"ntp,omitempty"`
	Mirrors        mirror.Set   `json:"mirrors"`

	AuthorizedKeys []string `json:"authorized_keys"`
	ClusterKey     string   `json:"cluster_key"` // private; opens the deployment's other nodes
	Account        *Account `json:"account,omitempty"`
	Secrets        []Secret `json:"secrets,omitempty"`

	Sysctl       []string `json:"sysctl,omitempty"`
	LoadModules  []string `json:"load_modules,omitempty"`
	BlockModules []string `json:"block_modules,omitempty"`
	Governor     string   `json:"governor,omitempty"`
	MPI          MPI      `json:"stack"`
	Mounts       []Mount  `json:"mounts,omitempty"`
	Swap         int64    `json:"swap,omitempty"`
}

// Local is what only the node knows.
type Local struct {
	MAC          string
	Root         uuid.UUID
	MountOptions string
	Scratch      string // the UUID of its partition, if it is to be mounted
	Cmdline      []string
	// Again says that the system was configured before. It keeps its identity, and all that its holder did.
	Again bool
}

// Configure sets up the system mounted at dir and returns its SSH host key.
func Configure(dir string, c Config, local Local) (hostKey string, err error) {
	r := openRoot(dir)
	if !local.Again {
		machineID := uuid.New()
		r.create("/etc/machine-id", 0o444, fmt.Sprintf("%x\n", machineID[:]))
		r.create("/etc/hostname", 0o644, c.Hostname+"\n")
		for _, pattern := range mirror.Files {
			for _, name := range r.glob(pattern) {
				r.edit(name, 0o644, c.Mirrors.Rewrite)
			}
		}
	}
	r.create(DeploymentFile, 0o644, c.Deployment+"\n")
	configureStorage(r, c, local)
	configureKernel(r, c, local)
	configureNetwork(r, c, local.MAC)
	configureClock(r, c.NTP)
	// pam_env reads this for commands run through ssh too, which no shell profile covers.
	r.section(environmentFile, slices.Concat(c.Mirrors.Environment(), configureMPI(r, c.MPI)))
	hostKey = configureAccess(r, c, local.Again)
	return hostKey, r.close()
}

const environmentFile = "/etc/environment"

func configureKernel(r *root, c Config, local Local) {
	r.write("/etc/sysctl.d/99-zz-deployer.conf", 0o644, lines(c.Sysctl))
	load := c.LoadModules
	if c.MPI.Transport == "ib" {
		load = append(slices.Clip(load), "ib_uverbs", "ib_umad", "rdma_ucm")
	}
	r.write("/etc/modules-load.d/deployer.conf", 0o644, lines(load))
	var blocked []string
	for _, name := range c.BlockModules {
		blocked = append(blocked, "blacklist "+name)
	}
	r.write("/etc/modprobe.d/deployer.conf", 0o644, lines(blocked))
	if c.Governor != "" { // the kernel parameter does not reach a governor that is a module
		r.write("/etc/tmpfiles.d/deployer-governor.conf", 0o644, "w- "+GovernorFiles+" - - - - "+c.Governor+"\n")
	}
	configureBootEntries(r, local)
}

// GovernorFiles is the pattern of the files that say which governor each processor has.
const GovernorFiles = "/sys/devices/system/cpu/cpufreq/policy*/scaling_governor"

// configureBootEntries gives Enterprise Linux's tools a true picture, after the Boot Loader Specification.
func configureBootEntries(r *root, local Local) {
	const dir = "/boot/loader/entries"
	if !r.has(dir) {
		return
	}
	options := strings.Join(local.Cmdline, " ")
	r.write("/etc/kernel/cmdline", 0o644, options+"\n")
	for _, name := range r.glob(dir + "/*.conf") {
		r.remove(name)
	}
	for _, kernel := range r.glob("/boot/vmlinuz-*") {
		version := strings.TrimPrefix(path.Base(kernel), "vmlinuz-")
		initrd := "/boot/initramfs-" + version + ".img"
		if !r.has(initrd) {
			initrd = "/boot/initrd.img-" + version
		}
		r.create(fmt.Sprintf("%s/%s-%s.conf", dir, strings.TrimSpace(r.read("/etc/machine-id")), version), 0o644,
			fmt.Sprintf("title Linux %s\nversion %[1]s\nlinux %s\ninitrd %s\noptions %s\n", version, kernel, initrd, options))
	}
}

var chronyFiles = []string{"/etc/chrony.conf", "/etc/chrony/chrony.conf"}

// configureClock tells whichever client the image has.
func configureClock(r *root, servers []string) {
	if len(servers) > 0 {
		r.write("/etc/systemd/timesyncd.conf.d/deployer.conf", 0o644, "[Time]\nNTP="+strings.Join(servers, " ")+"\n")
	}
	var sources []string
	for _, server := range servers {
		sources = append(sources, "server "+server+" iburst prefer")
	}
	for _, name := range chronyFiles {
		if r.has(name) {
			r.section(name, sources)
		}
	}
}
