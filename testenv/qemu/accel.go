package qemu

import (
	"bytes"
	"context"
	"log/slog"
	"os/exec"
	"time"
)

const kvmTrialTimeout = 3 * time.Second

// accelerator returns QEMU's arguments for the CPU. Under some nested
// hypervisors /dev/kvm opens and guests hang, so KVM has to boot kernel first:
// as far as its panic for want of a root file system.
func accelerator(kernel string) []string {
	kvm := []string{"-accel", "kvm", "-cpu", "host"}
	ctx, cancel := context.WithTimeout(context.Background(), kvmTrialTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, qemuProgram, append(kvm,
		"-nodefaults", "-no-user-config", "-display", "none", "-machine", "q35", "-m", "256", "-no-reboot",
		"-serial", "stdio", "-kernel", kernel, "-append", "console=ttyS0 quiet panic=-1")...).Output()
	if err == nil && bytes.Contains(out, []byte("Unable to mount root fs")) {
		slog.Info("using KVM")
		return kvm
	}
	slog.Info("using software emulation, since a trial boot under KVM failed", "err", err)
	// This is x86-64-v2, the least that Enterprise Linux 9 runs on. It is an AMD, because on
	// an old Intel Linux switches page tables at each system call, which empties QEMU's TLB.
	return []string{"-accel", "tcg", "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"}
}
