package agentapi

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/system"
)

// The endpoints. All but PathEnrol need the certificate that it returns.
const (
	PathEnrol      = "/v1/enrol"      // POST Enrolment, for Credentials
	PathTask       = "/v1/task"       // GET ?have=ID, for the Task once its ID differs
	PathReport     = "/v1/report"     // POST Report, for a Receipt; refused once the task is over
	PathManifest   = "/v1/manifest"   // GET ?task=ID, and &previous for that of Install.Previous
	PathChunks     = "/v1/chunks"     // POST ?task=ID swarm.Want, for some chunks
	PathNeighbours = "/v1/neighbours" // POST ?task=ID swarm.Hello, for a list of swarm.Neighbour
)

// Revision changes whenever an older agent would misread a Task.
const Revision = 2

// ErrConfigure starts the error of an Install whose settings do not suit the image.
var ErrConfigure = errors.New("cannot configure the system")

// PollTime is the longest that the server holds a request for PathTask.
const PollTime = 30 * time.Second

// Enrolment trades the boot's token for a certificate.
type Enrolment struct {
	Token     string `json:"token"`
	PublicKey []byte `json:"public_key"` // Ed25519
}

// Credentials is the answer to an Enrolment.
type Credentials struct {
	Certificate []byte    `json:"certificate"` // DER
	Now         time.Time `json:"now"`
}

// Task is what the server wants of a node now. A new one replaces the one in
// progress. At most one of its kinds is set; none means wait.
type Task struct {
	ID      string   `json:"id"`
	Inspect *Inspect `json:"inspect,omitempty"`
	Install *Install `json:"install,omitempty"`
	Erase   *Erase   `json:"erase,omitempty"`
	Kexec   *Kexec   `json:"kexec,omitempty"`
	Rescue  *Rescue  `json:"rescue,omitempty"`
}

// Inspect asks for the node's Hardware. It writes nothing.
type Inspect struct {
	// Known are the IDs of disks to wait for, up to Patience, since some controllers are slow.
	Known    []string      `json:"known,omitempty"`
	Patience time.Duration `json:"patience"`
}

// Install writes the task's image to a disk and configures it.
type Install struct {
	Disk string   `json:"disk"`           // a Disk.Name of this boot
	Wipe []string `json:"wipe,omitempty"` // other disks, which lose their partitions
	// Previous says that the disk was last given another image, or this one, whose chunks may still be there.
	Previous string `json:"previous,omitempty"`
	// SwarmKey is set if the node is to exchange chunks with others.
	SwarmKey []byte `json:"swarm_key,omitempty"`
	// SettingsOnly leaves the disk's system in place, and writes no chunks.
	SettingsOnly bool `json:"settings_only,omitempty"`
	// Scratch is where the scratch partition starts, or 0 for none. One that is there already is kept.
	Scratch int64 `json:"scratch,omitempty"`
	// Preload stops after the chunks, and needs none of the fields below RootSize.
	Preload      bool          `json:"preload,omitempty"`
	RootSize     int64         `json:"root_size"`
	SecureBoot   bool          `json:"secure_boot,omitempty"`
	KernelParams []string      `json:"kernel_params"`
	System       system.Config `json:"system"`
}

// Erase destroys the content of disks.
type Erase struct {
	Disks []string `json:"disks"`
	Quick bool     `json:"quick,omitempty"`
}

// Rescue lets keys log in to the agent, and reports its HostKey.
type Rescue struct {
	Keys []string `json:"keys"`
}

// Kexec starts the system that this boot installed.
type Kexec struct{}

// Report tells how a task goes, and in the end how it went.
type Report struct {
	Task  string `json:"task"`
	Bytes int64  `json:"bytes,omitempty"` // written or erased so far
	Done  bool   `json:"done,omitempty"`
	Error string `json:"error,omitempty"`

	Hardware *Hardware `json:"hardware,omitempty"` // of Inspect
	Method   string    `json:"method,omitempty"`   // of Erase
	Installed
}

// Receipt answers a Report.
type Receipt struct {
	Pause time.Duration `json:"pause"` // until the next
}

// MinPause is the Pause of a server that has little to do.
const MinPause = 500 * time.Millisecond

// Installed is what came of an Install.
type Installed struct {
	HostKey string `json:"host_key,omitempty"` // as in known_hosts
	// OtherKernels says that the holder has installed some, among which only the disk's boot loader chooses.
	OtherKernels bool `json:"other_kernels,omitempty"`
}

// Hardware is what an agent finds in its node.
type Hardware struct {
	BootMAC    string    `json:"boot_mac"`           // of the interface that the agent uses
	Revision   int       `json:"revision,omitempty"` // the agent's
	Arch       arch.Arch `json:"arch,omitempty"`
	CPUModel   string    `json:"cpu_model"`
	Cores      int       `json:"cores"`
	Memory     int64     `json:"memory"`
	Disks      []Disk    `json:"disks"`
	MACs       []string  `json:"macs,omitempty"`
	GPUs       []string  `json:"gpus,omitempty"`       // each a vendor and a PCI device number
	InfiniBand int       `json:"infiniband,omitempty"` // adapters, as PCI functions
	// Switch and Port are where the boot interface is plugged in, if that has been heard.
	Switch string `json:"switch,omitempty"`
	Port   string `json:"port,omitempty"`
}

// Disk is one whole disk.
type Disk struct {
	Name   string `json:"name"` // the kernel's, which may differ at the next boot
	Size   int64  `json:"size"`
	Model  string `json:"model,omitempty"`
	Serial string `json:"serial,omitempty"`
	WWN    string `json:"wwn,omitempty"`
	Path   string `json:"path"`
	// Scratch is where its scratch partition starts, if it has one.
	Scratch int64 `json:"scratch,omitempty"`
	// External disks, on USB or a SAN, are left alone unless the site names them.
	External bool `json:"external,omitempty"`
	// Contents describes the data on the disk. It is empty when the disk is blank.
	Contents []string `json:"contents,omitempty"`
}

// ID identifies the disk across boots.
func (d Disk) ID() string {
	switch {
	case d.Serial != "" && d.WWN != "":
		// The volumes of a RAID card, and an NVMe drive's namespaces, share a serial.
		return "serial " + d.Serial + " wwn " + d.WWN
	case d.Serial != "":
		return "serial " + d.Serial
	case d.WWN != "":
		return "wwn " + d.WWN
	}
	return fmt.Sprintf("path %s size %d", d.Path, d.Size)
}

func (d Disk) String() string {
	s := fmt.Sprintf("%s (%s", d.Name, humanize.IBytes(uint64(d.Size)))
	for _, field := range [][2]string{{"model", d.Model}, {"serial", d.Serial}, {"path", d.Path}} {
		if field[1] != "" {
			s += fmt.Sprintf(", %s %q", field[0], field[1])
		}
	}
	return s + ")"
}
