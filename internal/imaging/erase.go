package imaging

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The ways of erasing a disk.
const (
	MethodCrypto = "crypto erase"
	MethodBlock  = "block erase"
	MethodZeros  = "zeros"
	MethodQuick  = "quick"
)

// EraseProgress hears how a disk is being erased, and how many of its bytes are done.
type EraseProgress func(method string, done int64)

// QuickErase removes partitions and signatures and discards the rest, which guarantees nothing about the data.
func (d *Disk) QuickErase(progress EraseProgress) error {
	if err := d.Wipe(); err != nil {
		return err
	}
	for at := int64(0); at < d.size; at += discardStep {
		progress(MethodQuick, at)
		span := [2]uint64{uint64(at), uint64(min(discardStep, d.size-at))}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, d.file.Fd(), unix.BLKDISCARD, uintptr(unsafe.Pointer(&span))); errno != 0 {
			break // many disks have no discard
		}
	}
	progress(MethodQuick, d.size)
	return nil
}

const (
	discardStep = 1 << 30
	zeroStep    = 16 * mib // small enough to show progress on the slowest disk
)

// Erase destroys every byte: by the drive's own sanitize command if it has one, else with zeros.
func (d *Disk) Erase(ctx context.Context, progress EraseProgress) error {
	return d.erase(ctx, d.nvmeAdmin, progress)
}

func (d *Disk) erase(ctx context.Context, admin nvmeAdmin, progress EraseProgress) error {
	// Drives have been known to report an erase that they did not do.
	err := d.witnessed(func() error { return sanitize(ctx, admin, d.size, progress) })
	if err == nil {
		return d.Wipe() // a crypto erase leaves noise
	}
	return d.witnessed(func() error { return d.zeroAll(ctx, progress) })
}

// witnessed scatters marks over the disk, runs erase, and checks that they are gone.
func (d *Disk) witnessed(erase func() error) error {
	const marks, size = 8, 4096
	mark, read := alignedBuffer(size), alignedBuffer(size)
	_, _ = rand.Read(mark)
	at := func(i int64) int64 { return (d.size - size) / size * i / (marks - 1) * size }
	for i := range int64(marks) {
		if _, err := d.direct.WriteAt(mark, at(i)); err != nil {
			return err
		}
	}
	if err := errors.Join(d.file.Sync(), erase(), d.file.Sync()); err != nil {
		return err
	}
	for i := range int64(marks) {
		if _, err := d.direct.ReadAt(read, at(i)); err != nil {
			return err
		}
		if bytes.Equal(read, mark) {
			return fmt.Errorf("%s still holds data at byte %d after it was erased", d.name, at(i))
		}
	}
	return nil
}

func (d *Disk) zeroAll(ctx context.Context, progress EraseProgress) error {
	offload := true
	for at := int64(0); at < d.size; at += zeroStep {
		if err := ctx.Err(); err != nil {
			return err
		}
		progress(MethodZeros, at)
		size := min(zeroStep, d.size-at)
		// On a disk, punching a hole fails unless the drive guarantees zeros. A discard would not.
		offload = offload && unix.Fallocate(int(d.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, size) == nil
		if !offload {
			if err := d.zero(at, size); err != nil {
				return err
			}
		}
	}
	progress(MethodZeros, d.size)
	return nil
}
