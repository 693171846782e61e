package images

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/klauspost/compress/zstd"
	"lukechampine.com/blake3"

	"github.com/deployer-hpc/deployer/images/ext4"
)

// ErrDamaged marks bytes that are not the chunk they should be.
var ErrDamaged = errors.New("damaged")

// Neither constructor can fail with these options. The hash makes zstd's own checksum redundant.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression),
			zstd.WithEncoderCRC(false), zstd.WithWindowSize(MaxChunkSize))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0),
			zstd.WithDecoderMaxMemory(MaxChunkSize), zstd.WithDecodeAllCapLimit(true))
		return d
	})
)

// Verified is a chunk with its stored form, as only Verify makes them.
type Verified struct {
	Chunk
	stored []byte
}

// Verify checks the stored form of c. Hashing before unpacking is less than
// half the work, and keeps foreign bytes from the decompressor.
func (c Chunk) Verify(stored []byte) (Verified, error) {
	if blake3.Sum256(stored) != c.Stored.Sum {
		return Verified{}, c.damaged()
	}
	return Verified{c, stored}, nil
}

func (c Chunk) damaged() error { return fmt.Errorf("chunk %.12s is %w", c.ID, ErrDamaged) }

// Bytes returns the stored form.
func (v Verified) Bytes() []byte { return v.stored }

// Unpack puts the chunk's content in buf, which must have room for it.
func (v Verified) Unpack(buf []byte) ([]byte, error) {
	data, err := decoder().DecodeAll(v.stored, buf[:0])
	if err != nil || int64(len(data)) != v.Size() {
		return nil, v.damaged()
	}
	return data, nil
}

// unpacksTo tells whether stored is a compressed form of data.
func unpacksTo(stored, data []byte) bool {
	got, err := decoder().DecodeAll(stored, make([]byte, 0, len(data)))
	return err == nil && bytes.Equal(got, data)
}

// File data is cut where a block's content says so, which keeps the cuts in
// place when earlier files grow or shrink. The mean is 256 KiB.
const (
	minDataChunk = 16 * ext4.BlockSize
	cutOneIn     = 48
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// cutter gathers blocks into chunks. Metadata, which changes with every
// rebuild, never shares a chunk with file data, which mostly does not.
type cutter struct {
	emit     emitFunc
	data     []byte
	extents  []ext4.Extent
	metadata bool
}

func (c *cutter) Data(block uint32, content []byte) {
	c.add(block, content)
	if len(c.data) >= minDataChunk && crc32.Checksum(content, castagnoli)%cutOneIn == 0 {
		c.flush()
	}
}

func (c *cutter) Metadata(block uint32, content []byte) {
	if !c.metadata {
		c.flush()
		c.metadata = true
	}
	c.add(block, content)
}

func (c *cutter) add(block uint32, content []byte) {
	c.data = append(c.data, content...)
	c.extents = ext4.Append(c.extents, ext4.Extent{Start: block, Count: 1})
	if len(c.data) == MaxChunkSize {
		c.flush()
	}
}

// flush lends the gathered bytes to emit.
func (c *cutter) flush() {
	if len(c.data) > 0 {
		c.emit(c.data, c.extents)
		c.data, c.extents = c.data[:0], nil
	}
}
