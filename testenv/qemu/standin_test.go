package qemu_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/deployer-hpc/deployer/ipmi"
	"github.com/deployer-hpc/deployer/pxe"
	"github.com/deployer-hpc/deployer/testenv/qemu"
)

// TestMain lets the test binary stand in for deployer.
func TestMain(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) > 2 && args[0] == "lab":
		err = qemu.Helper(args[2:])
	case len(args) == 3 && args[0] == "serve":
		err = serve(filepath.Dir(args[2]))
	case len(args) == 4 && args[0] == "bmc":
		err = bmc(args[1], args[2], args[3])
	case len(args) == 3 && args[0] == "up":
		err = upAndWait(args[1], args[2])
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve boots every node from the kit beside the lab's directory.
func serve(dir string) error {
	kit := filepath.Join(dir, "..", "kit")
	if _, err := os.Stat(kit); err != nil {
		return errors.New("the stand-in has no kit")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server, err := pxe.Listen(pxe.Config{
		Interface: "lab0", Addr: netip.MustParseAddr("192.0.2.1"), Subnet: netip.MustParsePrefix("192.0.2.0/24"),
		Files: os.DirFS(kit), Booter: everyNode{}, Log: slog.Default(),
	})
	if err != nil {
		return err
	}
	socket := filepath.Join(dir, "deployer.sock")
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	l, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	return errors.Join(server.Serve(ctx), l.Close())
}

type everyNode struct{}

func (everyNode) Machine(mac net.HardwareAddr) (pxe.Machine, bool) {
	return pxe.Machine{
		Addr: netip.AddrFrom4([4]byte{192, 0, 2, 10 + mac[5]}),
		Boot: &pxe.Spec{Cmdline: []string{"console=ttyS0", "quiet"}},
	}, true
}

func (everyNode) Saw(e pxe.Event) {
	fmt.Printf("%s node-%d %s %s\n", time.Now().Format("15:04:05.000"), e.MAC[5], e.Stage, e.Firmware)
}

// bmc prints the power state of node-n after action, logging in as the site file says to.
func bmc(dir, n, action string) error {
	host, err := strconv.Atoi(n)
	if err != nil {
		return err
	}
	b := ipmi.New(ipmi.Config{
		Addr:     netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 1, byte(host)}), 623),
		Username: "admin",
		Password: func() (string, error) {
			line, err := os.ReadFile(filepath.Join(dir, "nodes", "node-"+n, "bmc-password"))
			return string(line[:max(0, len(line)-1)]), err
		},
	})
	ctx := context.Background()
	switch action {
	case "pxe":
		err = b.Boot(ctx, ipmi.PXE)
	case "off":
		err = b.Off(ctx)
	}
	if err != nil {
		return err
	}
	state, err := b.Power(ctx)
	fmt.Print(state)
	return err
}

// upAndWait starts a lab and waits to be killed.
func upAndWait(dir, mode string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	_, err = qemu.Up(context.Background(), qemu.Config{
		Dir: dir, Deployer: self, KitDir: filepath.Join(dir, "..", "kit"), Nodes: qemu.DefaultNodes(2), Detach: mode == "detach",
	})
	if err != nil {
		return err
	}
	fmt.Println("up")
	time.Sleep(patience)
	return nil
}

const patience = 3 * time.Minute

func (everyNode) Knock(net.HardwareAddr, pxe.Firmware, bool) {}
