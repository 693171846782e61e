package client

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/packages"
)

func (c *Client) openImage(ctx context.Context, digest, part string) (io.ReadCloser, error) {
	resp, err := c.send(ctx, http.MethodGet, "/images/"+url.PathEscape(digest)+"/"+part, http.Header{}, nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// Download writes an image's canonical tar.
func (c *Client) Download(ctx context.Context, digest string, w io.Writer) error {
	tar, err := c.openImage(ctx, digest, "tar")
	if err != nil {
		return err
	}
	defer tar.Close()
	_, err = io.Copy(w, tar)
	return err
}

// Files returns an image's index.
func (c *Client) Files(ctx context.Context, digest string) ([]images.File, error) {
	return images.ReadIndex(c.openImage(ctx, digest, "index"))
}

// File opens a regular file of an image, by its relative path.
func (c *Client) File(ctx context.Context, digest, path string) (io.ReadCloser, error) {
	return c.openImage(ctx, digest, "file?path="+url.QueryEscape(path))
}

// Packages lists what is installed in an image.
func (c *Client) Packages(ctx context.Context, digest string) (packages.List, error) {
	return packages.Read(func(path string) (io.ReadCloser, error) {
		f, err := c.File(ctx, digest, path)
		if fault.KindOf(err) == fault.NotFound {
			return nil, fs.ErrNotExist
		}
		return f, err
	})
}

// Share lets others deploy a version, or ends that.
func (c *Client) Share(ctx context.Context, r api.ShareRequest) (api.Version, error) {
	return post[api.Version](ctx, c, "/environment/share", r)
}

// Publish makes a version the site's.
func (c *Client) Publish(ctx context.Context, r api.PublishRequest) (api.Version, error) {
	return post[api.Version](ctx, c, "/environment/publish", r)
}

// Pin protects a version from removal, or ends that.
func (c *Client) Pin(ctx context.Context, r api.PinRequest) (api.Version, error) {
	return post[api.Version](ctx, c, "/environment/pin", r)
}

// Remove removes a version, and frees what only it used.
func (c *Client) Remove(ctx context.Context, ref string) (api.Collected, error) {
	return post[api.Collected](ctx, c, "/environment/remove", api.VersionRef{Ref: ref})
}

// Exportable is Version, but fails at likely secrets unless their owner allows them.
func (c *Client) Exportable(ctx context.Context, ref string, allowSecrets bool) (api.Version, error) {
	return get[api.Version](ctx, c, "/environment/exportable", url.Values{"ref": {ref}, "allow": {strconv.FormatBool(allowSecrets)}})
}

// StoreUsage returns how much the caller has stored, or for an admin everyone.
func (c *Client) StoreUsage(ctx context.Context) ([]api.StoreUsage, error) {
	return get[[]api.StoreUsage](ctx, c, "/store/usage", nil)
}

// CheckStore reads every image.
func (c *Client) CheckStore(ctx context.Context) (api.StoreCheck, error) {
	return get[api.StoreCheck](ctx, c, "/store/check", nil)
}

// Collect frees what no version, node or upload needs.
func (c *Client) Collect(ctx context.Context) (api.Collected, error) {
	return post[api.Collected](ctx, c, "/store/collect", struct{}{})
}

// Snapshot makes a version of what a node runs.
func (c *Client) Snapshot(ctx context.Context, r api.SnapshotRequest) (api.Snapshot, error) {
	return post[api.Snapshot](ctx, c, "/snapshots", r)
}

// Verify compares running nodes with their versions.
func (c *Client) Verify(ctx context.Context, set string) ([]api.Verified, error) {
	return post[[]api.Verified](ctx, c, "/verifications", api.NodeSet{Nodes: set})
}

// Diff compares two versions' settings and files.
func (c *Client) Diff(ctx context.Context, old, now string) (api.Diff, error) {
	return get[api.Diff](ctx, c, "/environment/diff", url.Values{"old": {old}, "new": {now}})
}
