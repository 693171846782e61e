// Package swarm brings an image's chunks to many nodes for the price of one.
//
// The server hands each chunk to one of the nodes that are writing the image. Every
// node tells a few neighbours what it has received, and fetches from them what it
// lacks. Nothing is laid out in advance, so a node that is late, slow or dead holds
// up no other. A node that gets nothing from its neighbours gets it from the server.
package swarm

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/bulk"
	"github.com/deployer-hpc/deployer/internal/imaging"
)

// Hello is a node's request to the server for more neighbours.
type Hello struct {
	Port uint16 `json:"port"` // on which it serves them
	Near int    `json:"near"` // how many it has that work, on its own switch
	Far  int    `json:"far"`  // and on others
}

// Neighbour is a node to exchange chunks with.
type Neighbour struct {
	Addr netip.AddrPort `json:"addr"`
	Far  bool           `json:"far,omitempty"` // on another switch
}

// Want is a node's request to the server for some of the chunks that it lacks.
// Chunks go by their positions in the manifest, so no other image can be asked for.
type Want struct {
	Chunks []byte `json:"chunks"` // a bitmap
	Limit  int64  `json:"limit"`  // in stored bytes, though one chunk is always allowed
	// Starved asks also for chunks that other nodes were sent.
	Starved bool `json:"starved,omitempty"`
	// Alone says that the node has no neighbour that works, and so nobody to take turns with.
	Alone bool `json:"alone,omitempty"`
}

var order = binary.LittleEndian

func toBitmap(set *bitset.BitSet) []byte {
	bitmap := make([]byte, 0, 8*len(set.Words()))
	for _, word := range set.Words() {
		bitmap = order.AppendUint64(bitmap, word)
	}
	return bitmap
}

func fromBitmap(bitmap []byte) *bitset.BitSet {
	words := make([]uint64, len(bitmap)/8)
	for i := range words {
		words[i] = order.Uint64(bitmap[8*i:])
	}
	return bitset.From(words)
}

// batch is the chunks of one transfer.
type batch struct {
	numbers      []uint
	size, stored int64
}

// add takes a chunk, unless that would make the batch more than limit stored bytes, or more than is written at once.
func (b *batch) add(number uint, c images.Chunk, limit int64) bool {
	if len(b.numbers) > 0 && (b.stored+c.Stored.Size > limit || b.size+c.Size() > imaging.BatchSize) {
		return false
	}
	b.numbers, b.size, b.stored = append(b.numbers, number), b.size+c.Size(), b.stored+c.Stored.Size
	return true
}

// chunksHeader lists the chunks whose stored forms follow each other in a response.
const chunksHeader = "Chunks"

// sendBatch answers with chunks. It stops if the receiver has gone, and fails only if read does.
func sendBatch(w http.ResponseWriter, r *http.Request, b batch, read func(number uint) ([]byte, error)) error {
	slices.Sort(b.numbers) // so that neighbours on the disk are written together
	list, _ := json.Marshal(b.numbers)
	w.Header().Set(chunksHeader, string(list))
	w.Header().Set("Content-Type", "application/zstd")
	w.Header().Set("Content-Length", fmt.Sprint(b.stored))
	for _, number := range b.numbers {
		stored, err := read(number)
		if err != nil {
			return err
		}
		if bulk.Write(w, r, stored) != nil {
			break
		}
	}
	return nil
}

var errList = fmt.Errorf("the list of chunks is %w", images.ErrDamaged)

// parseBatch reads a list of chunks from the other side, which is not trusted.
func parseBatch(list string, chunks []images.Chunk) (b batch, _ error) {
	var numbers []uint
	if err := json.Unmarshal([]byte(list), &numbers); err != nil {
		return b, errList
	}
	for _, number := range numbers {
		if number >= uint(len(chunks)) || !b.add(number, chunks[number], maxStored) {
			return b, errList
		}
	}
	return b, nil
}

// maxStored bounds a batch as it is sent. Data that does not compress grows a little.
const maxStored = imaging.BatchSize + imaging.BatchSize/64

// readBatch receives what sendBatch sent into buf, and checks it.
func readBatch(body io.Reader, b batch, chunks []images.Chunk, buf []byte) ([]images.Verified, error) {
	all := make([]images.Verified, len(b.numbers))
	for i, number := range b.numbers {
		c := chunks[number]
		if c.Stored.Size > int64(len(buf)) {
			return nil, errList
		}
		stored := buf[:c.Stored.Size]
		buf = buf[c.Stored.Size:]
		_, err := io.ReadFull(body, stored)
		if err == nil {
			all[i], err = c.Verify(stored)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
