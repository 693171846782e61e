package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/deployer-hpc/deployer/api"
)

// Info describes the site and the caller.
func (c *Client) Info(ctx context.Context) (api.Info, error) {
	return get[api.Info](ctx, c, "/info", nil)
}

// Nodes returns the nodes of a set, or all if it is empty, that match an expression, if there is one.
func (c *Client) Nodes(ctx context.Context, set, where string) ([]api.Node, error) {
	return get[[]api.Node](ctx, c, "/nodes", url.Values{"nodes": {set}, "where": {where}})
}

// CheckRights fails unless the caller may power and reach all the nodes.
func (c *Client) CheckRights(ctx context.Context, set string) error {
	_, err := get[struct{}](ctx, c, "/rights", url.Values{"nodes": {set}})
	return err
}

// Power carries out a power action.
func (c *Client) Power(ctx context.Context, r api.PowerRequest) ([]api.Result, error) {
	return post[[]api.Result](ctx, c, "/power", r)
}

// Reboot restarts the nodes' systems, and waits for them.
func (c *Client) Reboot(ctx context.Context, r api.RebootRequest) ([]api.Result, error) {
	return post[[]api.Result](ctx, c, "/reboot", r)
}

// Survey starts the agent on nodes and lists their disks.
func (c *Client) Survey(ctx context.Context, set string) ([]api.Survey, error) {
	return post[[]api.Survey](ctx, c, "/surveys", api.NodeSet{Nodes: set})
}

// Discover boots unknown machines, and says what they are to be called.
func (c *Client) Discover(ctx context.Context, r api.DiscoverRequest) ([]api.Machine, error) {
	return post[[]api.Machine](ctx, c, "/discoveries", r)
}

// Reload has the server read its site file again.
func (c *Client) Reload(ctx context.Context) error {
	_, err := post[struct{}](ctx, c, "/reload", struct{}{})
	return err
}

// Adopt gives up the data that surveys list.
func (c *Client) Adopt(ctx context.Context, surveys []api.Survey) ([]api.Result, error) {
	return post[[]api.Result](ctx, c, "/adoptions", surveys)
}

// Clean has nodes that the admins used cleaned.
func (c *Client) Clean(ctx context.Context, set string) ([]api.Result, error) {
	return post[[]api.Result](ctx, c, "/clean", api.NodeSet{Nodes: set})
}

// Drain withholds nodes from new reservations.
func (c *Client) Drain(ctx context.Context, set, reason string) ([]api.Result, error) {
	return post[[]api.Result](ctx, c, "/drain", api.DrainRequest{Nodes: set, Reason: reason})
}

// Resume ends the drain and the quarantine of nodes.
func (c *Client) Resume(ctx context.Context, set string) ([]api.Result, error) {
	return post[[]api.Result](ctx, c, "/resume", api.NodeSet{Nodes: set})
}

// SSH opens a tunnel to a node's sshd, for root with a public key, and returns the host key to expect there.
func (c *Client) SSH(ctx context.Context, node, key string) (io.ReadWriteCloser, string, error) {
	return c.tunnel(ctx, node, "ssh", "?key="+url.QueryEscape(key))
}

// Console opens a node's serial console.
func (c *Client) Console(ctx context.Context, node string) (io.ReadWriteCloser, error) {
	console, _, err := c.tunnel(ctx, node, "console", "")
	return console, err
}

// ConsoleLog returns what was recorded of a node's console.
func (c *Client) ConsoleLog(ctx context.Context, node string) (api.ConsoleLog, error) {
	return get[api.ConsoleLog](ctx, c, "/nodes/"+url.PathEscape(node)+"/console-log", nil)
}

func (c *Client) tunnel(ctx context.Context, node, protocol, query string) (_ io.ReadWriteCloser, hostKey string, _ error) {
	resp, err := c.send(ctx, http.MethodGet, "/nodes/"+url.PathEscape(node)+"/"+protocol+query, http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}}, nil)
	if err != nil {
		return nil, "", err
	}
	tunnel, ok := resp.Body.(io.ReadWriteCloser)
	if !ok {
		return nil, "", errors.Join(fmt.Errorf("the server opened no tunnel: %s", resp.Status), resp.Body.Close())
	}
	return tunnel, resp.Header.Get(api.HostKeyHeader), nil
}

// ImageOf returns the image that was built from the recipe with the given key.
func (c *Client) ImageOf(ctx context.Context, recipe string) (api.Image, error) {
	return get[api.Image](ctx, c, "/images", url.Values{"recipe": {recipe}})
}

// Image returns the image with the given digest.
func (c *Client) Image(ctx context.Context, digest string) (api.Image, error) {
	return get[api.Image](ctx, c, "/images", url.Values{"digest": {digest}})
}

// Upload stores a canonical tar as the image of a recipe.
func (c *Client) Upload(ctx context.Context, recipe string, tar io.Reader) (api.Image, error) {
	return receive[api.Image](c.send(ctx, http.MethodPost, "/images?recipe="+url.QueryEscape(recipe), http.Header{"Content-Type": {"application/x-tar"}}, tar))
}

// Versions returns the versions that the caller may deploy, each environment's newest first.
func (c *Client) Versions(ctx context.Context) ([]api.Version, error) {
	return get[[]api.Version](ctx, c, "/environments", nil)
}

// Version resolves [OWNER/]NAME[@VERSION] or sha256:DIGEST.
func (c *Client) Version(ctx context.Context, ref string) (api.Version, error) {
	return get[api.Version](ctx, c, "/environment", url.Values{"ref": {ref}})
}

// Register makes a definition its environment's newest version.
func (c *Client) Register(ctx context.Context, d api.Definition) (api.Version, error) {
	return post[api.Version](ctx, c, "/environments", d)
}

// Deploy starts a deployment.
func (c *Client) Deploy(ctx context.Context, r api.DeployRequest) (api.Deployment, error) {
	return post[api.Deployment](ctx, c, "/deployments", r)
}

// Preview says what a deployment would do to each node.
func (c *Client) Preview(ctx context.Context, r api.PreviewRequest) ([]api.Result, error) {
	return post[[]api.Result](ctx, c, "/previews", r)
}

// Deployments returns the newest deployments: the caller's, or all that the caller may see.
func (c *Client) Deployments(ctx context.Context, all bool, limit int) ([]api.Deployment, error) {
	return get[[]api.Deployment](ctx, c, "/deployments", url.Values{"all": {strconv.FormatBool(all)}, "limit": {strconv.Itoa(limit)}})
}

// Deployment returns one deployment.
func (c *Client) Deployment(ctx context.Context, id int64) (api.Deployment, error) {
	return get[api.Deployment](ctx, c, fmt.Sprint("/deployments/", id), nil)
}

// Brief is Deployment, but sums up a large one by step. An id of 0 is the caller's latest.
func (c *Client) Brief(ctx context.Context, id int64) (api.Deployment, error) {
	return get[api.Deployment](ctx, c, fmt.Sprint("/deployments/", id), url.Values{"brief": {"true"}})
}

// Log returns the events that follow the one with ID after. With wait, it waits a while for there to be some.
func (c *Client) Log(ctx context.Context, id, after int64, wait bool) (api.Log, error) {
	return get[api.Log](ctx, c, fmt.Sprint("/deployments/", id, "/log"), url.Values{"after": {fmt.Sprint(after)}, "wait": {strconv.FormatBool(wait)}})
}

// Retry reopens a deployment for its nodes that are not ready.
func (c *Client) Retry(ctx context.Context, id int64, r api.RetryRequest) (api.Deployment, error) {
	return post[api.Deployment](ctx, c, fmt.Sprint("/deployments/", id, "/retry"), r)
}

// Cancel stops a deployment.
func (c *Client) Cancel(ctx context.Context, id int64) (api.Deployment, error) {
	return post[api.Deployment](ctx, c, fmt.Sprint("/deployments/", id, "/cancel"), struct{}{})
}

// Stats sums up the latest deployments.
func (c *Client) Stats(ctx context.Context, limit int) (api.Stats, error) {
	return get[api.Stats](ctx, c, "/stats", url.Values{"limit": {strconv.Itoa(limit)}})
}

// History returns a node's latest deployments that the caller may see, newest first.
func (c *Client) History(ctx context.Context, node string) ([]api.Visit, error) {
	return get[[]api.Visit](ctx, c, "/nodes/"+url.PathEscape(node)+"/history", nil)
}

// Watts returns what a node draws now.
func (c *Client) Watts(ctx context.Context, node string) (float64, error) {
	return get[float64](ctx, c, "/nodes/"+url.PathEscape(node)+"/watts", nil)
}

// Changes follows the site until ctx ends or the server goes away, which is the last thing that it yields.
func (c *Client) Changes(ctx context.Context) iter.Seq2[api.Change, error] {
	return func(yield func(api.Change, error) bool) {
		resp, err := c.send(ctx, http.MethodGet, "/events", http.Header{}, nil)
		if err == nil {
			defer resp.Body.Close()
			for lines := bufio.NewReader(resp.Body); err == nil; {
				var line []byte
				var change api.Change
				line, err = lines.ReadBytes('\n')
				if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok && err == nil {
					if err = json.Unmarshal(data, &change); err == nil && !yield(change, nil) {
						return
					}
				}
			}
		}
		yield(api.Change{}, err)
	}
}
