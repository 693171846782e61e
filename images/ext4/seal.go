package ext4

import (
	"fmt"
	"io"
	"slices"
	"time"
	"uuid"
)

// Device is the partition that holds an image's blocks.
type Device interface {
	io.WriterAt
	// Zero makes a range read as zeros.
	Zero(offset, size int64) error
	Sync() error
}

// Seal turns a device that holds the image's blocks into a file system of size
// bytes. The superblock goes last, once all else is durable, so that a device
// whose head was zeroed first never mounts half written.
func (l Layout) Seal(dev Device, size int64, id uuid.UUID, now time.Time) error {
	if size < l.MinSize() || size > MaxSize {
		return fmt.Errorf("ext4: %d bytes is outside the %d to %d that this image can fill", size, l.MinSize(), int64(MaxSize))
	}
	v := l.plan(uint32(size/BlockSize), id, now)
	if err := dev.Zero(journal.Offset(), journal.Size()); err != nil {
		return err
	}
	var err error
	write := func(block uint32, content []byte) {
		if err == nil {
			_, err = dev.WriteAt(content, int64(block)*BlockSize)
		}
	}
	write(journal.Start, v.journalSuperblock())
	descriptors := v.descriptors()
	for n, g := range v.groups {
		start := uint32(n) * groupBlocks
		if g.blockBits != nil {
			write(g.blockBitmap, g.blockBits)
		}
		if g.usedInodes > 0 {
			bitmap := make([]byte, BlockSize)
			setBits(bitmap, 0, g.usedInodes)
			setBits(bitmap, l.InodesPerGroup, groupBlocks)
			write(g.inodeBitmap, bitmap)
		}
		if hasSuperblock(uint32(n)) {
			write(start+1, descriptors)
			if n > 0 {
				write(start, v.superblock(n))
			}
		}
	}
	if err != nil {
		return err
	}
	if err := dev.Sync(); err != nil {
		return err
	}
	if write(0, v.superblock(0)); err != nil {
		return err
	}
	return dev.Sync()
}

// volume is a Layout fitted to one device.
type volume struct {
	Layout
	id     uuid.UUID
	now    time.Time
	blocks uint32
	groups []group
}

type group struct {
	blockBitmap, inodeBitmap uint32
	table                    InodeTable
	freeBlocks, usedInodes   uint32
	blockBits                []byte // nil when the kernel can work the bitmap out
}

func (l Layout) plan(blocks uint32, id uuid.UUID, now time.Time) *volume {
	// A last group that could not hold its own header and tables is left off.
	if rest := blocks % groupBlocks; rest < headerRoom+2+l.tableBlocks() {
		blocks -= rest
	}
	v := &volume{Layout: l, id: id, now: now, blocks: blocks, groups: make([]group, ceilDiv(blocks, groupBlocks))}
	alloc := allocator{next: l.End(), used: slices.Clone(l.Used)}
	for n := range uint32(len(v.groups)) {
		g := &v.groups[n]
		if n%(1<<flexShift) == 0 {
			alloc.next = max(alloc.next, n*groupBlocks)
			flex := v.groups[n:min(int(n)+1<<flexShift, len(v.groups))]
			for i := range flex {
				flex[i].blockBitmap = alloc.take(1)
			}
			for i := range flex {
				flex[i].inodeBitmap = alloc.take(1)
			}
		}
		if int(n) < len(l.Tables) {
			g.table, g.usedInodes = l.Tables[n], min(l.InodesPerGroup, l.Inodes-n*l.InodesPerGroup)
		} else {
			g.table.Start = alloc.take(l.tableBlocks())
		}
		g.freeBlocks = groupBlocks - v.headerBlocks(n)
	}
	for _, e := range alloc.used {
		v.mark(e)
	}
	// The last bitmap is always written, with the blocks past the end as used.
	last := uint32(len(v.groups) - 1)
	v.initBitmap(last)
	v.mark(Extent{blocks, (last+1)*groupBlocks - blocks})
	return v
}

func (v *volume) descriptorBlocks() uint32 { return ceilDiv(uint32(len(v.groups))*descSize, BlockSize) }

func (v *volume) headerBlocks(group uint32) uint32 {
	if hasSuperblock(group) {
		return 1 + v.descriptorBlocks()
	}
	return 0
}

func (v *volume) initBitmap(n uint32) {
	if g := &v.groups[n]; g.blockBits == nil {
		g.blockBits = make([]byte, BlockSize)
		setBits(g.blockBits, 0, v.headerBlocks(n))
	}
}

func (v *volume) mark(e Extent) {
	for e.Count > 0 {
		n, from := e.Start/groupBlocks, e.Start%groupBlocks
		count := min(e.Count, groupBlocks-from)
		v.initBitmap(n)
		setBits(v.groups[n].blockBits, from, from+count)
		v.groups[n].freeBlocks -= count
		e = Extent{e.Start + count, e.Count - count}
	}
}

func setBits(bitmap []byte, from, to uint32) {
	for i := from; i < to; i++ {
		bitmap[i/8] |= 1 << (i % 8)
	}
}
