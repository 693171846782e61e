package bootkit

import (
	"slices"
	"strings"
)

// drivers are the directories and modules, below kernel/, that a server may
// need to reach its network, disks and keyboard.
var drivers = []string{
	"drivers/net/ethernet", "drivers/net/mdio", "drivers/net/pcs", "drivers/net/phy",

	"drivers/ata", "drivers/block/mtip32xx", "drivers/message/fusion", "drivers/nvme/host/nvme",
	"drivers/pci/controller/vmd", "drivers/scsi", "fs/ext4",

	"drivers/block/virtio_blk", "drivers/char/hw_random/virtio-rng", "drivers/net/virtio_net",
	"drivers/virtio/virtio_mmio", "drivers/virtio/virtio_pci",
	"drivers/block/xen-blkfront", "drivers/net/xen-netfront", "drivers/net/vmxnet3",
	"drivers/input/serio/hyperv-keyboard", "drivers/net/hyperv", "drivers/pci/controller/pci-hyperv",

	"drivers/hid/hid-generic", "drivers/hid/usbhid/usbhid", "drivers/usb/host",
	"drivers/usb/storage/uas", "drivers/usb/storage/usb-storage",
}

// unwanted are the exceptions to drivers.
var unwanted = []string{
	// Switches and laptop cards.
	"drivers/net/ethernet/mellanox/mlxsw", "drivers/net/ethernet/fujitsu", "drivers/net/ethernet/xircom",
	"drivers/scsi/pcmcia",
	// iSCSI and FCoE find no disks without their daemons.
	"drivers/scsi/be2iscsi", "drivers/scsi/bnx2fc", "drivers/scsi/bnx2i", "drivers/scsi/csiostor",
	"drivers/scsi/cxgbi", "drivers/scsi/fcoe", "drivers/scsi/iscsi_tcp", "drivers/scsi/qedf",
	"drivers/scsi/qedi", "drivers/scsi/qla4xxx",
	// Tapes, changers, CD drives and make-believe disks.
	"drivers/scsi/st", "drivers/scsi/ch", "drivers/scsi/sr_mod", "drivers/scsi/scsi_debug",
}

// wanted reports whether the kit needs a module for its own sake. file is as in modules.dep.
func wanted(file string) bool {
	name, _, _ := strings.Cut(strings.TrimPrefix(file, "kernel/"), ".ko")
	covers := func(entry string) bool { return name == entry || strings.HasPrefix(name, entry+"/") }
	isPCMCIA := strings.HasSuffix(name, "_cs")
	return slices.ContainsFunc(drivers, covers) && !slices.ContainsFunc(unwanted, covers) && !isPCMCIA
}
