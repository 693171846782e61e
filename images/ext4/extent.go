package ext4

import "slices"

// FileExtent says where a part of a file lies. What no extent covers is zeros.
type FileExtent struct {
	Logical uint32 // first block within the file
	Extent
}

const (
	maxExtentBlocks = 32768
	recordSize      = 12 // of a node's header, and of each record after it
)

// mapBlock records that the file's next block of data lies at block at.
func (in *inode) mapBlock(logical, at uint32) {
	if n := len(in.extents); n > 0 {
		last := &in.extents[n-1]
		if last.End() == at && last.Logical+last.Count == logical && last.Count < maxExtentBlocks {
			last.Count++
			return
		}
	}
	in.extents = append(in.extents, FileExtent{logical, Extent{at, 1}})
}

// encodeExtentTree builds the tree from its leaves up, until a level fits in root.
func encodeExtentTree(root []byte, extents []FileExtent, store func([]byte) uint32) {
	var records []byte
	for _, e := range extents {
		records = le.AppendUint32(records, e.Logical)
		records = le.AppendUint16(records, uint16(e.Count))
		records = le.AppendUint16(records, 0)
		records = le.AppendUint32(records, e.Start)
	}
	var depth uint16
	for ; len(records) > len(root)-recordSize; depth++ {
		var index []byte
		node := make([]byte, BlockSize/recordSize*recordSize)
		for part := range slices.Chunk(records, len(node)-recordSize) {
			encodeExtentNode(node, depth, part)
			index = append(index, part[:4]...)
			index = le.AppendUint32(index, store(node))
			index = le.AppendUint32(index, 0)
		}
		records = index
	}
	encodeExtentNode(root, depth, records)
}

func encodeExtentNode(node []byte, depth uint16, records []byte) {
	clear(node)
	le.PutUint16(node[0:], 0xF30A)
	le.PutUint16(node[2:], uint16(len(records)/recordSize))
	le.PutUint16(node[4:], uint16(len(node)/recordSize-1))
	le.PutUint16(node[6:], depth)
	copy(node[recordSize:], records)
}
