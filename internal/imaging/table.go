package imaging

import (
	"fmt"
	"slices"

	"github.com/diskfs/go-diskfs/backend/file"
	diskpart "github.com/diskfs/go-diskfs/partition"
	"github.com/diskfs/go-diskfs/partition/gpt"
	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/ext4"
)

const (
	mib             = 1 << 20
	defaultRootSize = 64 << 30
	rootNumber      = 4
)

var (
	biosBootRegion = region{1 * mib, 1 * mib}
	// FAT32 needs 65,525 clusters, which takes over 256 MiB with 4096-byte sectors.
	espRegion = region{2 * mib, 300 * mib}
	kitRegion = region{espRegion.start + espRegion.size, 128 * mib}
	// RootStart is the offset of the root partition.
	RootStart = kitRegion.start + kitRegion.size
)

// RootSize returns the size of the root partition for an image on a disk:
// wanted (0 for the default), more if the image needs it, less if the disk has no more.
func RootSize(m *images.Manifest, diskSize, wanted int64) (int64, error) {
	if wanted == 0 {
		wanted = defaultRootSize
	}
	need := m.Layout.MinSize()
	room := usableEnd(diskSize) - RootStart
	if room < need {
		return 0, fmt.Errorf("it has %s, and the image needs %s",
			humanize.IBytes(uint64(diskSize)), humanize.IBytes(uint64(RootStart+need+mib)))
	}
	return min(max(wanted/mib*mib, need), room, ext4.MaxSize), nil
}

// partitions lists what the disk's present table, GPT or MBR, holds.
func (d *Disk) partitions() []region {
	table, err := diskpart.Read(file.New(d.file, true), int(d.sector), int(d.sector))
	if err != nil {
		return nil
	}
	var regions []region
	for _, p := range table.GetPartitions() {
		r := region{p.GetStart(), p.GetSize()}
		if r.size > 0 && r.start >= 0 && r.start < d.size {
			regions = append(regions, region{r.start, min(r.size, d.size-r.start)})
		}
	}
	return regions
}

// wipeEnds zeroes both ends of a region, where file systems, RAID and LVM put their signatures.
func (d *Disk) wipeEnds(r region) error {
	n := min(r.size, mib)
	if err := d.zero(r.start, n); err != nil {
		return err
	}
	return d.zero(r.start+r.size-n, n)
}

// Wipe removes the partition table and the signatures inside its partitions.
func (d *Disk) Wipe() error {
	for _, r := range append(d.partitions(), region{0, d.size}) {
		if err := d.wipeEnds(r); err != nil {
			return err
		}
	}
	return d.file.Sync()
}

// writeTable writes a GPT with new identifiers. When it returns, nothing on the disk boots.
// A scratch partition that is already at that start keeps its content, also if the power fails meanwhile.
func (d *Disk) writeTable(root region, scratch int64) error {
	regions := []region{biosBootRegion, espRegion, kitRegion, root}
	var kept region
	if scratch != 0 {
		regions = append(regions, d.scratchRegion(scratch))
		if present, _ := d.Scratch(); present == scratch {
			kept = d.scratchRegion(scratch)
		}
	}
	if kept.size == 0 && !slices.Equal(d.partitions(), regions) {
		if err := d.Wipe(); err != nil {
			return err
		}
	}
	table := &gpt.Table{LogicalSectorSize: int(d.sector), PhysicalSectorSize: int(d.sector), ProtectiveMBR: true}
	kinds := []struct {
		name string
		gpt.Type
	}{{"bios-boot", gpt.BIOSBoot}, {"esp", gpt.EFISystemPartition}, {KitLabel, linuxReserved}, {"root", gpt.LinuxFilesystem}, {scratchLabel, gpt.LinuxFilesystem}}
	for i, r := range regions {
		table.Partitions = append(table.Partitions, &gpt.Partition{
			Index: i + 1, Name: kinds[i].name, Type: kinds[i].Type,
			Start: uint64(r.start / d.sector), End: uint64((r.start+r.size)/d.sector - 1), Size: uint64(r.size),
		})
		if r == kept {
			continue
		}
		if err := d.wipeEnds(r); err != nil {
			return err
		}
	}
	if err := d.zero(root.start, ext4.HeadSize); err != nil {
		return err
	}
	if err := table.Write(d.file, d.size); err != nil {
		return fmt.Errorf("%s: partition table: %w", d.name, err)
	}
	return d.file.Sync()
}
