package agent

import (
	"fmt"
	"os"
	"testing"
	"testing/fstest"

	"github.com/deployer-hpc/deployer/internal/agentapi"
)

func TestDescribeDevices(t *testing.T) {
	sys := fstest.MapFS{"class/net/lo/address": {}, "class/net/eth0/device/x": {}, "class/net/eth0/address": {Data: []byte("52:54:00:00:00:01\n")}}
	for i, device := range [][3]string{
		{"0x030200", "0x10de", "0x20b0"}, {"0x120000", "0x1002", "0x74a1"}, {"0x030000", "0x1a03", "0x2000"},
		{"0x030000", "0x8086", "0x3e92"}, {"0x020700", "0x15b3", "0x101b"}, {"0x020000", "0x8086", "0x1572"},
	} {
		for j, name := range []string{"class", "vendor", "device"} {
			sys[fmt.Sprint("bus/pci/devices/", i, "/", name)] = &fstest.MapFile{Data: []byte(device[j] + "\n")}
		}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, sys); err != nil {
		t.Fatal(err)
	}
	var hw agentapi.Hardware
	describeDevices(dir, &hw)
	if got := fmt.Sprint(hw.GPUs, hw.InfiniBand, hw.MACs); got != "[nvidia-20b0 amd-74a1] 1 [52:54:00:00:00:01]" {
		t.Error(got)
	}
}
