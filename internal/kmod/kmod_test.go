package kmod

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestLoadFollowsAliasesAndDependencies(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"modules.dep":     "k/mpt3sas.ko.xz: k/scsi-sas.ko.xz k/scsi_mod.ko.xz\nk/scsi-sas.ko.xz: k/scsi_mod.ko.xz\nk/scsi_mod.ko.xz:\nk/ext4.ko.xz:\nk/crc-intel.ko.xz:\nk/crc_generic.ko.xz:\n",
		"modules.softdep": "# comment\nsoftdep ext4 pre: crc32c\n",
		"modules.alias":   "alias pci:v00001000d000000A[AB]sv*sd* mpt3sas\nalias fs-ext4 ext4\nalias crc32c crc_intel\nalias crc32c crc_generic\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	l, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	var loaded []string
	l.insert = func(file, params string) error {
		if Name(file) == "crc_intel" {
			return errors.New("not for this CPU")
		}
		loaded = append(loaded, Name(file)+params)
		return nil
	}
	for _, name := range []string{"pci:v00001000d000000ACsv0sd0", "pci:v00001000d000000ABsv1028sd1F45", "fs-ext4", "scsi-sas"} {
		if err := l.Load(name); err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{"scsi_modscan=sync", "scsi_sas", "mpt3sas", "crc_generic", "ext4"}; !slices.Equal(loaded, want) {
		t.Errorf("loaded %v, want %v", loaded, want)
	}
}
