package packages

import (
	"bytes"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	_ "modernc.org/sqlite" // the driver
)

// readRPM reads the database of RPM 4.16 and later, and so of Enterprise Linux 9.
func readRPM(r io.Reader, list List) error {
	f, err := os.CreateTemp("", "rpmdb")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = io.Copy(f, r)
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	db, err := sql.Open("sqlite", "file:"+f.Name()+"?immutable=1")
	if err != nil {
		return err
	}
	defer db.Close()
	rows, err := db.Query("SELECT blob FROM Packages LIMIT 1000000")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var h header
		if err := rows.Scan((*[]byte)(&h)); err != nil {
			return err
		}
		// The tags of rpmtag.h.
		const name, version, release, epoch, arch = 1000, 1001, 1002, 1003, 1022
		full := h.text(version) + "-" + h.text(release)
		if e := h.value(epoch); len(e) >= 4 {
			full = fmt.Sprintf("%d:%s", binary.BigEndian.Uint32(e), full)
		}
		if h.text(arch) != "" { // an imported signing key has none
			list.add(h.text(name), h.text(arch), full)
		}
	}
	return rows.Err()
}

// header is a count of entries, the size of the data, the entries of tag, type, offset and count, and the data.
type header []byte

// value returns the data from a tag's on.
func (h header) value(tag uint32) []byte {
	const start, entrySize = 8, 16
	if len(h) < start {
		return nil
	}
	end := min(start+entrySize*int64(binary.BigEndian.Uint32(h)), int64(len(h)))
	for entry := range slices.Chunk(h[start:end], entrySize) {
		if len(entry) == entrySize && binary.BigEndian.Uint32(entry) == tag {
			return h[min(end+int64(binary.BigEndian.Uint32(entry[8:])), int64(len(h))):]
		}
	}
	return nil
}

func (h header) text(tag uint32) string {
	text, _, _ := bytes.Cut(h.value(tag), []byte{0})
	return string(text)
}
