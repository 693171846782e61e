// Package imaging is the data path on a node: it partitions a disk, writes an
// image's verified chunks to it, and makes it boot.
package imaging

import (
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Disk is an open whole disk.
type Disk struct {
	name   string
	file   *os.File // through the page cache, for small and unaligned access
	direct *os.File // around it, so that memory stays bounded and progress is real
	size   int64
	sector int64
}

// Open opens the disk that the kernel calls name, such as "sda".
func Open(name string) (_ *Disk, err error) {
	d := &Disk{name: name}
	if d.file, err = os.OpenFile("/dev/"+name, os.O_RDWR, 0); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = d.Close()
		}
	}()
	if d.direct, err = os.OpenFile(d.file.Name(), os.O_RDWR|unix.O_DIRECT, 0); err != nil {
		return nil, err
	}
	if d.size, err = d.file.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	sector, err := unix.IoctlGetInt(int(d.file.Fd()), unix.BLKSSZGET)
	if err != nil {
		return nil, fmt.Errorf("%s: sector size: %w", name, err)
	}
	d.sector = int64(sector)
	return d, nil
}

// Close closes the disk.
func (d *Disk) Close() error { return errors.Join(d.direct.Close(), d.file.Close()) }

// zero makes a range read as zeros. The kernel writes them if the disk has no command for it.
func (d *Disk) zero(offset, size int64) error {
	span := [2]uint64{uint64(offset), uint64(size)}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, d.file.Fd(), unix.BLKZEROOUT, uintptr(unsafe.Pointer(&span))); errno != 0 {
		return fmt.Errorf("%s: zero %d bytes at %d: %w", d.name, size, offset, errno)
	}
	return nil
}

// region is a byte range of a disk.
type region struct {
	start, size int64
}

// partition gives access to a region by offsets within it.
type partition struct {
	disk *Disk
	region
}

func (p partition) WriteAt(b []byte, offset int64) (int, error) {
	return p.disk.file.WriteAt(b, p.start+offset)
}
func (p partition) Zero(offset, size int64) error { return p.disk.zero(p.start+offset, size) }
func (p partition) Sync() error                   { return p.disk.file.Sync() }

// alignedBuffer returns memory that O_DIRECT accepts.
func alignedBuffer(size int) []byte {
	const align = 4096
	buf := make([]byte, size+align)
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) % align)
	return buf[skip : skip+size]
}
