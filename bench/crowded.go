package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/internal/progress"
	"github.com/deployer-hpc/deployer/testenv/crowd"
)

// crowded is `deployer serve` with a crowd of nodes, and the environment "tiny".
type crowded struct {
	*crowd.Crowd
	api    *client.Client
	server *exec.Cmd
}

// deployer returns a command of the real program.
func deployer(args ...string) *exec.Cmd {
	self, _ := os.Executable()
	return exec.Command(filepath.Join(filepath.Dir(self), "deployer"), args...)
}

// ahead gives a command the cores before the nodes, which in a real site have their own.
func ahead(cmd *exec.Cmd) *exec.Cmd {
	return exec.Command("nice", append([]string{"-n", "-10", cmd.Path}, cmd.Args[1:]...)...)
}

// withCrowd keeps the server's state on a real disk.
func withCrowd(ctx context.Context, config crowd.Config, use func(*crowded) error) (err error) {
	if config.Dir, err = os.MkdirTemp("/var/tmp", "crowd"); err != nil {
		return err
	}
	defer os.RemoveAll(config.Dir)
	c := &crowded{}
	if c.Crowd, err = crowd.Start(config); err != nil {
		return err
	}
	defer c.Close()
	c.api, c.server = client.New(c.Socket()), ahead(deployer("serve", "--site", c.SiteFile()))
	c.server.Stderr = os.Stderr
	if err := c.Server.Start(c.server); err != nil {
		return err
	}
	defer c.stopServer()
	if _, err := client.Patiently(ctx, func() (api.Info, error) { return c.api.Info(ctx) }); err != nil {
		return err
	}
	tar, err := imagetest.SystemTar(imagetest.Regular("data", imagetest.Noise(1, 8<<20)))
	if err != nil {
		return err
	}
	image, err := c.api.Upload(ctx, "", bytes.NewReader(tar))
	if err == nil {
		_, err = c.api.Register(ctx, api.Definition{Name: "tiny", Image: image.Digest, Shipped: true})
	}
	if err != nil {
		return err
	}
	return use(c)
}

func (c *crowded) stopServer() {
	_ = c.server.Process.Signal(syscall.SIGTERM)
	_ = c.server.Wait()
}

func (c *crowded) all() string { return fmt.Sprintf("node-[1-%d]", len(c.Nodes)) }

func (c *crowded) deploy(ctx context.Context) (api.Deployment, error) {
	return c.api.Deploy(ctx, api.DeployRequest{Environment: "tiny", Nodes: c.all()})
}

// follow reads the whole log, as `deployer deploy` does in a pipe.
func (c *crowded) follow(ctx context.Context, d api.Deployment) (api.Deployment, error) {
	return progress.Follow(ctx, c.api, d.ID, time.Time{}, io.Discard)
}

// metric returns one of the server's own.
func (c *crowded) metric(ctx context.Context, name string) (float64, error) {
	text, err := c.api.Metrics(ctx)
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, errors.Join(err, fmt.Errorf("the server has no metric %s", name))
}
