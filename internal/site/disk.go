package site

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// What a DiskRule can say of a disk.
const (
	DiskSystem = "system"
	DiskErase  = "erase"
	DiskKeep   = "keep"
)

// DiskRule says what to do with the disks that match all its patterns. The
// patterns are those of path.Match; an empty one is not compared.
type DiskRule struct {
	Use    string // DiskSystem, DiskErase or DiskKeep
	Serial string
	WWN    string
	Path   string // a name in /dev/disk/by-path
	Model  string
	Where  string // as in "site.hcl:14"
}

type diskBlock struct {
	Use    string         `hcl:"use,label"`
	Range  hcl.Range      `hcl:",def_range"`
	Serial *hcl.Attribute `hcl:"serial"`
	WWN    *hcl.Attribute `hcl:"wwn"`
	Path   *hcl.Attribute `hcl:"path"`
	Model  *hcl.Attribute `hcl:"model"`
}

func (b diskBlock) decode(d *hclfile.Decoder) DiskRule {
	if b.Use != DiskSystem && b.Use != DiskErase && b.Use != DiskKeep {
		d.Report(b.Range, "Invalid disk use", fmt.Sprintf(`unknown use %q; write disk "system", disk "erase" or disk "keep"`, b.Use))
	}
	serial, wwn, byPath, model := d.Optional(b.Serial), d.Optional(b.WWN), d.Optional(b.Path), d.Optional(b.Model)
	if !serial.IsSet() && !wwn.IsSet() && !byPath.IsSet() && !model.IsSet() {
		d.Report(b.Range, "Missing argument", "say which disk this is, with at least one of serial, wwn, path and model")
	}
	rule := DiskRule{Use: b.Use, Where: hclfile.Where(b.Range)}
	rule.Serial, _ = serial.Text(checkPattern)
	rule.WWN, _ = wwn.Text(checkPattern)
	rule.Model, _ = model.Text(checkPattern)
	rule.Path, _ = hclfile.Parsed(byPath, parseDiskPath)
	return rule
}

func checkPattern(pattern string) error {
	if strings.TrimSpace(pattern) == "" {
		return errors.New(`the pattern is empty; remove it, or write "*" to match every disk`)
	}
	if _, err := path.Match(pattern, ""); err != nil {
		return fmt.Errorf(`%q is not a valid pattern; close the [ or put \\ before it`, pattern)
	}
	return nil
}

func parseDiskPath(text string) (string, error) {
	pattern := strings.TrimPrefix(text, "/dev/disk/by-path/")
	if strings.Contains(pattern, "/") {
		return "", fmt.Errorf(`%q is not in /dev/disk/by-path, and names such as /dev/sda change between boots; write one such as "pci-0000:00:1f.2-ata-1"`, text)
	}
	return pattern, checkPattern(pattern)
}
