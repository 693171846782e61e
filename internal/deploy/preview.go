package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/secureboot"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
)

// checkFeasible finds what stands in the way of a deployment as a whole. The image is nil if it is not built yet.
func (m *Manager) checkFeasible(d state.Deployment, image *images.Manifest, nodes []*site.Node) error {
	if err := cmp.Or(m.checkNetworks(d.Settings, nodes), m.checkSigned(image, nodes)); err != nil || !d.SettingsOnly {
		return fault.Invalid.Wrap(err)
	}
	for _, n := range nodes {
		if err := checkSameImage(d, image, m.DB.Node(n.Name)); err != nil {
			return fault.Conflict.Errorf("%s: %w", n.Name, err)
		}
	}
	return nil
}

// Foresee reads what Deploy will need of an image, so that this is not done under any lock.
func (m *Manager) Foresee(d state.Deployment, nodes []*site.Node) {
	if image, err := m.imageOf(d); err == nil {
		_ = m.checkSigned(image, nodes)
	}
}

func (m *Manager) checkSigned(image *images.Manifest, nodes []*site.Node) error {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *site.Node) bool { return !n.SecureBoot })
	if len(nodes) == 0 || image == nil {
		return nil
	}
	verdict, known := m.signed.LoadOrStore(image.Digest, sync.OnceValue(func() error {
		files, err := m.Store.Open(image.Digest)
		if err != nil {
			return err
		}
		return secureboot.Check(files)
	}))
	if !known {
		time.AfterFunc(time.Minute, func() { m.signed.Delete(image.Digest) })
	}
	err := verdict.(func() error)()
	if err != nil {
		return fmt.Errorf("%s: under Secure Boot, %s", nodeset.Fold(Names(nodes)), Printable(err.Error()))
	}
	return nil
}

// checkSameImage fails unless new settings are all that a node lacks.
func checkSameImage(d state.Deployment, image *images.Manifest, record state.Node) error {
	switch {
	case record.HostKey == "" || record.Holder != d.Holder:
		return errors.New("it has no system of yours whose settings could change; deploy without --settings-only")
	case image == nil || record.Image != image.Digest:
		return errors.New("it has another image, which --settings-only cannot change; leave out -e to take the node's own environment, or deploy in full")
	}
	return nil
}

// Preview says what a deployment would do to each node, or why it would not. The image is nil if it is not built yet.
func (m *Manager) Preview(d state.Deployment, image *images.Manifest, nodes []*site.Node, tell func(node, outcome string, refusal error)) error {
	if err := errors.Join(Check(d, len(nodes)), m.checkFeasible(d, image, nodes)); err != nil {
		return err
	}
	receives := map[string]string{}
	for _, n := range nodes {
		record, held := m.DB.Node(n.Name), ""
		if record.Holder == d.Holder || record.Holder == state.Nobody {
			held = record.Image
		}
		if receives[held] == "" {
			receives[held] = m.transfer(held, image)
		}
		outcome, refusal := m.outcome(d, image, record, receives[held])
		tell(n.Name, outcome, refusal)
	}
	return nil
}

func (m *Manager) outcome(d state.Deployment, image *images.Manifest, record state.Node, receives string) (string, error) {
	switch {
	case record.Quarantine != "":
		return "", quarantined(record.Quarantine)
	case len(record.Adopted) == 0 && d.Holder != state.Admins:
		return "", errors.New("it was never adopted")
	case d.SettingsOnly:
		return "would restart with the new settings; nothing is sent, and no file is lost", nil
	case image != nil:
		if err := checkArch(image, record.Hardware); err != nil {
			return "", err
		}
		if same, _ := m.runsAlready(d, image, record); same && d.SkipDeployed {
			return "would be left as it is, if it is up", nil
		}
	}
	parts := []string{receives}
	switch scratch := d.Settings.Scratch; {
	case len(record.Adopted) == 0:
		parts = append(parts, "it would be adopted if its disks are blank, and refused if not")
	case !record.Holder.Private():
		parts = append(parts, "nothing is lost")
	case record.Holder != d.Holder:
		parts = append(parts, "everything on its disks is lost")
	case scratch != nil && !*scratch:
		parts = append(parts, "its system and every file on its disks are lost, /scratch too")
	default:
		parts = append(parts, "its system and every file on its disks are lost, except in a scratch partition")
	}
	return strings.Join(parts, "; "), nil
}

// transfer says how much of an image a disk lacks that was last given another.
func (m *Manager) transfer(held string, image *images.Manifest) string {
	if image == nil {
		return "would receive the new image"
	}
	has := map[images.Sum]bool{}
	if previous, err := m.Store.Manifest(held); err == nil {
		for _, c := range previous.Chunks {
			has[c.ID] = true
		}
	}
	var missing uint64
	for _, c := range image.Chunks {
		if !has[c.ID] {
			missing += uint64(c.Stored.Size)
		}
	}
	if len(has) > 0 {
		return fmt.Sprintf("would receive %s, and whatever has changed on its disk", humanize.IBytes(missing))
	}
	return "would receive " + humanize.IBytes(missing)
}
