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

	ovmfCode  = "/usr/share/OVMF/OVMF_CODE_4M.fd"
	ovmfVars  = "/usr/share/OVMF/OVMF_VARS_4M.fd"
	nvramFile = "nvram.fd"
)

// writeNVRAM gives a UEFI node variables of its own, which last across boots.
func writeNVRAM(nodeDir string) error {
	vars, err := os.ReadFile(ovmfVars)
	if err != nil {
		return fmt.Errorf("%w; install the package ovmf", err)
	}
	return os.WriteFile(filepath.Join(nodeDir, nvramFile), vars, 0o600)
}

// hardware returns QEMU's arguments for a node, with paths relative to its directory.
func hardware(n Node, index int, bootNet bool) []string {
	args := []string{
		"-name", n.Name, "-nodefaults", "-no-user-config", "-display", "none",
		"-machine", "q35,graphics=off", // SeaBIOS then writes to the serial port
		"-m", strconv.Itoa(n.MemoryMiB), "-smp", strconv.Itoa(n.CPUs),
		"-boot", "menu=off,strict=on",
		"-device", "virtio-rng-pci", // for making keys straight after boot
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
			"-drive", "if=pflash,format=raw,readonly=on,file="+ovmfCode,
			"-drive", "if=pflash,format=raw,cache=unsafe,file="+nvramFile,
			"-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=n")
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
