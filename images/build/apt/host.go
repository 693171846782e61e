package apt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

// ConfigPath is where a tree takes the text of Config, relative to its root.
const ConfigPath = "etc/apt/apt.conf.d/99deployer-build"

var proxySetting = regexp.MustCompile(`(?i)^Acquire::(http|https|ftp)::Proxy(::\S+)? ".+";`)

// Config returns apt's settings for the length of a build, with the host's
// proxies. It goes in a file and not on a command line, as it may hold a password.
func Config(ctx context.Context) ([]byte, error) {
	dump, err := exec.CommandContext(ctx, "apt-config", "dump").Output()
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("reading this host's apt settings with apt-config dump: %w", err)
	}
	config := []byte("Acquire::Retries \"3\";\nAcquire::Languages \"none\";\n")
	for line := range strings.Lines(string(dump)) {
		if proxySetting.MatchString(line) {
			config = append(config, line...)
		}
	}
	return config, nil
}

// Env returns an environment for installing packages. Of the caller's it has only the proxies.
func Env() []string {
	env := []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=/root", "LC_ALL=C.UTF-8", "DEBIAN_FRONTEND=noninteractive",
	}
	for _, name := range []string{"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"} {
		for _, name := range []string{name, strings.ToUpper(name)} {
			if value := os.Getenv(name); value != "" {
				env = append(env, name+"="+value)
			}
		}
	}
	return env
}
