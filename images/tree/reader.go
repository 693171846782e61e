package tree

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"strings"
)

// maxTrailer bounds the zeros with which tar programs fill their last record.
const maxTrailer = 1 << 20

var errTruncated = fmt.Errorf("the tar is truncated: %w", io.ErrUnexpectedEOF)

// Reader reads a tree from an untrusted tar. It takes any tar format, but the
// entries must already be a tree, sorted and whole. See Canonicalize for others.
type Reader struct {
	src       io.Reader
	tar       *tar.Reader
	hash      hash.Hash
	canonical *Writer // checks the entries and feeds hash
	err       error
}

// NewReader returns a Reader on r, which must end where the tar does.
func NewReader(r io.Reader) *Reader {
	h := sha256.New()
	return &Reader{src: r, tar: tar.NewReader(unending{r}), hash: h, canonical: NewWriter(h)}
}

// Next skips to the next entry. It returns io.EOF only at the end of a whole tree.
func (r *Reader) Next() (Entry, error) {
	if r.err != nil {
		return Entry{}, r.err
	}
	var e Entry
	e, r.err = r.next()
	return e, r.err
}

func (r *Reader) next() (Entry, error) {
	if _, err := io.Copy(io.Discard, r); err != nil {
		return Entry{}, err
	}
	h, err := r.tar.Next()
	if errors.Is(err, io.EOF) {
		return Entry{}, r.finish()
	}
	if err != nil {
		return Entry{}, fmt.Errorf("reading a tar header: %w", err)
	}
	e, err := entryOf(h)
	if err != nil {
		return Entry{}, entryError(h.Name, err)
	}
	for record, name := range textACLRecords {
		if h.PAXRecords[record] != "" && !e.hasXattr(name) {
			return Entry{}, entryError(h.Name, errors.New("its ACL is text, which only an import can resolve"))
		}
	}
	if e.Type == Dir {
		e.Path = strings.TrimSuffix(e.Path, "/")
	}
	e.Path = strings.TrimPrefix(e.Path, "./")
	if e.Type == HardLink {
		e.Link = strings.TrimPrefix(e.Link, "./")
	}
	return r.canonical.writeEntry(e)
}

// finish reads the input to its end, so that a failed transfer, a bad checksum
// or a second archive does not go unnoticed.
func (r *Reader) finish() error {
	if err := r.canonical.Close(); err != nil {
		return err
	}
	rest, err := io.ReadAll(io.LimitReader(r.src, maxTrailer+1))
	if errors.Is(err, io.EOF) { // a failed transfer, which callers would take for the end
		return errTruncated
	}
	if err != nil {
		return fmt.Errorf("reading the end of the tar: %w", err)
	}
	if len(rest) > maxTrailer || len(bytes.Trim(rest, "\x00")) > 0 {
		return errors.New("there is data after the end of the tar")
	}
	return io.EOF
}

// Read reads the current File's content.
func (r *Reader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.tar.Read(p)
	if _, hashErr := r.canonical.Write(p[:n]); hashErr != nil {
		err = hashErr
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = entryError(r.canonical.checker.last, err)
		return n, r.err
	}
	return n, err
}

// Digest returns the tree's identity, "sha256:" and the hash of its canonical
// encoding. It is empty until Next has returned io.EOF.
func (r *Reader) Digest() string {
	if !errors.Is(r.err, io.EOF) {
		return ""
	}
	return fmt.Sprintf("sha256:%x", r.hash.Sum(nil))
}

// unending makes the end of the input an error. archive/tar reads nothing past
// the end mark, but on its own accepts a tar that was cut between two entries.
type unending struct{ io.Reader }

func (u unending) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	switch {
	case !errors.Is(err, io.EOF):
		return n, err
	case n > 0:
		return n, nil
	}
	return 0, errTruncated
}

// entryOf converts a header, leaving its names as they are spelled.
func entryOf(h *tar.Header) (Entry, error) {
	for _, n := range []int64{int64(h.Uid), int64(h.Gid), h.Devmajor, h.Devminor} {
		if n < 0 || n > math.MaxUint32 {
			return Entry{}, fmt.Errorf("the owner, group or device number %d does not fit in 32 bits", n)
		}
	}
	e := Entry{
		Path: strings.Clone(h.Name), Type: Type(h.Typeflag), Mode: uint32(h.Mode & 0o7777),
		UID: uint32(h.Uid), GID: uint32(h.Gid), ModTime: h.ModTime, Size: h.Size,
		Link: strings.Clone(h.Linkname), Major: uint32(h.Devmajor), Minor: uint32(h.Devminor),
	}
	if h.Typeflag == tar.TypeGNUSparse || h.Typeflag == tar.TypeCont {
		e.Type = File
	}
	var err error
	e.Xattrs, err = paxXattrs(h.PAXRecords)
	return e, err
}
