package imaging

import (
	"errors"
	"fmt"
	"os"
	"time"
	"unicode"
	"unsafe"
	"uuid"

	"golang.org/x/sys/unix"
)

// MountOptions keeps the kernel from zeroing inode tables in the background,
// which would disturb measurements for the first minutes.
const MountOptions = "noinit_itable"

// Mounted calls use while the root partition is mounted.
func (d *Disk) Mounted(use func(dir string) error) error {
	if err := d.announceRoot(); err != nil {
		return fmt.Errorf("%s: root partition: %w", d.name, err)
	}
	dir, err := os.MkdirTemp("", "root")
	if err != nil {
		return err
	}
	defer os.Remove(dir)
	device := "/dev/" + partitionName(d.name, rootNumber)
	if err := unix.Mount(device, dir, "ext4", unix.MS_NOATIME|unix.MS_NODEV|unix.MS_NOEXEC, MountOptions); err != nil {
		return fmt.Errorf("mount %s: %w", device, err)
	}
	return errors.Join(use(dir), unmount(dir))
}

// RootID returns the UUID of the root file system.
func (d *Disk) RootID() (id uuid.UUID, err error) {
	const inSuperblock = 1024 + 0x68
	_, err = d.file.ReadAt(id[:], RootStart+inSuperblock)
	return id, err
}

// unmount waits for any child that is between fork and exec, and so holds files that were closed.
func unmount(dir string) error {
	err := unix.Unmount(dir, 0)
	for tries := 0; errors.Is(err, unix.EBUSY) && tries < 500; tries++ {
		time.Sleep(10 * time.Millisecond)
		err = unix.Unmount(dir, 0)
	}
	return err
}

// announceRoot has the kernel forget the old partitions and know the root one,
// also if it was built without a GPT parser.
func (d *Disk) announceRoot() error {
	regions := d.partitions()
	if len(regions) < rootNumber {
		return errors.New("the disk has none")
	}
	if err := unix.IoctlSetInt(int(d.file.Fd()), unix.BLKRRPART, 0); err != nil {
		return err
	}
	root := unix.BlkpgPartition{Pno: rootNumber, Start: regions[rootNumber-1].start, Length: regions[rootNumber-1].size}
	add := unix.BlkpgIoctlArg{Op: unix.BLKPG_ADD_PARTITION, Datalen: int32(unsafe.Sizeof(root)), Data: (*byte)(unsafe.Pointer(&root))}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, d.file.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(&add))); errno != 0 && errno != unix.EBUSY {
		return errno
	}
	return nil
}

// partitionName follows the kernel: sda3, but nvme0n1p3.
func partitionName(disk string, number int) string {
	if unicode.IsDigit(rune(disk[len(disk)-1])) {
		disk += "p"
	}
	return fmt.Sprint(disk, number)
}
