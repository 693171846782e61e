// Package secrets looks for what should not leave its owner: keys, tokens and passwords.
package secrets

import (
	"bytes"
	"context"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/tree"
)

// Finding is a likely secret.
type Finding struct {
	Where string `json:"where"`
	What  string `json:"what"`
}

// A start is searched for as it is, which is many times quicker than a regular expression.
var inText = []struct {
	what, start string
	rest        *regexp.Regexp
}{
	{"a private key", "PRIVATE KEY", regexp.MustCompile(`^( BLOCK)?-----(\\n|\s)+([\w-]+: .*\s+)*[A-Za-z0-9+/]{40}`)},
	{"a GitHub token", "gh", regexp.MustCompile(`^[pousr]_[A-Za-z0-9]{36}`)},
	{"a GitHub token", "github_pat_", regexp.MustCompile(`^\w{60}`)},
	{"a GitLab token", "glpat-", regexp.MustCompile(`^[\w-]{20}`)},
	{"an AWS key", "AKIA", regexp.MustCompile(`^[A-Z2-7]{16}\b`)},
	{"a Hugging Face token", "hf_", regexp.MustCompile(`^[A-Za-z]{34}\b`)},
	{"a Slack token", "xox", regexp.MustCompile(`^[bpa]-[0-9]{10}`)},
	{"a PyPI token", "pypi-AgE", regexp.MustCompile(`^[\w-]{50}`)},
	{"an API key", "sk-", regexp.MustCompile(`^(proj|ant)-[\w-]{40}`)},
}

var urlPassword = regexp.MustCompile(`^[\w.%-]+:[\w.%!*+=~-]{6,}@\w`)

// byName are files that hold secrets by their nature, if they match at all.
var byName = []struct {
	what          string
	name, content *regexp.Regexp
}{
	{"a password's hash", regexp.MustCompile(`^etc/g?shadow-?$`), regexp.MustCompile(`(?m)^[^:]+:!?\$`)},
	{"keys that can log in", regexp.MustCompile(`/\.ssh/authorized_keys2?$`), regexp.MustCompile(`(?m)^\s*[^#\s]`)},
	{"a registry's login", regexp.MustCompile(`/(\.docker/config|containers/auth)\.json$`), regexp.MustCompile(`"(auth|identitytoken)"\s*:\s*"[^"]`)},
	{"credentials", regexp.MustCompile(`(/(\.netrc|\.git-credentials|\.pgpass|\.pypirc|\.vault-token|\.aws/credentials|\.kube/config|rclone\.conf|munge\.key|auth\.conf\.d/[^/]+|\.config/deployer/[^/]+)|\.keytab)$`), regexp.MustCompile(`(?s).`)},
}

// InText returns what a text seems to hold, or nothing.
func InText(text []byte) string {
	for _, kind := range inText {
		if follows(text, kind.start, kind.rest) {
			return kind.what
		}
	}
	return ""
}

// InSettings is InText for text that describes an environment, where a URL's password is no example.
func InSettings(text []byte) string {
	if follows(text, "://", urlPassword) {
		return "a password in a URL"
	}
	return InText(text)
}

func follows(text []byte, start string, rest *regexp.Regexp) bool {
	for found := true; found; {
		if _, text, found = bytes.Cut(text, []byte(start)); found && rest.Match(text[:min(len(text), 400)]) {
			return true
		}
	}
	return false
}

// installed tells the files of software, whose keys are those of its tests and manuals.
func installed(name string) bool {
	return strings.HasPrefix(name, "usr/") && !strings.HasPrefix(name, "usr/local/") ||
		strings.Contains(name, "/site-packages/") || strings.Contains(name, "/node_modules/") || strings.Contains(name, "/pkg/mod/")
}

// InImage looks through an image's files of up to 1 MiB.
func InImage(ctx context.Context, image *images.Reader) (found []Finding, _ error) {
	const maxSize, maxFindings = 1 << 20, 1000
	buf := make([]byte, maxSize)
	for _, f := range image.Files {
		if f.Type != tree.File || f.Size > maxSize || installed(f.Path) || len(found) == maxFindings {
			continue
		}
		content := buf[:f.Size]
		if _, err := io.ReadFull(image.Content(f), content); err != nil {
			return nil, err
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		what := ""
		if path.Dir(f.Path) == "etc" || strings.HasPrefix(f.Path, "etc/apt/") || strings.HasPrefix(f.Path, "etc/yum.repos.d/") || path.Base(path.Dir(f.Path)) == ".git" {
			what = InSettings(withoutComments(content))
		}
		if what == "" && bytes.IndexByte(content, 0) < 0 {
			what = InText(content)
		}
		for _, kind := range byName {
			if what == "" && kind.name.MatchString(f.Path) && kind.content.Match(content) {
				what = kind.what
			}
		}
		if what != "" {
			found = append(found, Finding{images.Shown(f.Path), what})
		}
	}
	return found, nil
}

func withoutComments(text []byte) (kept []byte) {
	for line := range bytes.Lines(text) {
		if !bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			kept = append(kept, line...)
		}
	}
	return kept
}
