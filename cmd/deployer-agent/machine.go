package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/internal/kmod"
	"github.com/deployer-hpc/deployer/internal/lldp"
)

// machine is the node itself.
type machine struct {
	devices *kmod.Watcher
	heard   *atomic.Pointer[lldp.Neighbour]
}

func (m machine) Neighbour() lldp.Neighbour { return *cmp.Or(m.heard.Load(), &lldp.Neighbour{}) }

func (m machine) Disks(ctx context.Context) ([]string, error) {
	if err := m.devices.Settle(ctx); err != nil {
		return nil, err
	}
	// Only hardware has a device link.
	links, err := filepath.Glob("/sys/block/*/device")
	var names []string
	for _, link := range links {
		dir := filepath.Dir(link)
		is := func(attribute, value string) bool {
			data, _ := os.ReadFile(filepath.Join(dir, attribute))
			return strings.TrimSpace(string(data)) == value
		}
		const cdrom = "5"
		if !is("size", "0") && !is("ro", "1") && !is("hidden", "1") && !is("device/type", cdrom) {
			names = append(names, filepath.Base(dir))
		}
	}
	return names, err
}

// SetClock also sets the hardware clock, from which the deployed system will take its time.
func (machine) SetClock(now time.Time) error {
	if err := unix.Settimeofday(new(unix.NsecToTimeval(now.UnixNano()))); err != nil {
		return err
	}
	rtc, err := os.Open("/dev/rtc0")
	if err != nil {
		return err
	}
	defer rtc.Close()
	t := time.Now().UTC()
	return unix.IoctlSetRTCTime(int(rtc.Fd()), &unix.RTCTime{
		Year: int32(t.Year() - 1900), Mon: int32(t.Month() - 1), Mday: int32(t.Day()),
		Hour: int32(t.Hour()), Min: int32(t.Minute()), Sec: int32(t.Second()),
	})
}

func (machine) Load(kernel, initrd *os.File, cmdline []string) error {
	if err := unix.KexecFileLoad(int(kernel.Fd()), int(initrd.Fd()), strings.Join(cmdline, " "), 0); err != nil {
		return fmt.Errorf("kexec_file_load: %w", err)
	}
	return nil
}

func (machine) Start() error {
	unix.Sync()
	return unix.Reboot(unix.LINUX_REBOOT_CMD_KEXEC)
}
