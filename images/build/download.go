package build

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/deployer-hpc/deployer/images/build/cache"
	"github.com/deployer-hpc/deployer/images/tree"
)

// transport goes through the user's proxy, or else the site's.
func transport(opts Options) *http.Transport {
	config := httpproxy.FromEnvironment()
	if config.HTTPProxy == "" && config.HTTPSProxy == "" {
		config = &httpproxy.Config{HTTPProxy: opts.Mirrors.Proxy, HTTPSProxy: opts.Mirrors.Proxy, NoProxy: strings.Join(opts.Mirrors.NoProxy, ",")}
	}
	proxy := config.ProxyFunc()
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.Proxy = func(r *http.Request) (*url.URL, error) { return proxy(r.URL) }
	// Some servers call a .tar.gz an encoding, and its checksum is that of the compressed file.
	t.DisableCompression, t.ResponseHeaderTimeout = true, 2*time.Minute
	return t
}

// redacted hides the password of a URL.
func redacted(address string) string {
	if u, err := url.Parse(address); err == nil && u.User != nil {
		return u.Redacted()
	}
	return address
}

func download(ctx context.Context, address string, opts Options) (*os.File, error) {
	opts.Progress("downloading " + redacted(address))
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Client{Transport: transport(opts)}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("tarball %s: the server answers %s", redacted(address), resp.Status)
	}
	return spool(resp.Body)
}

// spool copies a stream to a temporary file.
func spool(r io.Reader) (*os.File, error) {
	return cache.Temp(func(w io.Writer) error {
		n, err := io.Copy(w, io.LimitReader(r, tree.MaxSize+1))
		if n > tree.MaxSize {
			return fmt.Errorf("it is larger than %d GiB", tree.MaxSize>>30)
		}
		return err
	})
}
