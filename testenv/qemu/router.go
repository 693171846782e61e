package qemu

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/vishvananda/netlink"
)

// OtherDHCP is what a dnsmasq on another machine does for the nodes.
type OtherDHCP string

// Its roles.
const (
	Leases OtherDHCP = "leases" // gives out addresses, and deployer says only what to boot
	Relay  OtherDHCP = "relay"  // routes between the server and a subnet of the nodes' own
)

const (
	farBridge  = "lab1"
	farSubnet  = "198.51.100.0/24"
	farGateway = "198.51.100.1"
	routerAddr = "192.0.2.2"
)

const routerScript = `read go; ip addr add ` + routerAddr + `/24 dev near; ip link set near up
	ip addr add ` + farGateway + `/24 dev far; ip link set far up; echo 1 >/proc/sys/net/ipv4/ip_forward
	exec dnsmasq --no-daemon --conf-file=/dev/null --port=0 --leasefile-ro --no-ping "$0"`

// startRouter runs dnsmasq in a network namespace of its own, which has a cable to each bridge.
func startRouter(role OtherDHCP) error {
	option := "--dhcp-range=192.0.2.100,192.0.2.199"
	if role == Relay {
		option = fmt.Sprintf("--dhcp-relay=%s,%s", farGateway, ServerAddr.Addr())
	}
	cmd := exec.Command("sh", "-ec", routerScript, option)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	cabled, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	watch(cmd)
	for inner, name := range map[string]string{"near": bridgeName, "far": farBridge} {
		bridge, err := netlink.LinkByName(name)
		if err != nil {
			return err
		}
		cable := netlink.NewVeth(netlink.NewLinkAttrs())
		cable.Name, cable.Flags, cable.MasterIndex, cable.PeerName, cable.PeerNamespace = "router-"+inner, net.FlagUp, bridge.Attrs().Index, inner, netlink.NsPid(cmd.Process.Pid)
		if err := netlink.LinkAdd(cable); err != nil {
			return err
		}
	}
	if _, err := fmt.Fprintln(cabled); err != nil {
		return err
	}
	_, far, _ := net.ParseCIDR(farSubnet)
	return netlink.RouteAdd(&netlink.Route{Dst: far, Gw: net.ParseIP(routerAddr)})
}
