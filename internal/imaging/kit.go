package imaging

import (
	"errors"
	"fmt"
	"io"

	"github.com/diskfs/go-diskfs/partition/gpt"
	"golang.org/x/sys/unix"
)

// KitLabel names the partition that holds a copy of the boot kit, from which
// the deployed system can start the agent without firmware and without a download.
const KitLabel = "deployer-kit"

const linuxReserved gpt.Type = "8DA63339-0007-60C0-C436-083AC8230908"

// Kit returns the content of the partition KitLabel.
func (d *Disk) Kit() io.Reader { return io.NewSectionReader(d.file, kitRegion.start, kitRegion.size) }

// fill writes a stream to the start of the partition.
func (p partition) fill(write func(io.Writer) error) error {
	buf, err := hugePages(1)
	if err != nil {
		return err
	}
	defer unix.Munmap(buf)
	w := &directWriter{partition: p, buf: buf}
	if err := write(w); err != nil {
		return fmt.Errorf("copy the boot kit: %w", err)
	}
	return w.flush()
}

// directWriter writes around the page cache, which takes whole, aligned buffers.
type directWriter struct {
	partition
	buf      []byte
	buffered int
	offset   int64
}

func (w *directWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(w.buf[w.buffered:], rest)
		if rest, w.buffered = rest[n:], w.buffered+n; w.buffered == len(w.buf) {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (w *directWriter) flush() error {
	if w.buffered == 0 {
		return nil
	}
	if w.offset+int64(len(w.buf)) > w.size {
		return errors.New("it is larger than its partition")
	}
	clear(w.buf[w.buffered:])
	_, err := w.disk.direct.WriteAt(w.buf, w.start+w.offset)
	w.offset, w.buffered = w.offset+int64(len(w.buf)), 0
	return err
}
