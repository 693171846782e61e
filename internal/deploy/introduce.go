package deploy

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/deployer-hpc/deployer/internal/system"
)

// firstWave is how many nodes get the host files from the server. The files grow with the
// number of nodes, so the others fetch them from those that have them.
const firstWave = 64

// introduce writes the host files, host keys and names of all members on each.
func (r *run) introduce(ctx context.Context, members []*member) map[*member]error {
	peers := make([]system.Peer, len(members))
	for i, m := range members {
		peers[i] = m.peer
	}
	bundle := system.NewPeerBundle(peers, r.Settings.MPI)
	failures := map[*member]error{}
	var sources []*member
	for rest := members; len(rest) > 0; {
		wave := rest[:min(len(rest), max(firstWave, 4*len(sources)))]
		maps.Copy(failures, forEach(wave, func(i int, m *member) error {
			if len(sources) > 0 {
				if _, err := r.m.runOn(ctx, m.host(), bundle.FetchCommand(sources[i%len(sources)].peer), nil); err == nil {
					return nil
				}
			}
			return r.m.retry(ctx, func(int) error {
				if _, err := r.m.runOn(ctx, m.host(), bundle.UnpackCommand(), bundle.Tar); err != nil {
					return fmt.Errorf("host files: %w", err)
				}
				return nil
			}, func(error) bool { return true })
		}))
		sources, rest = append(sources, slices.DeleteFunc(slices.Clone(wave), func(m *member) bool { return failures[m] != nil })...), rest[len(wave):]
	}
	if len(members) > 0 && len(failures) == 0 {
		r.note("", fmt.Sprintf("%s lists %d ready nodes", system.HostFile, len(members)))
	}
	return failures
}
