package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images/arch"
	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/imaging"
)

func (a *Agent) inspect(ctx context.Context, in *agentapi.Inspect) (*agentapi.Hardware, error) {
	hw := &agentapi.Hardware{
		BootMAC: a.Params.MAC.String(), Revision: agentapi.Revision,
		Arch: arch.OfMachine(strings.Fields(cpuInfo("flags"))), CPUModel: cpuModel(), Cores: cores(),
	}
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return nil, err
	}
	hw.Memory = int64(info.Totalram) * int64(info.Unit)

	for start := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		names, err := a.Machine.Disks(ctx)
		if err != nil {
			return nil, err
		}
		hw.Disks = nil
		missing := slices.Clone(in.Known)
		for _, name := range names {
			disk := describeDisk("/sys/block/" + name)
			hw.Disks = append(hw.Disks, disk)
			missing = slices.DeleteFunc(missing, func(id string) bool { return id == disk.ID() })
		}
		if len(names) > 0 && len(missing) == 0 || time.Since(start) > in.Patience {
			break
		}
	}
	for i := range hw.Disks {
		d := &hw.Disks[i]
		if err := withDisk(d.Name, func(disk *imaging.Disk) (err error) {
			d.Scratch, _ = disk.Scratch()
			d.Contents, err = disk.Contents()
			return err
		}); err != nil {
			// Not blank, then; and a broken disk that the site keeps must not stop the node.
			d.Contents = []string{"unreadable: " + err.Error()}
		}
	}
	describeDevices("/sys", hw) // now that the drivers have settled
	heard := a.Machine.Neighbour()
	hw.Switch, hw.Port = heard.Switch, heard.Port
	return hw, nil
}

// attribute reads the first of some sysfs files that has a value.
func attribute(dir string, names ...string) string {
	for _, name := range names {
		data, _ := os.ReadFile(filepath.Join(dir, name))
		if filepath.Base(name) == "vpd_pg80" && len(data) >= 4 {
			data = data[4:] // the page's header (SPC-4, Unit Serial Number)
		}
		if value := strings.Trim(string(data), " \n\x00"); value != "" {
			return value
		}
	}
	return ""
}

var external = regexp.MustCompile(`/(usb\d+|rport-[^/]+|session\d+|nvme-fabrics)/`)

// describeDisk reads a disk's directory under /sys/block.
func describeDisk(dir string) agentapi.Disk {
	sectors, _ := strconv.ParseInt(attribute(dir, "size"), 10, 64)
	location := diskLocation(dir)
	return agentapi.Disk{
		Name:     filepath.Base(dir),
		Size:     sectors * 512, // whatever the disk's own sector size
		Model:    attribute(dir, "device/model"),
		Serial:   attribute(dir, "serial", "device/serial", "device/vpd_pg80"),
		WWN:      strings.Join(strings.Fields(attribute(dir, "wwid", "device/wwid")), " "),
		Path:     diskPath(dir, location),
		External: external.MatchString(location),
	}
}

// diskLocation is the disk's place under /sys/devices.
func diskLocation(dir string) string {
	// With native multipath, an NVMe disk hangs off a virtual subsystem that links to its controllers.
	if controllers, _ := filepath.Glob(filepath.Join(dir, "device/nvme[0-9]*/transport")); len(controllers) > 0 {
		dir = filepath.Dir(controllers[0])
	}
	location, _ := filepath.EvalSymlinks(dir)
	return location
}

var (
	pciAddress = regexp.MustCompile(`[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]`)
	ataPort    = regexp.MustCompile(`^(.*/(ata\d+))/`)
	scsiTarget = regexp.MustCompile(`/\d+:(\d+:\d+:\d+)/block/`)
)

// diskPath names the slot that a disk is in, after udev's /dev/disk/by-path.
func diskPath(dir, location string) string {
	addresses := pciAddress.FindAllString(location, -1)
	if len(addresses) == 0 {
		return filepath.Base(dir)
	}
	path := "pci-" + addresses[len(addresses)-1]
	if m := ataPort.FindStringSubmatch(location); m != nil {
		return path + "-ata-" + attribute(m[1], "ata_port/"+m[2]+"/port_no")
	}
	if m := scsiTarget.FindStringSubmatch(location); m != nil {
		return path + "-scsi-0:" + m[1]
	}
	if namespace := attribute(dir, "nsid"); namespace != "" {
		return path + "-nvme-" + namespace
	}
	return path
}

func cpuInfo(field string) string {
	for line := range strings.Lines(attribute("/proc", "cpuinfo")) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == field {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// cpuModel has only numbers for an Arm.
func cpuModel() string {
	return cmp.Or(cpuInfo("model name"), "Arm "+cpuInfo("CPU implementer")+" "+cpuInfo("CPU part"))
}

// cores counts physical cores, which is what MPI takes for slots.
func cores() int {
	cpus, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*/topology")
	distinct := map[string]bool{}
	for _, cpu := range cpus {
		distinct[attribute(cpu, "thread_siblings_list")] = true
	}
	return len(distinct)
}
