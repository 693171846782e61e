// Package pxetest boots a simulated machine from a pxe.Server, over a real network interface.
package pxetest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/insomniacslk/dhcp/iana"
	"github.com/vishvananda/netlink"
)

// ErrNoBootFile means that the lease named nothing to boot, so firmware would go on to the disk.
var ErrNoBootFile = errors.New("the DHCP lease has no boot file")

// Boot does what iPXE does under BIOS: it gets a lease for mac, sets the address
// on iface, and fetches the script, the kernel and the initrd. It returns the
// kernel's command line.
//
// Every socket is opened on the calling goroutine, which may thus be locked to
// a thread in another network namespace.
func Boot(ctx context.Context, iface string, mac net.HardwareAddr) (cmdline []string, err error) {
	link, err := netlink.LinkByName(iface)
	if err == nil {
		err = netlink.LinkSetUp(link)
	}
	if err != nil {
		return nil, fmt.Errorf("interface %s: %w", iface, err)
	}
	ack, err := lease(ctx, iface, mac)
	if err != nil {
		return nil, fmt.Errorf("DHCP on %s: %w", iface, err)
	}
	addr := &netlink.Addr{IPNet: &net.IPNet{IP: ack.YourIPAddr, Mask: ack.SubnetMask()}}
	if err := netlink.AddrReplace(link, addr); err != nil {
		return nil, fmt.Errorf("setting %s on %s: %w", addr, iface, err)
	}
	if ack.BootFileName == "" {
		return nil, ErrNoBootFile
	}
	return Load(ctx, addr.IP, ack.BootFileName)
}

// AsIPXE makes a DHCP request that of an iPXE with HTTP and bzImage.
var AsIPXE = []dhcpv4.Modifier{dhcpv4.WithUserClass("iPXE", false), dhcpv4.WithGeneric(dhcpv4.GenericOptionCode(175), []byte{19, 1, 1, 24, 1, 1})}

// Load is the part of Boot that follows the lease.
func Load(ctx context.Context, from net.IP, scriptURL string) (cmdline []string, _ error) {
	var script strings.Builder
	if err := fetch(ctx, from, scriptURL, &script); err != nil {
		return nil, err
	}
	kernel, initrd := arguments(script.String(), "kernel"), arguments(script.String(), "initrd")
	if len(kernel) == 0 || len(initrd) == 0 {
		return nil, fmt.Errorf("%s does not load a kernel and an initrd", scriptURL)
	}
	for _, url := range []string{kernel[0], initrd[0]} {
		if err := fetch(ctx, from, url, io.Discard); err != nil {
			return nil, err
		}
	}
	return kernel[1:], nil
}

func lease(ctx context.Context, iface string, mac net.HardwareAddr) (*dhcpv4.DHCPv4, error) {
	// The timeout doubles with each try: 32 s in all, and little lost on a link that has just come up.
	client, err := nclient4.New(iface, nclient4.WithHWAddr(mac), nclient4.WithTimeout(250*time.Millisecond), nclient4.WithRetry(7))
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Close() }()
	l, err := client.Request(ctx, append(AsIPXE,
		dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00000:UNDI:002001")),
		dhcpv4.WithOption(dhcpv4.OptClientArch(iana.INTEL_X86PC)))...)
	if err != nil {
		return nil, err
	}
	return l.ACK, nil
}

// arguments returns the URL that follows command in script, and the words after it.
func arguments(script, command string) []string {
	for line := range strings.Lines(script) {
		line, _, _ = strings.Cut(line, " || ")
		if url := strings.Index(line, "http://"); url >= 0 && strings.HasPrefix(line, command+" ") {
			return strings.Fields(line[url:])
		}
	}
	return nil
}

// fetch does without http.Client, which dials on another goroutine.
func fetch(ctx context.Context, from net.IP, url string, to io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from}}
	conn, err := dialer.DialContext(ctx, "tcp4", req.URL.Host)
	if err != nil {
		return fmt.Errorf("fetching %s: %w", url, err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := exchange(conn, req, to); err != nil {
		return fmt.Errorf("fetching %s: %w", url, errors.Join(ctx.Err(), err))
	}
	return nil
}

func exchange(conn net.Conn, req *http.Request, to io.Writer) error {
	if err := req.Write(conn); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	_, err = io.Copy(to, resp.Body)
	return err
}
