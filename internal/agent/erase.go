package agent

import (
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/deployer-hpc/deployer/internal/agentapi"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/uplink"
)

// erase works on all disks at once.
func (a *Agent) erase(ctx context.Context, in *agentapi.Erase, p *uplink.Progress) error {
	a.forget()
	var (
		g       errgroup.Group
		mu      sync.Mutex
		methods = make([]string, len(in.Disks))
	)
	for i, name := range in.Disks {
		a.Log.Info("erasing", "disk", name)
		var before int64
		note := func(method string, done int64) {
			mu.Lock()
			defer mu.Unlock()
			p.Bytes.Add(done - before)
			before, methods[i] = done, method
			distinct := slices.Compact(slices.Sorted(slices.Values(methods)))
			p.Method.Store(new(strings.TrimPrefix(strings.Join(distinct, ", "), ", ")))
		}
		g.Go(func() error {
			return withDisk(name, func(d *imaging.Disk) error {
				if in.Quick {
					return d.QuickErase(note)
				}
				return d.Erase(ctx, note)
			})
		})
	}
	return g.Wait()
}
