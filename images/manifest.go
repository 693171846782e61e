// Package images stores system trees as the content-addressed chunks of an
// ext4 file system, with an index of the files. The stages before that are
// the subpackages build (sources), tree (the canonical tar) and ext4.
package images

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/deployer-hpc/deployer/images/ext4"
	"github.com/deployer-hpc/deployer/images/tree"
)

// MaxChunkSize bounds a chunk's uncompressed bytes.
const MaxChunkSize = 1 << 20

// Manifest is all that a node needs, besides the chunks, to write an image.
type Manifest struct {
	// Digest is that of the canonical tar, as "sha256:…".
	Digest string      `json:"digest"`
	System tree.System `json:"system"`
	Layout ext4.Layout `json:"layout"`
	Chunks []Chunk     `json:"chunks"` // in ascending block order
}

// Chunk is a unit of transfer: its bytes, in order, fill its extents.
type Chunk struct {
	ID      Sum           `json:"id"` // SHA-256 of the uncompressed bytes
	Stored  Stored        `json:"stored"`
	Extents []ext4.Extent `json:"extents"`
}

// Stored describes a chunk's compressed form, which was unpacked and compared when it was made.
type Stored struct {
	Size int64 `json:"size"`
	Sum  Sum   `json:"blake3"`
}

// Size is the chunk's uncompressed size.
func (c Chunk) Size() (n int64) {
	for _, e := range c.Extents {
		n += e.Size()
	}
	return n
}

// Size is how many bytes a node writes, and how many it fetches for that.
func (m *Manifest) Size() (written, stored int64) {
	for _, c := range m.Chunks {
		written += c.Size()
		stored += c.Stored.Size
	}
	return written, stored
}

// Sum is a 256-bit hash.
type Sum [sha256.Size]byte

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// MarshalText writes s in hexadecimal.
func (s Sum) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

// UnmarshalText reads hexadecimal.
func (s *Sum) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(s)) {
		return fmt.Errorf("%.80q is not a SHA-256 sum", text)
	}
	_, err := hex.Decode(s[:], text)
	return err
}
