package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/deployer-hpc/deployer/api"
)

func (c *Client) copyTo(ctx context.Context, path string, w io.Writer) error {
	resp, err := c.send(ctx, http.MethodGet, path, http.Header{}, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err = io.Copy(w, resp.Body); errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the server broke off, and its log says why: %w", err)
	}
	return err
}

// Backup writes the server's state.
func (c *Client) Backup(ctx context.Context, w io.Writer) error { return c.copyTo(ctx, "/backup", w) }

// Restore brings back the versions of a backup.
func (c *Client) Restore(ctx context.Context, backup io.Reader) ([]api.Restored, error) {
	return receive[[]api.Restored](c.send(ctx, http.MethodPost, "/restore", http.Header{"Content-Type": {"application/x-tar"}}, backup))
}

// Metrics returns the server's, in Prometheus's text format.
func (c *Client) Metrics(ctx context.Context) (string, error) {
	var text strings.Builder
	err := c.copyTo(ctx, "/metrics", &text)
	return text.String(), err
}
