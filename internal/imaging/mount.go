package imaging

import (
	"errors"
	"fmt"
	"os"
	"unicode"

	"golang.org/x/sys/unix"
)

// MountOptions keeps the kernel from zeroing inode tables in the background,
// which would disturb measurements for the first minutes.
const MountOptions = "noinit_itable"

// Mounted calls use while the root partition is mounted.
func (d *Disk) Mounted(use func(dir string) error) error {
	if err := unix.IoctlSetInt(int(d.file.Fd()), unix.BLKRRPART, 0); err != nil {
		return fmt.Errorf("%s: reread the partition table: %w", d.name, err)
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
	return errors.Join(use(dir), unix.Unmount(dir, 0))
}

// partitionName follows the kernel: sda3, but nvme0n1p3.
func partitionName(disk string, number int) string {
	if unicode.IsDigit(rune(disk[len(disk)-1])) {
		disk += "p"
	}
	return fmt.Sprint(disk, number)
}
