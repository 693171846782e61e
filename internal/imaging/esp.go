package imaging

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
)

// writeESP formats the EFI system partition. Firmware finds the loader there without a boot entry.
func (d *Disk) writeESP(config []byte, files map[string][]byte) error {
	if err := d.wipeEnds(espRegion); err != nil { // go-diskfs takes new directories' clusters for empty
		return err
	}
	esp, err := fat32.Create(file.New(d.file, false), espRegion.size, espRegion.start, d.sector, "ESP", false)
	if err != nil {
		return err
	}
	err = writeFAT(esp, "/grub/grub.cfg", config)
	for name, content := range files {
		err = errors.Join(err, writeFAT(esp, name, content))
	}
	return errors.Join(err, d.fixParentEntries())
}

func writeFAT(fat *fat32.FileSystem, name string, content []byte) error {
	if err := fat.Mkdir(path.Dir(name)); err != nil {
		return err
	}
	f, err := fat.OpenFile(name, os.O_CREATE|os.O_RDWR)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}

// fixParentEntries mends go-diskfs 1.9, whose ".." entries name the root by its
// cluster, 2, where the FAT specification and fsck want 0. The directories lie in the first MiB.
func (d *Disk) fixParentEntries() error {
	const entrySize, clusterField = 32, 26
	head := make([]byte, mib)
	if _, err := d.file.ReadAt(head, espRegion.start); err != nil {
		return err
	}
	for at := int64(entrySize); at < mib; at += d.sector {
		if bytes.HasPrefix(head[at:], []byte("..         \x10")) && binary.LittleEndian.Uint16(head[at+clusterField:]) == 2 {
			if _, err := d.file.WriteAt([]byte{0, 0}, espRegion.start+at+clusterField); err != nil {
				return err
			}
		}
	}
	return nil
}
