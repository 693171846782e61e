package site

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/internal/hclfile"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

const maxSecretSize = 1 << 20

// Secret is a file that only the site's own environment gets.
type Secret struct {
	Path, Owner string
	Mode        uint32
	source      string
}

type secretBlock struct {
	Path   string         `hcl:"path,label"`
	Range  hcl.Range      `hcl:",def_range"`
	Source *hcl.Attribute `hcl:"source"`
	Owner  *hcl.Attribute `hcl:"owner"`
	Mode   *hcl.Attribute `hcl:"mode"`
}

func decodeSecrets(d *hclfile.Decoder, blocks []secretBlock) (secrets []Secret) {
	for _, b := range blocks {
		if err := environments.CheckNodePath(b.Path); err != nil {
			d.Report(b.Range, "Invalid path", err.Error())
		}
		s := Secret{Path: b.Path, Mode: 0o600}
		s.source, _ = d.Required(b.Source, b.Range, `source = "munge.key"`).Path()
		s.Owner, _ = d.Optional(b.Owner).Text(environments.CheckOwner)
		if mode, ok := hclfile.Parsed(d.Optional(b.Mode), environments.ParseMode); ok {
			s.Mode = mode
		}
		secrets = append(secrets, s)
	}
	return secrets
}

// Read returns the secret as one node gets it.
func (s Secret) Read(node string) ([]byte, error) {
	content, err := usertext.ReadFile(strings.ReplaceAll(s.source, "{node}", node), maxSecretSize)
	if err != nil {
		return nil, fmt.Errorf("secret %s: %w", s.Path, err)
	}
	return content, nil
}
