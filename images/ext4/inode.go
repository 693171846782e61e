package ext4

import (
	"fmt"
	"time"

	"github.com/deployer-hpc/deployer/images/tree"
)

const (
	maxLinks    = 65000
	extraIsize  = 32
	flagExtents = 0x80000
)

// kinds maps entry types to the type bits of i_mode and of a directory entry.
var kinds = map[tree.Type]struct {
	mode   uint16
	dirent byte
}{
	tree.File:    {0x8000, 1},
	tree.Dir:     {0x4000, 2},
	tree.Char:    {0x2000, 3},
	tree.Block:   {0x6000, 4},
	tree.FIFO:    {0x1000, 5},
	tree.Symlink: {0xA000, 7},
}

type inode struct {
	tree.Entry
	number   uint32
	links    uint32
	children []dirent
	attrs    []attr
	extents  []FileExtent

	// Set by writeBlocks.
	iblock    [60]byte
	flags     uint32
	blocks    uint64
	attrBlock uint32
}

type dirent struct {
	name  string
	inode *inode
}

func newInode(number uint32, e tree.Entry) (*inode, error) {
	if _, ok := kinds[e.Type]; !ok {
		return nil, fmt.Errorf("unknown entry type %q", e.Type)
	}
	attrs, err := convertAttrs(e.Xattrs)
	if err != nil {
		return nil, err
	}
	in := &inode{Entry: e, number: number, attrs: attrs}
	if e.Type == tree.Dir {
		in.links = 1 // its own "."
	}
	return in, nil
}

func newJournalInode() *inode {
	return &inode{
		Type: tree.File, Mode: 0o600, Size: journal.Size(), ModTime: time.Unix(0, 0),
		number:  journalInode,
		links:   1,
		extents: []FileExtent{{Extent: journal}},
	}
}

// writeBlocks stores whatever does not fit in the inode itself, file data aside.
func (in *inode) writeBlocks(store func([]byte) uint32) {
	counted := func(content []byte) uint32 {
		in.blocks++
		return store(content)
	}
	if attrsSize(in.attrs) > inodeAttrRoom {
		in.attrBlock = counted(encodeAttrBlock(in.attrs))
	}
	switch in.Type {
	case tree.FIFO:
		return
	case tree.Char, tree.Block:
		if in.Major < 256 && in.Minor < 256 {
			le.PutUint32(in.iblock[:], in.Major<<8|in.Minor)
		} else {
			le.PutUint32(in.iblock[4:], in.Minor&0xff|in.Major<<8|in.Minor&^0xff<<12)
		}
		return
	case tree.Symlink:
		in.Size = int64(len(in.Link))
		if len(in.Link) < len(in.iblock) {
			copy(in.iblock[:], in.Link)
			return
		}
		in.mapBlock(0, store([]byte(in.Link)))
	case tree.Dir:
		in.writeDir(store)
	}
	for _, e := range in.extents {
		in.blocks += uint64(e.Count)
	}
	in.flags |= flagExtents
	encodeExtentTree(in.iblock[:], in.extents, counted)
}

// writeDir writes a linear directory. The last entry of a block spans the rest of it.
func (in *inode) writeDir(store func([]byte) uint32) {
	block := make([]byte, 0, BlockSize)
	var last int
	in.Size = 0
	flush := func() {
		le.PutUint16(block[last+4:], uint16(BlockSize-last))
		in.mapBlock(uint32(in.Size/BlockSize), store(block))
		in.Size += BlockSize
		block = block[:0]
	}
	for _, child := range in.children {
		size := 8 + pad4(len(child.name))
		if len(block)+size > BlockSize {
			flush()
		}
		last = len(block)
		block = le.AppendUint32(block, child.inode.number)
		block = le.AppendUint16(block, uint16(size))
		block = append(block, byte(len(child.name)), kinds[child.inode.Type].dirent)
		block = append(block, child.name...)
		block = append(block, zeroBlock[:last+size-len(block)]...)
	}
	flush()
}

func (in *inode) encode(b []byte) {
	links := in.links
	if links > maxLinks {
		links = 1 // dir_nlink: too many subdirectories to count
	}
	sectors := in.blocks * (BlockSize / 512)
	le.PutUint16(b[0x00:], kinds[in.Type].mode|uint16(in.Mode&0o7777))
	le.PutUint16(b[0x02:], uint16(in.UID))
	le.PutUint32(b[0x04:], uint32(in.Size))
	le.PutUint16(b[0x18:], uint16(in.GID))
	le.PutUint16(b[0x1A:], uint16(links))
	le.PutUint32(b[0x1C:], uint32(sectors))
	le.PutUint32(b[0x20:], in.flags)
	copy(b[0x28:], in.iblock[:])
	le.PutUint32(b[0x68:], in.attrBlock)
	le.PutUint32(b[0x6C:], uint32(in.Size>>32))
	le.PutUint16(b[0x74:], uint16(sectors>>32))
	le.PutUint16(b[0x78:], uint16(in.UID>>16))
	le.PutUint16(b[0x7A:], uint16(in.GID>>16))
	le.PutUint16(b[0x80:], extraIsize)

	// Each time is 32 signed bits of seconds, then two more bits and the nanoseconds.
	seconds := in.ModTime.Unix()
	extra := uint32((seconds-int64(int32(seconds)))>>32&3) | uint32(in.ModTime.Nanosecond())<<2
	for _, at := range [][2]int{{0x08, 0x8C}, {0x0C, 0x84}, {0x10, 0x88}, {0x90, 0x94}} {
		le.PutUint32(b[at[0]:], uint32(seconds))
		le.PutUint32(b[at[1]:], extra)
	}
	if len(in.attrs) > 0 && in.attrBlock == 0 {
		encodeInodeAttrs(b[128+extraIsize:], in.attrs)
	}
}

func pad4(n int) int { return (n + 3) &^ 3 }
