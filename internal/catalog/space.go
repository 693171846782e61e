package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/state"
)

// QuotaOf returns how much user may store.
func (c *Catalog) QuotaOf(user identity.User) int64 {
	if user.Admin || c.Quota.Load() == 0 {
		return math.MaxInt64
	}
	return c.Quota.Load()
}

// Upload stores a canonical tar as user's build of a recipe. The caller has user's turn.
func (c *Catalog) Upload(ctx context.Context, user identity.User, recipe string, tar io.Reader) (*images.Manifest, error) {
	quota := c.QuotaOf(user)
	m, err := c.Store.ImportIf(ctx, tar, quota, func(m *images.Manifest, commit func() error) error {
		if quota < math.MaxInt64 {
			if used, added, err := c.usage(user.Name, m); err != nil {
				return err
			} else if added > 0 && used+added > quota {
				return fmt.Errorf("%w: it adds %s to your %s", images.ErrTooLarge, humanize.IBytes(uint64(added)), humanize.IBytes(uint64(used)))
			}
		}
		if err := commit(); err != nil {
			return err
		}
		return c.DB.AddImage(m.Digest, user.Name, recipe)
	})
	if _, invalid := errors.AsType[*images.InvalidError](err); invalid {
		return nil, fault.Invalid.Errorf("the image cannot be used: %w", err)
	} else if errors.Is(err, images.ErrTooLarge) {
		return nil, fault.Conflict.Errorf("%w, and your quota is %s; make room with `deployer env remove`", err, humanize.IBytes(uint64(quota)))
	} else if err != nil {
		return nil, fmt.Errorf("store the image: %w", err)
	}
	return m, nil
}

// Usage returns the size of the chunks that a user's images have, and the site's have not.
func (c *Catalog) Usage(user string) (int64, error) {
	used, _, err := c.usage(user, &images.Manifest{})
	return used, err
}

func (c *Catalog) usage(user string, more *images.Manifest) (used, added int64, _ error) {
	seen := map[images.Sum]bool{}
	count := func(m *images.Manifest) (size int64) {
		for _, chunk := range m.Chunks {
			if !seen[chunk.ID] {
				seen[chunk.ID], size = true, size+chunk.Stored.Size
			}
		}
		return size
	}
	for _, owner := range []string{state.SiteOwner, user} {
		digests, err := c.DB.ImagesOf(owner)
		if used = 0; err != nil {
			return 0, 0, err
		}
		for _, digest := range digests {
			if m, err := c.Store.Manifest(digest); err == nil { // Check finds the others
				used += count(m)
			}
		}
	}
	return used, count(more), nil
}

// Collect frees what nothing needs. An upload has a day to become a version.
func (c *Catalog) Collect() (freed int64, _ error) {
	if err := c.DB.ForgetUploads(time.Now().Add(-24 * time.Hour)); err != nil {
		return 0, err
	}
	freed, err := c.Store.Collect(c.DB.NeededImages)
	if err != nil {
		err = fmt.Errorf("garbage collection stopped: %w; an admin should run `deployer store check`", err)
	}
	return freed, err
}

// Check reads every image that is needed.
func (c *Catalog) Check(ctx context.Context) (result api.StoreCheck, _ error) {
	digests, err := c.DB.NeededImages()
	if err != nil {
		return result, err
	}
	for _, digest := range digests {
		damage := c.Store.Check(ctx, digest)
		if result.Images++; damage == nil {
			continue
		}
		// It may have been removed meanwhile.
		needed, err := c.DB.NeededImages()
		versions, failure := c.DB.Versions()
		if err := errors.Join(ctx.Err(), err, failure); err != nil {
			return result, err
		}
		d := api.Damage{Image: digest, Error: damage.Error()}
		for _, v := range versions {
			if v.Image == digest {
				d.Versions = append(d.Versions, Ref(v))
			}
		}
		if slices.Contains(needed, digest) {
			result.Damaged = append(result.Damaged, d)
		}
	}
	return result, nil
}
