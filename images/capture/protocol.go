// Package capture finds how a running system differs from its image. Scan runs on
// the node, and sends only that. Receive runs on the server, and trusts none of it.
package capture

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/deployer-hpc/deployer/images"
)

// Request says what to capture. Nodes that an earlier release deployed must be able to read it.
type Request struct {
	Image []images.File
	// Rules name what is taken to be as the image has it.
	Rules []Rule
	// List is a file on the node that names more such files, one in each line.
	List Rule
	// Exclude has patterns of what is to be absent, whether the image has it or not.
	Exclude []string
	// Empty has patterns of new directories that count only if they hold something.
	Empty []string
	// Compare asks for no content, but that of the files in Wanted, and reads every file.
	Compare bool
	Wanted  []string
}

// Change is a file that is not as in the image.
type Change struct {
	images.File
	Removed bool
	At      int64 // where the data stream has its content, or notSent
}

// notSent stands for content that the image has under some name, or that was not asked for.
const notSent = -1

// Report is what a capture did not take as it was.
type Report struct {
	LeftOut []LeftOut `json:"left_out,omitempty"`
	Torn    []string  `json:"torn,omitempty" doc:"Files that changed each time they were read."`
}

// LeftOut is some paths or patterns that the node has, and why they were left out.
type LeftOut struct {
	Why   string   `json:"why"`
	Paths []string `json:"paths"`
}

// message has one of its fields. A Report ends the stream.
type message struct {
	Change *Change
	Data   []byte
	Report *Report
}

// Messages travel in frames: a length, then a zstd frame of a gob stream of its own, so that nothing piles up in a decoder.
const (
	frameTarget = 512 << 10
	maxFrame    = 4 << 20
)

type frameWriter struct {
	w      io.Writer
	zstd   *zstd.Encoder
	plain  bytes.Buffer
	gob    *gob.Encoder
	packed []byte
}

func newFrameWriter(w io.Writer) *frameWriter {
	z, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)) // valid options
	return &frameWriter{w: w, zstd: z}
}

func (f *frameWriter) send(m message) error {
	if f.gob == nil {
		f.gob = gob.NewEncoder(&f.plain)
	}
	if err := f.gob.Encode(m); err != nil || f.plain.Len() < frameTarget && m.Report == nil {
		return err
	}
	f.packed = f.zstd.EncodeAll(f.plain.Bytes(), append(f.packed[:0], 0, 0, 0, 0))
	binary.BigEndian.PutUint32(f.packed, uint32(len(f.packed)-4))
	f.plain.Reset()
	f.gob = nil
	_, err := f.w.Write(f.packed)
	return err
}

// readFrames returns the Report, once it has given take each message before it.
func readFrames(r io.Reader, take func(message) error) (Report, error) {
	z, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame))
	if err != nil {
		return Report{}, err
	}
	defer z.Close()
	packed, plain := make([]byte, maxFrame), []byte(nil)
	for {
		var size uint32
		if err := binary.Read(r, binary.BigEndian, &size); err != nil {
			return Report{}, err
		} else if size > maxFrame {
			return Report{}, fmt.Errorf("%w; do root's shell start-up files print something?", errGarbled)
		}
		if _, err := io.ReadFull(r, packed[:size]); err != nil {
			return Report{}, err
		}
		if plain, err = z.DecodeAll(packed[:size], plain[:0]); err != nil {
			return Report{}, fmt.Errorf("%w: %w", errGarbled, err)
		}
		frame := bytes.NewReader(plain)
		for dec := gob.NewDecoder(frame); frame.Len() > 0; {
			var m message
			if err := dec.Decode(&m); err != nil {
				return Report{}, fmt.Errorf("%w: %w", errGarbled, err)
			}
			if m.Report != nil {
				return *m.Report, nil
			}
			if err := take(m); err != nil {
				return Report{}, err
			}
		}
	}
}

var errGarbled = errors.New("the node's answer makes no sense")

// Encode returns the request as Scan reads it.
func (q Request) Encode() ([]byte, error) {
	var buf bytes.Buffer
	z, err := zstd.NewWriter(&buf, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return nil, err
	}
	err = errors.Join(gob.NewEncoder(z).Encode(q), z.Close())
	return buf.Bytes(), err
}

func readRequest(r io.Reader) (q Request, _ error) {
	z, err := zstd.NewReader(r)
	if err != nil {
		return q, err
	}
	defer z.Close()
	err = gob.NewDecoder(z).Decode(&q)
	return q, err
}
