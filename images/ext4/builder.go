package ext4

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/deployer-hpc/deployer/images/tree"
)

// Sink receives an image's blocks: first all file data, in the order of the
// tree, then all metadata. It must not keep the slice.
type Sink interface {
	Data(block uint32, content []byte)
	Metadata(block uint32, content []byte)
}

// Builder lays out one tree. Equal trees give equal blocks.
type Builder struct {
	sink   Sink
	blocks allocator
	inodes []*inode // from FirstInode on
	byPath map[string]*inode
	buf    []byte
}

// NewBuilder returns a Builder that writes to sink.
func NewBuilder(sink Sink) *Builder {
	b := &Builder{sink: sink, byPath: map[string]*inode{}, buf: make([]byte, 64*BlockSize)}
	b.blocks.take(journal.Count)
	return b
}

// Add appends an entry, which must come in canonical order, and returns where a
// file's content went. Blocks of zeros become holes.
func (b *Builder) Add(e tree.Entry, content io.Reader) ([]FileExtent, error) {
	extents, err := b.add(e, content)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", e.Path, err)
	}
	return extents, nil
}

func (b *Builder) add(e tree.Entry, content io.Reader) ([]FileExtent, error) {
	if e.Path == "." {
		root, err := newInode(rootInode, e)
		if err != nil {
			return nil, err
		}
		root.links++
		root.children = []dirent{{".", root}, {"..", root}}
		b.byPath["."] = root
		return nil, nil
	}
	parent := b.byPath[path.Dir(e.Path)]
	if parent == nil || parent.Type != tree.Dir {
		return nil, errors.New("its directory is not in the tree")
	}
	in, err := b.inodeFor(e)
	if err != nil {
		return nil, err
	}
	in.links++
	parent.children = append(parent.children, dirent{path.Base(e.Path), in})
	b.byPath[e.Path] = in
	switch e.Type {
	case tree.Dir:
		parent.links++
		in.children = []dirent{{".", in}, {"..", parent}}
	case tree.File:
		err = b.writeFile(in, content)
		return in.extents, err
	}
	return nil, nil
}

func (b *Builder) inodeFor(e tree.Entry) (*inode, error) {
	if e.Type != tree.HardLink {
		in, err := newInode(FirstInode+uint32(len(b.inodes)), e)
		if err == nil {
			b.inodes = append(b.inodes, in)
		}
		return in, err
	}
	in := b.byPath[e.Link]
	if in == nil || in.Type == tree.Dir {
		return nil, fmt.Errorf("hard link to %q, which is not a file of the tree", e.Link)
	}
	if in.links == maxLinks {
		return nil, fmt.Errorf("ext4 allows %d hard links to a file", maxLinks)
	}
	return in, nil
}

var zeroBlock [BlockSize]byte

func (b *Builder) writeFile(in *inode, content io.Reader) error {
	var logical uint32
	for left := in.Size; left > 0; {
		n := int(min(left, int64(len(b.buf))))
		if _, err := io.ReadFull(content, b.buf[:n]); err != nil {
			return err
		}
		left -= int64(n)
		padded := b.buf[:(n+BlockSize-1)/BlockSize*BlockSize]
		clear(padded[n:])
		for ; len(padded) > 0; padded, logical = padded[BlockSize:], logical+1 {
			if block := padded[:BlockSize]; !bytes.Equal(block, zeroBlock[:]) {
				at := b.blocks.take(1)
				in.mapBlock(logical, at)
				b.sink.Data(at, block)
			}
		}
	}
	return nil
}

// Finish writes the directories and inodes.
func (b *Builder) Finish() (Layout, error) {
	root := b.byPath["."]
	if root == nil {
		return Layout{}, errors.New("the tree is empty")
	}
	if b.byPath["lost+found"] == nil {
		if _, err := b.Add(tree.Entry{Path: "lost+found", Type: tree.Dir, Mode: 0o700, ModTime: root.ModTime}, nil); err != nil {
			return Layout{}, err
		}
	}
	all := make([]*inode, FirstInode-1, FirstInode-1+len(b.inodes))
	all[rootInode-1], all[journalInode-1] = root, newJournalInode()
	all = append(all, b.inodes...)
	for _, in := range all {
		if in != nil {
			in.writeBlocks(b.metadataBlock)
		}
	}
	return b.writeTables(all), nil
}

// metadataBlock stores one block, padded with zeros, and returns its number.
func (b *Builder) metadataBlock(content []byte) uint32 {
	block := b.buf[:BlockSize]
	clear(block[copy(block, content):])
	at := b.blocks.take(1)
	b.sink.Metadata(at, block)
	return at
}

// writeTables writes only the used part of each table: the group descriptors mark the rest as unused.
func (b *Builder) writeTables(all []*inode) Layout {
	const perBlock = BlockSize / inodeSize
	l := Layout{Inodes: uint32(len(all))}
	// One inode for each 16 KiB, as mke2fs gives, or more for a tree of small files.
	l.InodesPerGroup = 8192
	for l.InodesPerGroup < groupBlocks && l.Inodes/l.InodesPerGroup > b.blocks.next/groupBlocks+4 {
		l.InodesPerGroup *= 2
	}
	block := b.buf[:BlockSize]
	for first := uint32(0); first < l.Inodes; first += l.InodesPerGroup {
		table := InodeTable{Start: b.blocks.take(l.tableBlocks())}
		group := all[first:min(first+l.InodesPerGroup, l.Inodes)]
		for i := 0; i < len(group); i += perBlock {
			clear(block)
			for slot, in := range group[i:min(i+perBlock, len(group))] {
				if in == nil {
					continue
				}
				in.encode(block[slot*inodeSize:][:inodeSize])
				if in.Type == tree.Dir {
					table.Dirs++
				}
			}
			b.sink.Metadata(table.Start+uint32(i/perBlock), block)
		}
		l.Tables = append(l.Tables, table)
	}
	l.Used = b.blocks.used
	return l
}
