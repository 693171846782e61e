package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/testenv/crowd"
	"github.com/deployer-hpc/deployer/testenv/netns"
)

type stormRun struct {
	sample
	Failed int64 `json:"failed"` // in all runs
}

type stormResult struct {
	Clients  int      `json:"clients"`
	Deployer stormRun `json:"deployer"`
	Dnsmasq  stormRun `json:"dnsmasq"`
	Speedup  float64  `json:"speedup"`
}

func benchStorm(ctx context.Context, o options) (r stormResult, _ error) {
	netns.Reexec()
	r.Clients = cmp.Or(o.nodes, 1000)
	var on sync.WaitGroup
	on.Add(r.Clients)
	err := withCrowd(ctx, crowd.Config{Nodes: r.Clients, SiteLines: "power_on_rate = 1000", Firmware: func(context.Context) bool {
		on.Done()
		return false
	}}, func(c *crowded) (err error) {
		if _, err := c.deploy(ctx); err != nil {
			return err
		}
		on.Wait()
		time.Sleep(2 * time.Second) // for the last logouts from BMCs
		if r.Deployer, err = c.storm(ctx, "deployer", o); err != nil {
			return err
		}
		c.stopServer()
		dnsmasq, err := c.startDnsmasq()
		if err != nil {
			return err
		}
		defer dnsmasq.Wait()
		defer dnsmasq.Process.Kill()
		if err := c.Nodes[0].ROM(ctx); err != nil {
			return fmt.Errorf("dnsmasq: %w", err)
		}
		if err := widenSockets(dnsmasq.Process.Pid); err != nil {
			return err
		}
		r.Dnsmasq, err = c.storm(ctx, "dnsmasq", o)
		return err
	})
	r.Speedup = speedup(r.Dnsmasq.Seconds, r.Deployer.Seconds)
	return r, err
}

func (c *crowded) storm(ctx context.Context, name string, o options) (r stormRun, err error) {
	var failed atomic.Int64
	r.sample, err = repeat(name, o.times(3), func() (sample, error) {
		defer time.Sleep(3 * time.Second) // for any transfer that was asked for twice to time out
		return measure(func() error {
			var wg sync.WaitGroup
			for _, n := range c.Nodes {
				wg.Go(func() {
					if err := n.ROM(ctx); err != nil && failed.Add(1) == 1 {
						fmt.Println(name+":", err)
					}
				})
			}
			wg.Wait()
			return nil
		})
	})
	r.Failed = failed.Load()
	return r, err
}

// startDnsmasq spares it pings, logs and a lease file.
func (c *crowded) startDnsmasq() (*exec.Cmd, error) {
	var hosts strings.Builder
	for _, n := range c.Nodes {
		fmt.Fprintf(&hosts, "%s,%s\n", n.MAC, n.Addr)
	}
	file := filepath.Join(c.Dir, "hosts")
	if err := os.WriteFile(file, []byte(hosts.String()), 0o600); err != nil {
		return nil, err
	}
	cmd := ahead(exec.Command("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=", "--user=root", "--log-facility=/dev/null", "--port=0",
		"--interface="+crowd.ServerInterface, "--dhcp-range=198.18.0.0,static,255.255.0.0", "--dhcp-hostsfile="+file, "--dhcp-boot=undionly.kpxe",
		"--dhcp-authoritative", "--no-ping", "--leasefile-ro", "--quiet-dhcp", "--dhcp-lease-max=100000",
		"--enable-tftp", "--tftp-root="+c.Dir, "--tftp-max=10000", "--quiet-tftp"))
	cmd.Stderr = os.Stderr
	return cmd, c.Server.Start(cmd)
}

// widenSockets gives a child's sockets the room that deployer asks for. dnsmasq has no setting for that, but a site could raise the kernel's default.
func widenSockets(pid int) error {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	widened := 0
	for fd := range 32 {
		if socket, err := unix.PidfdGetfd(process, fd, 0); err == nil {
			if unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20) == nil {
				widened++
			}
			_ = unix.Close(socket)
		}
	}
	if widened == 0 {
		return errors.New("cannot reach dnsmasq's sockets")
	}
	return nil
}
