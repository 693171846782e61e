package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/deployer-hpc/deployer/testenv/sim"
)

// The parts of putting a tar.zst on $DISK, with every option that makes them quicker.
const (
	mountOptions = "noinit_itable,nobarrier,data=writeback"
	format       = `mkfs.ext4 -qF -E nodiscard,lazy_itable_init=1,lazy_journal_init=1 "$DISK"; mount -o noatime,` + mountOptions + ` "$DISK" "$DIR"`
	untar        = `zstd -dc | tar -xp --xattrs --xattrs-include='*' --numeric-owner -B -b 2048 -C "$DIR"`
	buffer       = `mbuffer -q -m 128M`
	listen       = `socat -u -b 262144 TCP4-LISTEN:9000,reuseaddr -`
	sendToNext   = `socat -u -b 262144 - TCP4:$NEXT:9000,retry=3000,interval=0.01`
)

// method is another tool's way of bringing $ARCHIVE to the nodes: a script for
// the server, and one for the nodes that prints the archive.
type method struct{ name, server, node string }

var (
	local = method{name: "mkfs and tar"}
	chain = method{"tee chain", sendToNext + ` <"$ARCHIVE"`,
		listen + ` | ` + buffer + ` | if [ "$NEXT" ]; then tee >(` + sendToNext + `); else cat; fi | ` + buffer}
	udpcast = method{"udpcast",
		`udp-sender --interface $SERVER --nokbd --full-duplex --min-receivers $NODES --max-bitrate $((RATE * 98 / 100)) --rexmit-hello-interval 100 --file "$ARCHIVE"`,
		`udp-receiver --interface eth0 --nokbd --rcvbuf 8m | ` + buffer}
	plainHTTP = method{"HTTP", `exec "$SELF" ` + serveWord + ` $SERVER:9000 "$ARCHIVE" $NODES`,
		`curl -sSf --noproxy '*' --retry 5 --retry-connrefused --retry-delay 1 http://$SERVER:9000 | ` + buffer}
)

const serveWord = "serve-file"

// serveHelper does not return if this process was started to serve a file: ADDRESS FILE TIMES.
func serveHelper() {
	if len(os.Args) != 5 || os.Args[1] != serveWord {
		return
	}
	served := make(chan struct{})
	server := &http.Server{Addr: os.Args[2], Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, os.Args[3])
		served <- struct{}{}
	})}
	go func() {
		for count := 0; fmt.Sprint(count) != os.Args[4]; count++ {
			<-served
		}
		_ = server.Shutdown(context.Background())
		os.Exit(0)
	}()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	select {}
}

// shell runs a script on the machine behind a port, or without one here.
func shell(ctx context.Context, port *sim.Port, script string, env ...string) error {
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), &out, &out
	var err error
	if port == nil {
		err = cmd.Start()
	} else {
		err = port.Start(cmd)
	}
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%.2000s", script, err, &out)
	}
	return nil
}

// wire times one TCP copy of the archive to a node, which throws it away.
func (r *rig) wire(p payload) (sample, error) {
	return r.metered(func() error {
		g, ctx := errgroup.WithContext(r.ctx)
		g.Go(func() error { return shell(ctx, r.Nodes[0].Port, listen+" >/dev/null") })
		g.Go(func() error {
			return shell(ctx, r.Port, chain.server, "ARCHIVE="+p.archive, "NEXT="+r.Nodes[0].Addr().String())
		})
		return g.Wait()
	})
}

// baseline times a method on all nodes, and then checks their disks.
func (r *rig) baseline(m method, p payload) (sample, error) {
	pid, err := os.Readlink("/proc/self") // the program's own path may be under the rig's /tmp
	if err != nil {
		return sample{}, err
	}
	dirs := make([]string, len(r.Nodes))
	if err := each(r.Nodes, 2, func(i int, n *sim.Node) (err error) {
		n.CutPower()
		dirs[i], err = os.MkdirTemp("", "")
		return errors.Join(err, r.blank(i, n))
	}); err != nil {
		return sample{}, err
	}
	if err := r.warm(len(r.Nodes)); err != nil {
		return sample{}, err
	}
	run := func(ctx context.Context, port *sim.Port, next int, script string, env ...string) error {
		if next < len(r.Nodes) {
			env = append(env, "NEXT="+r.Nodes[next].Addr().String())
		}
		return shell(ctx, port, script, append(env, "ARCHIVE="+p.archive, "SELF=/proc/"+pid+"/exe",
			"SERVER="+r.Addr().String(), fmt.Sprint("NODES=", len(r.Nodes)), fmt.Sprint("RATE=", r.rate))...)
	}
	s, err := r.metered(func() error {
		g, ctx := errgroup.WithContext(r.ctx)
		if m.server != "" {
			g.Go(func() error { return run(ctx, r.Port, 0, m.server) })
		}
		for i, n := range r.Nodes {
			g.Go(func() error {
				return run(ctx, n.Port, i+1, format+"; "+m.receive()+`; umount "$DIR"`, "DISK="+n.Disks()[0].Path(), "DIR="+dirs[i])
			})
		}
		return g.Wait()
	})
	if err != nil {
		return s, err
	}
	return s, each(r.Nodes, 2, func(i int, n *sim.Node) error {
		if err := unix.Mount(n.Disks()[0].Path(), dirs[i], "ext4", unix.MS_NOATIME, mountOptions); err != nil {
			return err
		}
		return errors.Join(r.compare(p, dirs[i]), unix.Unmount(dirs[i], 0))
	})
}

func (m method) receive() string {
	if m.node == "" {
		return `<"$ARCHIVE" ` + untar
	}
	return m.node + " | " + untar
}

// rivals is how the baselines did.
type rivals struct {
	Baselines map[string]sample `json:"baselines,omitempty"`
	Speedup   float64           `json:"speedup,omitempty"` // over the best of them
}

// race runs baselines, which ends deployer's use of the nodes. One that takes three times as long as the best is not repeated.
func (r *rig) race(o options, p payload, ours sample, methods ...method) (result rivals, _ error) {
	if o.alone {
		return result, nil
	}
	result.Baselines = map[string]sample{}
	var best float64
	for _, m := range methods {
		var s series
		for len(s) < o.times(3) && (len(s) == 0 || best == 0 || s[0].Seconds < 3*best) {
			if err := s.take(m.name, func() (sample, error) { return r.baseline(m, p) }); err != nil {
				return result, err
			}
		}
		if result.Baselines[m.name] = s.median(); best == 0 || s.median().Seconds < best {
			best = s.median().Seconds
		}
	}
	result.Speedup = speedup(best, ours.Seconds)
	return result, nil
}
