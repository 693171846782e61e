package qemu

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

const (
	qemuProgram = "qemu-system-x86_64"
	defaultNIC  = "virtio-net-pci"
	sataPorts   = 6 // of q35's controller

	nvramFile = "nvram.fd"
)

// ovmf returns the path of the firmware's CODE or its VARS.
func ovmf(part string, n Node) string {
	if n.Arm {
		return "/usr/share/AAVMF/AAVMF_" + part + ".fd"
	}
	if n.SecureBoot {
		return "/usr/share/OVMF/OVMF_" + part + "_4M.ms.fd"
	}
	return "/usr/share/OVMF/OVMF_" + part + "_4M.fd"
}

// writeNVRAM gives a UEFI node variables of its own, which last across boots.
func writeNVRAM(nodeDir string, n Node) error {
	vars, err := os.ReadFile(ovmf("VARS", n))
	if err != nil {
		return fmt.Errorf("%w; install the package ovmf", err)
	}
	return os.WriteFile(filepath.Join(nodeDir, nvramFile), vars, 0o600)
}

// hardware returns QEMU's arguments for a node, with paths relative to its directory.
func hardware(n Node, index int, bootNet bool) []string {
	args := []string{
		"-name", n.Name, "-nodefaults", "-no-user-config", "-display", "none",
		"-m", strconv.Itoa(n.MemoryMiB), "-smp", strconv.Itoa(n.CPUs),
		"-device", "virtio-rng-pci", // for making keys straight after boot
	}

	if n.Arm {
		args = append(args, "-machine", "virt", "-accel", "tcg", "-cpu", "cortex-a72")
	} else { // without graphics, SeaBIOS writes to the serial port
		args = append(args, "-machine", "q35,graphics=off", "-boot", "menu=off,strict=on")
	}
	// The disks have the boot indexes from 1 up.
	nicIndex := len(n.Disks) + 1
	if bootNet {
		nicIndex = 0
	}
	nic := fmt.Sprintf("%s,netdev=net,mac=%s,bootindex=%d", n.NIC, nodeMAC(index), nicIndex)
	if n.Firmware == UEFI {
		if n.NIC == defaultNIC { // OVMF has a driver for no other
			nic += ",romfile="
		}
		args = append(args,
			"-drive", "if=pflash,format=raw,readonly=on,file="+ovmf("CODE", n),
			"-drive", "if=pflash,format=raw,cache=unsafe,file="+nvramFile,
			"-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=n")
	}
	if n.HTTPBoot {
		args = append(args, "-fw_cfg", "name=opt/org.tianocore/IPv4PXESupport,string=n")
	}
	if n.SecureBoot {
		args = append(args, "-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on")
	}
	if n.DeadClock {
		args = append(args, "-rtc", "base=1970-01-02")
	}
	if n.BootsFromLast {
		nic += ",addr=0x10"
	}
	args = append(args, "-netdev", "tap,id=net,script=no,downscript=no,ifname="+tapName(index, 0), "-device", nic)
	for port := 1; port <= n.MoreNICs; port++ {
		args = append(args, "-netdev", fmt.Sprintf("tap,id=net%d,script=no,downscript=no,ifname=%s", port, tapName(index, port)),
			"-device", fmt.Sprintf("%s,netdev=net%d,mac=%s,romfile=", n.NIC, port, MAC(index, port)))
	}

	ports := 0
	for i, d := range n.Disks {
		device := "virtio-blk-pci"
		switch d.Bus {
		case NVMe:
			device = "nvme"
		case SCSI:
			args, device = append(args, "-device", fmt.Sprint("virtio-scsi-pci,id=scsi", i)), fmt.Sprintf("scsi-hd,bus=scsi%d.0", i)
		case SATA:
			device = fmt.Sprintf("ide-hd,bus=ide.%d", ports)
			ports++
		}
		speed := "discard=unmap"
		if d.Slow > 0 {
			speed = fmt.Sprint("throttling.bps-write=", d.Slow)
			device += ",discard=off,write-zeroes=off"
		}
		args = append(args,
			// Without locking, so that tools can read the disk of a running node.
			"-drive", fmt.Sprintf("if=none,id=disk%d,format=raw,cache=unsafe,%s,file.locking=off,file=%s", i, speed, diskFile(i)),
			"-device", fmt.Sprintf("%s,drive=disk%d,serial=%s,bootindex=%d,logical_block_size=%d,physical_block_size=%[5]d",
				device, i, d.Serial, i+1, d.SectorSize))
	}
	return args
}
