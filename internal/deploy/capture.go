package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/capture"
	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
	"github.com/deployer-hpc/deployer/internal/catalog"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/system"
)

// ScanCommand has the agent of the disk's boot kit look at the root file system alone, without what is mounted on it.
const ScanCommand = "unshare -m sh -ec 'mount -nt tmpfs kit /run; cd /run; tar -xmf /dev/disk/by-partlabel/" + imaging.KitLabel + " " + initrd.Agent +
	"; mkdir root; mount -n --bind / root; cd root; exec ../" + initrd.Agent + " scan'"

// scanned is how a system differs from the version that it was deployed from.
type scanned struct {
	*capture.Result
	deployment state.Deployment
	version    state.Version
	received   int64
}

// scan lends use the changes on a node that the caller has to itself. It accepts up to limit bytes.
func (m *Manager) scan(ctx context.Context, n *site.Node, holder state.Holder, limit int64, adjust func(*capture.Request), use func(*scanned) error) error {
	record, err := m.systemOf(n, holder)
	if err != nil {
		return err
	}
	s := &scanned{}
	if s.deployment, err = m.DB.Deployment(record.Deployment); err != nil {
		return err
	}
	if s.version, err = m.DB.Version(s.deployment.Version); err != nil {
		return err
	}
	image, err := m.Store.Open(s.version.Image)
	if err != nil {
		return err
	}
	config, err := m.systemConfig(s.deployment, n)
	if err != nil {
		return err
	}
	request, edits := system.Capture(config, image.Files)
	adjust(&request)
	encoded, err := request.Encode()
	if err != nil {
		return err
	}
	spool, err := m.Store.NewSpool()
	if err != nil {
		return err
	}
	defer spool.Close()

	answer, w := io.Pipe()
	limited := &io.LimitedReader{R: answer, N: limit}
	ctx, cancel := context.WithCancel(ctx)
	var g errgroup.Group
	g.Go(func() error {
		err := m.Systems.Stream(ctx, remote.Host{Addr: n.IP, Key: record.HostKey}, ScanCommand, encoded, w)
		return w.CloseWithError(err)
	})
	s.Result, err = capture.Receive(limited, image, spool)
	cancel()
	_ = errors.Join(answer.Close(), g.Wait())
	switch s.received = limit - limited.N; {
	case err != nil && limited.N == 0:
		return fault.Conflict.Errorf("its changes exceed your quota of %s; leave some out with --exclude", humanize.IBytes(uint64(limit)))
	case err != nil:
		return fault.Conflict.Errorf("reading its files: %s", Printable(err.Error()))
	}
	if err := s.Edit("deployer's lines in", edits); err != nil {
		return err
	}
	return use(s)
}

// Verify reads every file of a running system, and returns its version and how it differs from that.
func (m *Manager) Verify(ctx context.Context, n *site.Node, holder state.Holder) (v state.Version, all []images.Difference, err error) {
	const limit = 1 << 30
	err = m.interruptibly(ctx, n, "a verification", holder, func(ctx context.Context) error {
		return m.scan(ctx, n, holder, limit, func(q *capture.Request) { q.Compare = true }, func(s *scanned) error {
			v, all = s.version, s.Differences()
			return nil
		})
	})
	return v, all, err
}

// Taken is a snapshot, and what it took.
type Taken struct {
	Version state.Version
	Report  capture.Report
	Changes int
	Sent    int64
}

// Snapshot registers what a node runs as a new version.
func (m *Manager) Snapshot(ctx context.Context, n *site.Node, wish state.Snapshot) (taken Taken, err error) {
	err = m.interruptibly(ctx, n, "a snapshot", wish.Holder, func(ctx context.Context) (err error) {
		taken, err = m.snapshot(ctx, n, wish)
		return err
	})
	return taken, err
}

func (m *Manager) snapshot(ctx context.Context, n *site.Node, wish state.Snapshot) (taken Taken, _ error) {
	user := identity.User{Name: wish.Owner, Admin: wish.Admin}
	done, err := m.Catalog.Turns.Take(ctx, user.Name)
	if err != nil {
		return taken, err
	}
	defer done()
	err = m.scan(ctx, n, wish.Holder, m.Catalog.QuotaOf(user), func(q *capture.Request) { q.Exclude = wish.Exclude }, func(s *scanned) error {
		tree, err := s.Tree()
		if err != nil {
			return fault.Conflict.Wrap(err)
		}
		tar, w := io.Pipe()
		var g errgroup.Group
		g.Go(func() error {
			_, err := tree.WriteTo(w)
			_ = w.CloseWithError(err)
			return err
		})
		image, err := m.Catalog.Upload(ctx, user, "", tar)
		_ = tar.Close()
		if failure := g.Wait(); err != nil && failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
			return fault.Conflict.Wrap(failure)
		} else if err != nil {
			return err
		}
		// It keeps the parent's HCL, so that --var goes on working.
		parent, vars := s.version, map[string]string{}
		maps.Copy(vars, parent.Vars)
		maps.Copy(vars, s.deployment.Vars)
		taken = Taken{Report: s.Report, Changes: len(s.Changes), Sent: s.received}
		taken.Version, err = m.Catalog.Register(user, state.Version{
			Name: wish.Name, Description: cmp.Or(wish.Description, fmt.Sprintf("Snapshot of %s on %s", catalog.Ref(parent), n.Name)),
			Image: image.Digest, Source: parent.Source, Vars: vars, Settings: s.deployment.Settings, Parent: catalog.Ref(parent), Inherited: parent.Inherited,
			Origin: api.Origin{Snapshot: &api.Captured{Node: n.Name, Deployment: s.deployment.ID, Report: s.Report}},
		})
		return err
	})
	return taken, err
}
