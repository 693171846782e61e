package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/hclfile"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// number leaves as text what a spreadsheet may have meant otherwise, such as 007 or 1,5.
var number = regexp.MustCompile(`^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$`)

// Blocks returns a nodes block for each machine.
func Blocks(machines []api.Machine, login api.Login) string {
	f := hclwrite.NewEmptyFile()
	set := func(b *hclwrite.Body, name, text string) {
		if text != "" {
			b.SetAttributeValue(name, cty.StringVal(text))
		}
	}
	for _, m := range machines {
		f.Body().AppendNewline()
		b := f.Body().AppendNewBlock("nodes", []string{m.Name}).Body()
		var macs []cty.Value
		for _, mac := range m.MACs {
			macs = append(macs, cty.StringVal(mac))
		}
		b.SetAttributeValue("macs", cty.TupleVal([]cty.Value{cty.TupleVal(macs)}))
		set(b, "first_ip", m.IP)
		set(b, "firmware", m.Firmware)
		if set(b, "arch", m.Arch); m.SecureBoot {
			b.SetAttributeValue("secure_boot", cty.True)
		}
		properties := map[string]cty.Value{}
		for name, text := range m.Properties {
			if properties[name] = cty.StringVal(text); number.MatchString(text) {
				properties[name] = cty.MustParseNumberVal(text)
			} else if word := strings.ToLower(text); word == "true" || word == "false" {
				properties[name] = cty.BoolVal(word == "true")
			}
		}
		if len(properties) > 0 {
			b.SetAttributeValue("properties", cty.ObjectVal(properties))
		}
		bmc := b.AppendNewBlock("bmc", nil).Body()
		if login.Protocol != "ipmi" {
			set(bmc, "protocol", login.Protocol)
		}
		set(bmc, "first_ip", m.BMC)
		set(bmc, "username", login.Username)
		set(bmc, "password_file", login.PasswordFile)
		set(bmc, "ca_file", login.CAFile)
	}
	return string(f.Bytes())
}

var quoted = regexp.MustCompile(`"[0-9A-Fa-f:.-]{12,17}"`)

// ReplaceMACs gives a node other addresses in the text of a site file, each in the place of its own.
// If the new board has fewer, the last of the old stay.
func ReplaceMACs(text string, old []net.HardwareAddr, now []string) (string, error) {
	// A card that stayed keeps its place.
	isOld := func(mac string) bool {
		return slices.ContainsFunc(old, func(o net.HardwareAddr) bool { return o.String() == mac })
	}
	fresh, substitutes := slices.DeleteFunc(slices.Clone(now), isOld), map[string]string{}
	for _, mac := range old {
		if !slices.Contains(now, mac.String()) && len(fresh) > 0 {
			substitutes[mac.String()], fresh = fresh[0], fresh[1:]
		}
	}
	text = quoted.ReplaceAllStringFunc(text, func(literal string) string {
		if mac, err := net.ParseMAC(strings.Trim(literal, `"`)); err == nil && substitutes[mac.String()] != "" {
			return `"` + substitutes[mac.String()] + `"`
		}
		return literal
	})
	if !strings.Contains(text, now[0]) {
		return "", fmt.Errorf("its old address is not written out in the site file; put %s there yourself", now[0])
	}
	return text, nil
}

// Edit changes a site file, if the result is a valid one.
func Edit(path string, change func(text string) (string, error)) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	old, err := usertext.ReadFile(path, hclfile.MaxSiteSize)
	info, failure := os.Stat(path)
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	text, err := change(usertext.Decode(old))
	if err != nil {
		return err
	}
	if bytes.Contains(old, []byte("\r\n")) {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if _, err := site.Parse(path, []byte(text)); err != nil {
		return fmt.Errorf("%s is unchanged, since it would be invalid: %w", path, err)
	}
	f, err := renameio.NewPendingFile(path, renameio.WithExistingPermissions(), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return fmt.Errorf("%w; run this on the server, as someone who may write %s", err, path)
	}
	defer f.Cleanup()
	owner := info.Sys().(*syscall.Stat_t)
	if _, err := f.WriteString(text); err != nil {
		return err
	} else if err := f.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}
