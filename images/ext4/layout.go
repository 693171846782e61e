// Package ext4 lays a tree out as an ext4 file system in two stages.
//
// A Builder streams the part that every disk shares: file data, directories
// and inodes. Layout.Seal adds what depends on the disk: superblocks, group
// descriptors, bitmaps and an empty journal, for any size and UUID.
//
// The on-disk format is that of Documentation/filesystems/ext4 in Linux.
package ext4

import "encoding/binary"

// BlockSize is the size in bytes of every block.
const BlockSize = 4096

const (
	groupBlocks = 8 * BlockSize // one bitmap block covers a group
	flexShift   = 4             // 16 groups keep their bitmaps and inode tables together
	inodeSize   = 256
	descSize    = 32

	// headerRoom stays clear wherever a superblock belongs, so that the
	// descriptors of the largest file system fit without moving any data.
	headerRoom = 1 + 1024

	// MaxSize is the largest file system, in bytes, that 32-bit block numbers reach.
	MaxSize = (1<<32 - groupBlocks) * BlockSize

	// HeadSize is how many leading bytes no image uses. Zeroing them unmakes a file system.
	HeadSize = headerRoom * BlockSize

	rootInode    = 2
	journalInode = 8
	FirstInode   = 11 // of the first entry after the root; the others follow, but for hard links
)

var (
	le      = binary.LittleEndian
	journal = Extent{Start: headerRoom, Count: 64 << 20 / BlockSize}
)

// Extent is a run of blocks.
type Extent struct {
	Start uint32 `json:"start"`
	Count uint32 `json:"count"`
}

// End is the first block after e.
func (e Extent) End() uint32 { return e.Start + e.Count }

// Offset is where e starts, in bytes.
func (e Extent) Offset() int64 { return int64(e.Start) * BlockSize }

// Size is the length of e in bytes.
func (e Extent) Size() int64 { return int64(e.Count) * BlockSize }

// Append adds e to list, as part of the last extent if it continues it.
func Append(list []Extent, e Extent) []Extent {
	if n := len(list); n > 0 && list[n-1].End() == e.Start {
		list[n-1].Count += e.Count
		return list
	}
	return append(list, e)
}

// Layout describes a built image to Seal.
type Layout struct {
	Used           []Extent     `json:"used"`   // in ascending order
	Inodes         uint32       `json:"inodes"` // 1 to Inodes are in use
	InodesPerGroup uint32       `json:"inodes_per_group"`
	Tables         []InodeTable `json:"tables"` // of the leading groups, which hold those inodes
}

// InodeTable locates one group's inodes.
type InodeTable struct {
	Start uint32 `json:"start"`
	Dirs  uint16 `json:"dirs"`
}

// End is the first block after all that the image uses.
func (l Layout) End() uint32 { return l.Used[len(l.Used)-1].End() }

// MinSize is the smallest file system, in bytes, that holds the image and
// leaves a system room to boot.
func (l Layout) MinSize() int64 {
	const spare = 256 << 20 / BlockSize
	groups := ceilDiv(l.End()+l.End()/20+spare, groupBlocks-2-l.tableBlocks())
	return int64(max(groups, uint32(len(l.Tables))+1)) * groupBlocks * BlockSize
}

func (l Layout) tableBlocks() uint32 { return l.InodesPerGroup * inodeSize / BlockSize }

// hasSuperblock applies the sparse_super rule.
func hasSuperblock(group uint32) bool {
	if group == 0 {
		return true
	}
	for _, base := range []uint32{3, 5, 7} {
		n := group
		for n%base == 0 {
			n /= base
		}
		if n == 1 {
			return true
		}
	}
	return false
}

// allocator hands out blocks in ascending order, around the header rooms.
type allocator struct {
	next uint32
	used []Extent
}

// take allocates n consecutive blocks, at most a group's worth less its header room.
func (a *allocator) take(n uint32) uint32 {
	for group := a.next / groupBlocks; group <= (a.next+n-1)/groupBlocks; group++ {
		if hasSuperblock(group) {
			a.next = max(a.next, group*groupBlocks+headerRoom)
		}
	}
	start := a.next
	a.next += n
	a.used = Append(a.used, Extent{start, n})
	return start
}

func ceilDiv(a, b uint32) uint32 { return uint32((uint64(a) + uint64(b) - 1) / uint64(b)) }
