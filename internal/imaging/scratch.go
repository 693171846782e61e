package imaging

import (
	"errors"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/partition/gpt"

	"github.com/deployer-hpc/deployer/images"
)

const (
	scratchLabel   = "deployer-scratch"
	minScratchSize = 64 * mib
)

// Scratch returns where the disk's scratch partition starts and its UUID, or 0 if there is none.
func (d *Disk) Scratch() (start int64, id string) {
	table, err := gpt.Read(file.New(d.file, true), int(d.sector), int(d.sector))
	if err != nil {
		return 0, ""
	}
	for _, p := range table.Partitions {
		if r := (region{p.GetStart(), p.GetSize()}); p.Name == scratchLabel && r == d.scratchRegion(r.start) && r.start > RootStart && r.start%mib == 0 {
			return r.start, strings.ToLower(p.GUID)
		}
	}
	return 0, ""
}

func (d *Disk) scratchRegion(start int64) region { return region{start, usableEnd(d.size) - start} }

// usableEnd leaves room for the backup table.
func usableEnd(diskSize int64) int64 { return diskSize/mib*mib - mib }

// Split is RootSize for a disk that is to get a scratch partition, whose start it returns too.
// Unless the site says otherwise, the root takes half, or up to three quarters for a large image.
func Split(m *images.Manifest, diskSize, wanted int64) (rootSize, scratch int64, err error) {
	if wanted == 0 {
		room := diskSize - RootStart
		wanted = min(defaultRootSize, max(room/2, 2*m.Layout.MinSize()), room/4*3)
	}
	if rootSize, err = RootSize(m, diskSize, wanted); err != nil {
		return 0, 0, err
	}
	if scratch = (RootStart + rootSize + mib - 1) / mib * mib; usableEnd(diskSize)-scratch < minScratchSize {
		return 0, 0, errors.New("the root partition leaves no room for /scratch; remove disk.scratch, or ask for a smaller root_size")
	}
	return rootSize, scratch, nil
}

// RootSizeBefore is RootSize for a disk that keeps its scratch partition.
func RootSizeBefore(m *images.Manifest, scratch, wanted int64) (int64, error) {
	return RootSize(m, scratch+mib, wanted)
}
