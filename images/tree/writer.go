package tree

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

const blockSize = 512

var zeros [2 * blockSize]byte

// Writer writes a canonical tar, and refuses whatever Reader would refuse.
//
// The encoding is POSIX pax, with a record only for what ustar cannot hold. It
// is spelled out here because digests must outlast changes to archive/tar.
type Writer struct {
	w       io.Writer
	checker checker
	left    int64 // content that the current entry still needs
	padding int64
	buf     []byte
}

// NewWriter returns a Writer on w. It does not buffer.
func NewWriter(w io.Writer) *Writer {
	return &Writer{w: w}
}

// WriteEntry starts the next entry, in the order of Compare. A File's Size bytes
// must follow. A HardLink takes its mode, owner and time from its target.
func (w *Writer) WriteEntry(e Entry) error {
	_, err := w.writeEntry(e)
	return err
}

// writeEntry also returns e as it was written.
func (w *Writer) writeEntry(e Entry) (Entry, error) {
	if err := w.checkComplete(); err != nil {
		return Entry{}, err
	}
	e, err := w.checker.admit(e)
	if err != nil {
		return Entry{}, err
	}
	w.buf = appendEntry(append(w.buf[:0], zeros[:w.padding]...), e)
	w.left, w.padding = e.Size, padding(e.Size)
	_, err = w.w.Write(w.buf)
	return e, err
}

// Write adds content to the current File.
func (w *Writer) Write(p []byte) (int, error) {
	if int64(len(p)) > w.left {
		return 0, entryError(w.checker.last, errors.New("its content is longer than its size"))
	}
	n, err := w.w.Write(p)
	w.left -= int64(n)
	return n, err
}

// Close ends the tar. It leaves the underlying writer open.
func (w *Writer) Close() error {
	if w.checker.last == "" {
		return errors.New(`the tree is empty: it needs at least the directory "."`)
	}
	if err := w.checkComplete(); err != nil {
		return err
	}
	_, err := w.w.Write(make([]byte, w.padding+2*blockSize))
	return err
}

func (w *Writer) checkComplete() error {
	if w.left > 0 {
		return entryError(w.checker.last, fmt.Errorf("its content is %d bytes short", w.left))
	}
	return nil
}

func padding(size int64) int64 { return -size & (blockSize - 1) }

// header is a ustar block, with the pax records for what overflows it.
type header struct {
	block   [blockSize]byte
	records []byte
}

func appendEntry(b []byte, e Entry) []byte {
	name := e.Path
	if e.Type == Dir {
		name += "/"
	}
	var h header
	h.text(h.block[0:100], "path", name)
	h.text(h.block[157:257], "linkpath", e.Link)
	h.number(h.block[108:116], "uid", int64(e.UID))
	h.number(h.block[116:124], "gid", int64(e.GID))
	h.number(h.block[124:136], "size", e.Size)
	if !octal(h.block[136:148], e.ModTime.Unix()) || e.ModTime.Nanosecond() != 0 {
		h.record("mtime", paxTime(e.ModTime))
	}
	octal(h.block[100:108], int64(e.Mode))
	octal(h.block[329:337], int64(e.Major))
	octal(h.block[337:345], int64(e.Minor))
	for _, x := range e.Xattrs {
		h.record(schilyXattr+escapeXattr.Replace(x.Name), x.Value)
	}

	if size := int64(len(h.records)); size > 0 {
		var pax header
		copy(pax.block[:], "PaxHeader")
		octal(pax.block[124:136], size)
		b = append(b, pax.seal('x')...)
		b = append(b, h.records...)
		b = append(b, zeros[:padding(size)]...)
	}
	return append(b, h.seal(byte(e.Type))...)
}

func (h *header) text(field []byte, key, value string) {
	if copy(field, value) < len(value) {
		h.record(key, value)
	}
}

func (h *header) number(field []byte, key string, value int64) {
	if !octal(field, value) {
		h.record(key, strconv.FormatInt(value, 10))
	}
}

// record adds "LENGTH key=value\n", where LENGTH counts its own digits.
func (h *header) record(key, value string) {
	rest := len(key) + len(value) + len(" =\n")
	length := rest + len(strconv.Itoa(rest))
	length = rest + len(strconv.Itoa(length))
	h.records = fmt.Appendf(h.records, "%d %s=%s\n", length, key, value)
}

func (h *header) seal(typeFlag byte) []byte {
	h.block[156] = typeFlag
	copy(h.block[257:], "ustar\x0000")
	copy(h.block[148:156], "        ")
	var sum int64
	for _, c := range h.block {
		sum += int64(c)
	}
	octal(h.block[148:155], sum)
	return h.block[:]
}

// octal fills field with value and a NUL, or with zero if value does not fit.
func octal(field []byte, value int64) (fits bool) {
	digits := len(field) - 1
	if fits = value >= 0 && value < 1<<(3*digits); !fits {
		value = 0
	}
	field[digits] = 0
	for i := digits - 1; i >= 0; i-- {
		field[i] = '0' + byte(value&7)
		value >>= 3
	}
	return fits
}

func paxTime(t time.Time) string {
	sec, nsec := t.Unix(), t.Nanosecond()
	switch {
	case nsec == 0:
		return strconv.FormatInt(sec, 10)
	case sec < 0:
		return fmt.Sprintf("-%d.%09d", -sec-1, 1e9-nsec)
	}
	return fmt.Sprintf("%d.%09d", sec, nsec)
}
