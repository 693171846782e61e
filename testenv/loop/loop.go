// Package loop makes disks in memory for tests and benchmarks. It needs root.
package loop

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Dir is the file system in memory that holds the disks.
const Dir = "/dev/shm"

// Device is a loop device. It disappears when it is closed, or with the process.
type Device struct {
	Name    string   // as the kernel calls it
	Backing *os.File // its bytes
	file    *os.File
}

// New returns a blank disk with the given size and sector size, in bytes.
func New(size int64, sectorSize uint32) (*Device, error) { return NewIn(Dir, size, sectorSize) }

// NewIn is New with the file in another directory.
func NewIn(dir string, size int64, sector uint32) (*Device, error) {
	backing, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil, err
	}
	d := &Device{Backing: backing}
	if err = d.Backing.Truncate(size); err == nil {
		err = d.attach(sector)
	}
	for tries := 0; errors.Is(err, unix.EBUSY) && tries < 100; tries++ { // another process took the free device
		err = d.attach(sector)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make a loop device, which needs root: %w", err), d.Backing.Close())
	}
	return d, nil
}

func (d *Device) attach(sector uint32) error {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return err
	}
	defer control.Close()
	n, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return err
	}
	d.Name = fmt.Sprint("loop", n)
	if d.file, err = os.OpenFile(d.Path(), os.O_RDWR, 0); err != nil {
		return err
	}
	config := unix.LoopConfig{Fd: uint32(d.Backing.Fd()), Size: sector}
	config.Info.Flags = unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_PARTSCAN
	if err := unix.IoctlLoopConfigure(int(d.file.Fd()), &config); err != nil {
		return errors.Join(err, d.file.Close())
	}
	return nil
}

// Path is the device's file.
func (d *Device) Path() string { return "/dev/" + d.Name }

// Close frees the device and its memory.
func (d *Device) Close() error { return errors.Join(d.file.Close(), d.Backing.Close()) }
