package agent

import (
	"path/filepath"
	"strings"

	"github.com/deployer-hpc/deployer/internal/agentapi"
)

// gpuVendors leaves out Matrox and ASPEED, whose graphics are the BMC's.
var gpuVendors = map[string]string{"0x10de": "nvidia", "0x1002": "amd", "0x8086": "intel"}

// describeDevices goes by PCI classes, since the boot kit has no drivers for GPUs or InfiniBand.
func describeDevices(sys string, hw *agentapi.Hardware) {
	devices, _ := filepath.Glob(sys + "/bus/pci/devices/*")
	for _, dir := range devices {
		switch class, vendor := attribute(dir, "class"), gpuVendors[attribute(dir, "vendor")]; {
		case strings.HasPrefix(class, "0x0207"), strings.HasPrefix(class, "0x0c06"):
			hw.InfiniBand++
		case vendor == "intel" && strings.HasPrefix(class, "0x0300"): // in the processor
		case vendor != "" && (strings.HasPrefix(class, "0x03") || vendor != "intel" && strings.HasPrefix(class, "0x1200")):
			hw.GPUs = append(hw.GPUs, vendor+"-"+strings.TrimPrefix(attribute(dir, "device"), "0x"))
		}
	}
	ports, _ := filepath.Glob(sys + "/class/net/*/device") // which only hardware has
	for _, port := range ports {
		hw.MACs = append(hw.MACs, attribute(filepath.Dir(port), "address"))
	}
}
