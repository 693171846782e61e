package deploy

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images/build/tail"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/system"
)

// check is a command that succeeds on a system in which a setting took.
type check struct {
	failure, command string
	slow             bool // it may come true a while after sshd is up
	advisory         bool
}

func (t *target) checks() (all []check) {
	s := t.Settings
	for i, l := range links(t.node, s) {
		if i > 0 || l.MTU != 1500 {
			all = append(all, check{slow: true,
				failure: fmt.Sprintf("no interface has %s and MTU %d on network %q; check the cable, and that the card takes this MTU", l.Addr.Addr(), l.MTU, l.Network),
				command: fmt.Sprintf(`ip -o link show dev "$(ip -o addr show to %s | cut -d' ' -f2)" | grep 'LOWER_UP.* mtu %d '`, l.Addr.Addr(), l.MTU)})
		}
	}
	if len(s.LoadModules) > 0 {
		all = append(all, check{failure: "a module of kernel.load_modules does not load", command: "modprobe -a " + strings.Join(s.LoadModules, " ")})
	}
	if s.Governor != "" {
		all = append(all,
			check{advisory: true, failure: "its firmware sets the processors' speed, so kernel.governor has no effect", command: "ls " + system.GovernorFiles + " 2>&1"},
			check{failure: "its processors have no governor " + s.Governor, command: "! grep -shvx " + s.Governor + " " + system.GovernorFiles + " >&2"})
	}
	for _, m := range environments.WithMounts(t.m.Site().Mounts, s.Mounts) {
		all = append(all, check{
			advisory: !slices.Contains(s.Mounts, m), // an image need not have clients for all that a site has
			failure:  fmt.Sprintf("cannot mount %s on %s; check the source, and that the image has the client for %s", m.Source, m.Path, m.Type),
			// systemd may be mounting it at this moment.
			command: fmt.Sprintf("mountpoint -q %s || timeout 50 mount %[1]s || mountpoint -q %[1]s", shellescape.Quote(m.Path))})
	}
	if s.MPIPrefix != "" {
		all = append(all, check{failure: "mpi.prefix has no mpirun", command: "ls " + path.Join(s.MPIPrefix, "bin/mpirun")})
	}
	if s.MPITransport == "ib" {
		all = append(all, check{slow: true, failure: `mpi.transport is "ib", but no InfiniBand port is active; check the card, its cable and the subnet manager`,
			command: "grep -qs ACTIVE /sys/class/infiniband/*/ports/*/state"})
	}
	return all
}

// finish checks that the settings took in a system that is up, and runs the environment's scripts there.
func (t *target) finish(ctx context.Context) error {
	record := t.m.DB.Node(t.Node)
	host, checks := remote.Host{Addr: t.node.IP, Key: record.HostKey}, t.checks()
	if len(checks) > 0 {
		t.begin(state.Check, "checking the settings")
	}
	for _, c := range checks {
		_, err := t.m.runOn(ctx, host, c.command, nil)
		for start := time.Now(); err != nil && c.slow && time.Since(start) < t.m.Site().Timeouts.Stall && sleep(ctx, time.Second) == nil; {
			_, err = t.m.runOn(ctx, host, c.command, nil)
		}
		if err != nil && c.advisory {
			t.note(t.Node, fmt.Sprintf("warning: %s (%v)", c.failure, err))
		} else if err != nil {
			return permanentf("check: %s (%w)", c.failure, err)
		}
	}
	for i, script := range t.Settings.Postinstall {
		t.begin(state.Postinstall, fmt.Sprintf("script %d of %d", i+1, len(t.Settings.Postinstall)))
		if err := t.postinstall(ctx, host, script); err != nil {
			return permanentf("postinstall: script %d (%.60s): %w", i+1, script, err)
		}
	}
	return nil
}

// PostinstallCommand runs the script on its standard input. The output goes to
// a file, so that a daemon that the script starts does not hold the connection.
const PostinstallCommand = `script=$(cat); log=/var/log/deployer-postinstall.log; ` +
	`sh -ec "$script" </dev/null >>$log 2>&1 || { status=$?; tail -c 1500 $log; exit $status; }`

func (t *target) postinstall(ctx context.Context, host remote.Host, script string) error {
	return within(ctx, t.m.Site().Timeouts.Postinstall, "it did not end within %s", func(ctx context.Context) error {
		out, err := t.m.Systems.Run(ctx, host, PostinstallCommand, []byte(script))
		if err == nil {
			return nil
		}
		var last tail.Buffer
		_, _ = last.Write(out)
		return last.Explain(cmp.Or(context.Cause(ctx), err))
	})
}
