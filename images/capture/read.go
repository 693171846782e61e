package capture

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/images"
)

const readAttempts = 3

var errRestless = fmt.Errorf("it keeps changing, and so do %d other files; stop what writes them, or exclude them", maxNamed)

// read gives c its sum, and sends its content unless the server has that.
func (s *scanner) read(c *Change, st *unix.Stat_t) error {
	for attempt := 1; ; attempt++ {
		steady, err := s.readOnce(c, st)
		switch {
		case err != nil || steady:
			return err
		case attempt == readAttempts && len(s.report.Torn) < maxNamed:
			s.report.Torn = append(s.report.Torn, images.Shown(c.Path))
			return nil
		case attempt == readAttempts:
			return errRestless
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// readOnce reads twice what it sends, since a write through a mapping need not change a file's times.
func (s *scanner) readOnce(c *Change, st *unix.Stat_t) (steady bool, _ error) {
	f, err := os.OpenFile(s.path(c.Path), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return false, err
	}
	defer f.Close()
	if err := unix.Fstat(int(f.Fd()), st); err != nil {
		return false, err
	}
	if c.Entry, err = s.describer.Describe(s.path(c.Path), c.Path, st); err != nil {
		return false, err
	}
	if c.Sum, c.Size, err = s.pass(f, c.Size, io.Discard); err != nil {
		return false, err
	}
	first, known := c.Sum, false
	if c.At, known = s.content[first]; !known && s.Compare && !slices.Contains(s.Wanted, "/"+c.Path) {
		c.At = notSent
	} else if !known {
		c.At = s.sent
		if c.Sum, c.Size, err = s.pass(f, c.Size, s); err != nil {
			return false, err
		}
		s.content[c.Sum] = c.At
	}
	var after unix.Stat_t
	err = unix.Fstat(int(f.Fd()), &after)
	return c.Sum == first && after.Ctim == st.Ctim && after.Size == c.Size, err
}

func (s *scanner) pass(f *os.File, size int64, w io.Writer) (sum [32]byte, n int64, err error) {
	hash := sha256.New()
	n, err = io.CopyBuffer(io.MultiWriter(hash, w), io.NewSectionReader(f, 0, size), s.buf)
	return [32]byte(hash.Sum(nil)), n, err
}

// Write adds to the data stream.
func (s *scanner) Write(p []byte) (int, error) {
	s.sent += int64(len(p))
	return len(p), s.out.send(message{Data: p})
}
