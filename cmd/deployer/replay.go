package main

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images/secrets"
	"github.com/deployer-hpc/deployer/internal/bundle"
	"github.com/deployer-hpc/deployer/internal/openssh"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

func newRecordCommand(a *app) *cobra.Command {
	return deploymentCommand(a, "record", "Print a deployment's digest, settings, nodes and hardware, for `deploy --replay`", func(ctx context.Context, brief api.Deployment) error {
		d, err := a.client().Deployment(ctx, brief.ID)
		if err = cmp.Or(err, checkRecord(d, true)); err != nil {
			return err
		}
		_, err = os.Stdout.WriteString(recordText(d))
		return err
	})
}

func recordText(d api.Deployment) string {
	text, _ := json.MarshalIndent(d, "", "  ") // it came as JSON
	return string(text) + "\n"
}

func checkRecord(d api.Deployment, allowSecrets bool) error {
	if d.State == api.Running {
		return fault.Conflict.Errorf("deployment %d is still running; `deployer wait %[1]d` waits for it", d.ID)
	}
	if what := secrets.InSettings([]byte(recordText(d))); what != "" && !allowSecrets {
		return fault.Conflict.Errorf("the record of deployment %d seems to hold %s; add --allow-secrets if it may go", d.ID, what)
	}
	return nil
}

// readRecord takes what `record` printed, or a bundle. The bundle is nil for the first.
func readRecord(path string) (d api.Deployment, _ *bundle.Bundle, _ error) {
	if isTar(path) {
		b, err := bundle.Open(path)
		if err != nil {
			return d, nil, err
		} else if b.Record == nil {
			return d, nil, fault.Invalid.Errorf("%s has a version but no record; `deployer env import` takes it", path)
		}
		return *b.Record, b, nil
	}
	data, err := usertext.ReadFile(path, 64<<20)
	if err == nil {
		err = json.Unmarshal([]byte(usertext.Decode(data)), &d)
	}
	if err == nil && !strings.HasPrefix(d.Digest, "sha256:") {
		err = errors.New("it has no digest")
	}
	if err != nil {
		err = fault.Invalid.Errorf("%s is not from `deployer record` or `env export --deployment`: %w", path, err)
	}
	return d, nil, err
}

func isTar(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	_, err = tar.NewReader(f).Next()
	return err == nil
}

func runReplay(ctx context.Context, a *app, o deployOptions) error {
	record, b, err := readRecord(o.replay)
	if err != nil {
		return err
	}
	o.ref = record.Digest
	set, err := o.checkNodes(ctx, a)
	if err != nil {
		return err
	}
	v, err := a.client().Version(ctx, record.Digest)
	if fault.KindOf(err) == fault.NotFound && b != nil {
		v, err = during("importing "+b.Version.Name, func() (api.Version, error) { return b.Register(ctx, a.client(), "") })
	} else if fault.KindOf(err) == fault.NotFound {
		err = fault.NotFound.Errorf("you have no version %.80q, which was %.80q; import it, or ask its owner to share it", record.Digest, record.Environment)
	}
	if err != nil {
		return err
	}
	request := api.DeployRequest{Environment: v.Ref, Nodes: set, Vars: record.Vars, Settings: record.Settings, Cold: record.Cold || o.cold, MinNodes: o.minNodes}
	if request.Keys, err = openssh.AuthorizedKeys(o.keys); err != nil {
		return err
	}
	if record.SettingsOnly {
		fmt.Fprintln(os.Stderr, "note: the recorded deployment kept the files of an earlier one, which a replay does not have")
	}
	id, err := o.start(ctx, a, request)
	if d, failure := a.client().Deployment(ctx, id); failure == nil && d.State != api.Running && describeHardware(d) != describeHardware(record) {
		fmt.Fprintf(os.Stderr, "note: the nodes differ from the record's\n  then: %s\n  now:  %s\n", describeHardware(record), describeHardware(d))
	}
	return err
}

// describeHardware counts the ready nodes of each kind.
func describeHardware(d api.Deployment) string {
	counts := map[string]int{}
	for _, t := range d.Nodes {
		if h := t.Hardware; h != nil {
			counts[usertext.Quoted(fmt.Sprintf("%s, %d cores, %s, disks %s", h.CPU, h.Cores, humanize.IBytes(uint64(h.Memory)), strings.Join(h.Disks, " and ")))]++
		}
	}
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		kinds = append(kinds, fmt.Sprintf("%d of %s", counts[kind], kind))
	}
	return cmp.Or(strings.Join(kinds, "; "), "none")
}
