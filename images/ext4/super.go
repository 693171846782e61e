package ext4

import "encoding/binary"

// The features are pinned to those that Enterprise Linux 7 makes by default,
// less 64bit and resize_inode, so that any image's fsck and GRUB know them all.
const (
	compatFeatures   = 0x4 | 0x8 | 0x20                     // has_journal, ext_attr, dir_index
	incompatFeatures = 0x2 | 0x40 | 0x200                   // filetype, extent, flex_bg
	roCompatFeatures = 0x1 | 0x2 | 0x8 | 0x10 | 0x20 | 0x40 // sparse_super, large_file, huge_file, uninit_bg, dir_nlink, extra_isize
)

// superblock returns the whole first block of a group that has a superblock.
func (v *volume) superblock(group int) []byte {
	block := make([]byte, BlockSize)
	b := block
	if group == 0 {
		b = block[1024:]
	}
	var free uint32
	for _, g := range v.groups {
		free += g.freeBlocks
	}
	inodes := uint32(len(v.groups)) * v.InodesPerGroup
	now := uint32(v.now.Unix())

	le.PutUint32(b[0x00:], inodes)
	le.PutUint32(b[0x04:], v.blocks)
	le.PutUint32(b[0x08:], v.blocks/100) // kept for root
	le.PutUint32(b[0x0C:], free)
	le.PutUint32(b[0x10:], inodes-v.Inodes)
	le.PutUint32(b[0x18:], 2) // blocks of 1024 << 2
	le.PutUint32(b[0x1C:], 2) // clusters likewise
	le.PutUint32(b[0x20:], groupBlocks)
	le.PutUint32(b[0x24:], groupBlocks)
	le.PutUint32(b[0x28:], v.InodesPerGroup)
	le.PutUint32(b[0x30:], now)    // last write
	le.PutUint16(b[0x36:], 0xFFFF) // no check after a number of mounts
	le.PutUint16(b[0x38:], 0xEF53)
	le.PutUint16(b[0x3A:], 1)   // cleanly unmounted
	le.PutUint16(b[0x3C:], 2)   // on errors, remount read-only
	le.PutUint32(b[0x40:], now) // last check
	le.PutUint32(b[0x4C:], 1)   // revision
	le.PutUint32(b[0x54:], FirstInode)
	le.PutUint16(b[0x58:], inodeSize)
	le.PutUint16(b[0x5A:], uint16(min(group, 0xFFFF)))
	le.PutUint32(b[0x5C:], compatFeatures)
	le.PutUint32(b[0x60:], incompatFeatures)
	le.PutUint32(b[0x64:], roCompatFeatures)
	copy(b[0x68:], v.id[:])
	le.PutUint32(b[0xE0:], journalInode)
	copy(b[0xEC:], v.id[:])          // directory hash seed
	b[0xFC] = 1                      // half_md4
	b[0xFD] = 1                      // s_jnl_blocks holds a copy of the journal's extents
	le.PutUint32(b[0x100:], 0x4|0x8) // mount with user_xattr and acl
	le.PutUint32(b[0x108:], now)     // creation
	encodeExtentTree(b[0x10C:][:60], newJournalInode().extents, nil)
	le.PutUint32(b[0x14C:], uint32(journal.Size()))
	le.PutUint16(b[0x15C:], extraIsize)
	le.PutUint16(b[0x15E:], extraIsize)
	le.PutUint32(b[0x160:], 1) // signed directory hashes
	b[0x174] = flexShift
	return block
}

func (v *volume) descriptors() []byte {
	const inodeUninit, blockUninit = 1, 2
	table := make([]byte, v.descriptorBlocks()*BlockSize)
	for n, g := range v.groups {
		var flags uint16
		if g.usedInodes == 0 {
			flags |= inodeUninit
		}
		if g.blockBits == nil {
			flags |= blockUninit
		}
		freeInodes := uint16(v.InodesPerGroup - g.usedInodes)
		b := table[n*descSize:]
		le.PutUint32(b[0x00:], g.blockBitmap)
		le.PutUint32(b[0x04:], g.inodeBitmap)
		le.PutUint32(b[0x08:], g.table.Start)
		le.PutUint16(b[0x0C:], uint16(g.freeBlocks))
		le.PutUint16(b[0x0E:], freeInodes)
		le.PutUint16(b[0x10:], g.table.Dirs)
		le.PutUint16(b[0x12:], flags)
		le.PutUint16(b[0x1C:], freeInodes) // never used, so whatever the disk holds there is ignored
		le.PutUint16(b[0x1E:], crc16(v.id[:], le.AppendUint32(nil, uint32(n)), b[:0x1E]))
	}
	return table
}

// crc16 is CRC-16/MODBUS, which guards descriptors under uninit_bg.
func crc16(parts ...[]byte) uint16 {
	crc := uint16(0xFFFF)
	for _, part := range parts {
		for _, c := range part {
			crc ^= uint16(c)
			for range 8 {
				crc = crc>>1 ^ 0xA001*(crc&1)
			}
		}
	}
	return crc
}

// journalSuperblock describes an empty journal. jbd2 is big-endian.
func (v *volume) journalSuperblock() []byte {
	b, be := make([]byte, BlockSize), binary.BigEndian
	be.PutUint32(b[0x00:], 0xC03B3998)
	be.PutUint32(b[0x04:], 4) // superblock, version 2
	be.PutUint32(b[0x0C:], BlockSize)
	be.PutUint32(b[0x10:], journal.Count)
	be.PutUint32(b[0x14:], 1) // first block of the log
	be.PutUint32(b[0x18:], 1) // first transaction
	copy(b[0x30:], v.id[:])
	be.PutUint32(b[0x40:], 1) // users
	return b
}
