package imaging_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"uuid"

	"github.com/bits-and-blooms/bitset"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/images/imagetest"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/testenv/loop"
	"github.com/deployer-hpc/deployer/testenv/netns"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "25") // each makes, checks and mounts a disk
	netns.Main(m)
}

const mib = 1 << 20

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t rapid.TB, stdin []byte, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Stdin = bytes.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

type stored struct {
	store    *images.Store
	manifest *images.Manifest
	previous *images.Manifest
	fetched  *atomic.Int64
	damage   int // the chunk to spoil, counted from 1
}

// Fetch goes backwards, since no order is promised.
func (s stored) Fetch(_ context.Context, missing *bitset.BitSet, put func([]images.Verified) error) error {
	for _, number := range slices.Backward(missing.AppendTo(nil)) {
		c := s.manifest.Chunks[number]
		data := make([]byte, c.Stored.Size)
		if err := s.store.ReadChunk(c.ID, data); err != nil {
			return err
		}
		if int(number)+1 == s.damage {
			data[len(data)/2] ^= 1
		}
		chunk, err := c.Verify(data)
		if err == nil {
			err = put([]images.Verified{chunk})
		}
		if err != nil {
			return err
		}
		s.fetched.Add(c.Stored.Size)
	}
	return nil
}

func store(t rapid.TB, dir string, tar []byte) stored {
	s, err := images.OpenStore(dir)
	check(t, err)
	m, err := s.Import(context.Background(), bytes.NewReader(tar))
	check(t, err)
	return stored{store: s, manifest: m, fetched: new(atomic.Int64)}
}

type disk struct {
	*imaging.Disk
	dev  *loop.Device
	size int64
}

func newDisk(t rapid.TB, size int64, sector uint32) disk {
	dev, err := loop.New(size, sector)
	check(t, err)
	d, err := imaging.Open(dev.Name)
	check(t, err)
	return disk{d, dev, size}
}

func (d disk) close() { _ = errors.Join(d.Close(), d.dev.Close()) }

func (d disk) write(t rapid.TB, s stored, rootSize int64) (uuid.UUID, error) {
	size, err := imaging.RootSize(s.manifest, d.size, rootSize)
	check(t, err)
	return d.Write(context.Background(), imaging.Image{Manifest: s.manifest, Previous: s.previous, Source: s, RootSize: size, Written: new(atomic.Int64)})
}

// verify has e2fsck, the kernel and GNU tar agree that the disk holds the tree.
func (d disk) verify(t rapid.TB, archive []byte) {
	check(t, d.Mounted(func(dir string) error {
		run(t, archive, "tar", "--compare", "--numeric-owner", "-C", dir, "-f", "-")
		for r := tar.NewReader(bytes.NewReader(archive)); ; {
			h, err := r.Next()
			if err != nil {
				return nil
			}
			for key, want := range h.PAXRecords {
				if name, ok := strings.CutPrefix(key, "SCHILY.xattr."); ok {
					buf := make([]byte, 4096)
					n, err := unix.Lgetxattr(filepath.Join(dir, h.Name), name, buf)
					if err != nil || string(buf[:n]) != want {
						return fmt.Errorf("%q: attribute %s differs (error: %w)", h.Name, name, err)
					}
				}
			}
		}
	}))
	if out := run(t, nil, "e2fsck", "-fn", d.dev.Path()+"p4"); strings.Contains(out, "?") {
		t.Fatalf("e2fsck would change something:\n%s", out)
	}
}

func TestAnyTreeOnAnySizeOfDisk(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		archive := imagetest.System(t, imagetest.Files().Draw(t, "files")...)
		size := rapid.Int64Range(830, 300_000).Draw(t, "MiB") * mib
		d := newDisk(t, size, rapid.SampledFrom([]uint32{512, 4096}).Draw(t, "sector"))
		defer d.close()
		_, err := d.write(t, store(t, dir, archive), size)
		check(t, err)
		d.verify(t, archive)
	})
}

// The tree has what only large ones do: a deep extent tree, data across block groups,
// a directory of many blocks, and several groups of inodes.
func TestALargeTreeOnADiskFullOfNoise(t *testing.T) {
	stripes := bytes.Repeat(append(imagetest.Noise(1, 4096), make([]byte, 4096)...), 1500)
	files := []imagetest.File{
		imagetest.Regular("zeros", make([]byte, 3*mib)),
		imagetest.Regular("stripes", stripes),
		imagetest.Regular("large", bytes.Repeat(imagetest.Noise(2, mib), 200)),
		{Name: "acl", Mode: 0o664, PAXRecords: map[string]string{
			"SCHILY.acl.access": "user::rw-,user:1234:r-x,group::r--,group:99:-w-,mask::rw-,other::r--",
		}},
	}
	for i := range 20_000 {
		files = append(files, imagetest.Regular(fmt.Sprintf("many/%d/%d", i%4, i), nil))
	}
	archive := imagetest.System(t, files...)
	d := newDisk(t, 1330*mib, 512)
	defer d.close()
	noise := imagetest.Noise(3, mib)
	for at := int64(0); at < d.size; at += mib {
		_, err := d.dev.Backing.WriteAt(noise, at)
		check(t, err)
	}
	_, err := d.write(t, store(t, t.TempDir(), archive), 0)
	check(t, err)
	d.verify(t, archive)

	// Fill it, which takes the kernel into every group that was left uninitialised.
	check(t, d.Mounted(func(dir string) error {
		for i := 0; ; i++ {
			sub := filepath.Join(dir, fmt.Sprint("fill", i))
			if err := errors.Join(os.Mkdir(sub, 0o755), os.WriteFile(sub+"/f", noise, 0o644)); errors.Is(err, unix.ENOSPC) && i > 400 {
				return nil
			} else if err != nil {
				return err
			}
		}
	}))
	d.verify(t, archive)
}

// Files are added and removed all along the tree, so that chunks move both ways, and the disk is used in between.
func TestAnUpdateFetchesOnlyWhatIsMissingAndKeepsNothingOfTheUser(t *testing.T) {
	dir := t.TempDir()
	const files, size = 60, 700_000
	rapid.Check(t, func(t *rapid.T) {
		gone := rapid.SliceOfN(rapid.IntRange(0, files-1), 0, 3)
		version := func(label string) ([]byte, int) {
			var list []imagetest.File
			absent := gone.Draw(t, label)
			for i := range files {
				if !slices.Contains(absent, i) {
					list = append(list, imagetest.Regular(fmt.Sprintf("data/%02d", i), imagetest.Noise(byte(i), size)))
				}
			}
			return imagetest.System(t, list...), len(absent)
		}
		first, removed := version("absent at first")
		second, added := version("absent later")
		d := newDisk(t, 1<<30, 512)
		defer d.close()
		old, next := store(t, dir, first), store(t, dir, second)
		_, err := d.write(t, old, 0)
		check(t, err)
		check(t, d.Mounted(func(dir string) error {
			names, _ := filepath.Glob(dir + "/data/*")
			f, err := os.OpenFile(rapid.SampledFrom(names).Draw(t, "edited"), os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			_, err = f.WriteAt([]byte("edit"), size/2)
			return errors.Join(err, f.Close(), os.WriteFile(dir+"/users", []byte("file"), 0o644))
		}))

		next.previous = old.manifest
		_, err = d.write(t, next, 0)
		check(t, err)
		d.verify(t, second)
		if d.Mounted(func(dir string) error { return os.Remove(dir + "/users") }) == nil {
			t.Fatal("the user's file survived")
		}
		// Each change costs its file, and a chunk at either end.
		if limit := int64(1+removed+added) * (size + 2*images.MaxChunkSize); next.fetched.Load() > limit {
			t.Fatalf("fetched %d bytes, more than %d", next.fetched.Load(), limit)
		}
	})
}

func TestFilesThatChangeOrderAreStillRight(t *testing.T) {
	a, b := imagetest.Noise(1, 30*mib), imagetest.Noise(2, 20*mib)
	dir := t.TempDir()
	swapped := imagetest.System(t, imagetest.Regular("1", b), imagetest.Regular("2", a))
	old, next := store(t, dir, imagetest.System(t, imagetest.Regular("1", a), imagetest.Regular("2", b))), store(t, dir, swapped)
	d := newDisk(t, 1<<30, 512)
	defer d.close()
	next.previous = old.manifest
	for _, s := range []stored{old, next} {
		_, err := d.write(t, s, 0)
		check(t, err)
	}
	d.verify(t, swapped)
}

func TestTheDiskIsWholeAndItsIdentifiersAreFresh(t *testing.T) {
	s := store(t, t.TempDir(), imagetest.System(t))
	grub := fstest.MapFS{"grub/boot.img": {Data: make([]byte, 512)}, "grub/core.img": {Data: make([]byte, 9000)}, "grub/BOOTX64.EFI": {Data: []byte("efi")}}
	for _, sector := range []uint32{512, 4096} {
		d := newDisk(t, 100<<30, sector)
		defer d.close()
		seen := map[string]bool{}
		for range 2 {
			id, err := d.write(t, s, 0)
			check(t, err)
			check(t, d.InstallGRUB(grub, imaging.BootEntry{Root: id, System: s.manifest.System, Params: []string{`a="b c"`, "d=$e;'f'"}}))
			check(t, d.Mounted(func(dir string) error {
				var fs unix.Statfs_t
				if err := unix.Statfs(dir, &fs); err != nil || fs.Blocks*4096 < 62<<30 || fs.Blocks*4096 > 64<<30 {
					return fmt.Errorf("the file system has %d blocks, not about 64 GiB (error: %w)", fs.Blocks, err)
				}
				return nil
			}))
			for _, dev := range []string{d.dev.Path(), d.dev.Path() + "p4"} {
				id := run(t, nil, "blkid", "-p", "-o", "value", "-s", "UUID", "-s", "PTUUID", dev)
				if seen[id] || id == "" {
					t.Errorf("%s: identifier %q is not new", dev, id)
				}
				seen[id] = true
			}
		}
		// No more than old systems' fsck and GRUB know.
		const features = " has_journal ext_attr dir_index filetype extent flex_bg sparse_super large_file huge_file uninit_bg dir_nlink extra_isize\n"
		if out := run(t, nil, "dumpe2fs", "-h", d.dev.Path()+"p4"); !strings.Contains(out, features) {
			t.Errorf("dumpe2fs: %s", out)
		}
		if out := run(t, nil, "sgdisk", "-v", d.dev.Path()); !strings.Contains(out, "No problems found") {
			t.Errorf("sgdisk: %s", out)
		}
		run(t, nil, "partx", "-a", "-n", "2", d.dev.Path())
		run(t, nil, "fsck.fat", "-n", d.dev.Path()+"p2")
		config := run(t, nil, "mtype", "-i", d.dev.Path()+"p2", "::/grub/grub.cfg")
		if want := `'a=b c' 'd=$e;'\''f'\'''`; !strings.Contains(config, want) {
			t.Errorf("grub.cfg lacks %s:\n%s", want, config)
		}
	}
}

func TestADamagedChunkLeavesNoFileSystem(t *testing.T) {
	s := store(t, t.TempDir(), imagetest.System(t, imagetest.Regular("data", imagetest.Noise(1, 4*mib))))
	d := newDisk(t, 1<<30, 512)
	defer d.close()
	_, err := d.write(t, s, 0)
	check(t, err)
	s.damage = 3
	if _, err := d.write(t, s, 0); !errors.Is(err, images.ErrDamaged) {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
	if d.Mounted(func(string) error { return nil }) == nil {
		t.Fatal("a half-written file system was mounted")
	}
}

func TestNoRAIDOrLVMSignatureSurvivesADeployment(t *testing.T) {
	d := newDisk(t, 4<<30, 512)
	defer d.close()
	run(t, nil, "sgdisk", "-n1:2G:+1G", d.dev.Path())
	// LVM's label, and the superblocks of md 1.2, 0.90 and 1.0.
	places := []int64{2<<30 + 512, 2<<30 + 4096, 3<<30 - 64<<10, 3<<30 - 8<<10}
	for _, at := range places {
		_, err := d.dev.Backing.WriteAt([]byte("LABELONE"), at)
		check(t, err)
	}
	_, err := d.write(t, store(t, t.TempDir(), imagetest.System(t)), 1<<30)
	check(t, err)
	for _, at := range places {
		found := make([]byte, 8)
		if _, err := d.dev.Backing.ReadAt(found, at); err != nil || string(found) == "LABELONE" {
			t.Errorf("the one at %d: %q, %v", at, found, err)
		}
	}
}

func TestContentsAndWipe(t *testing.T) {
	d := newDisk(t, 1<<30, 512)
	defer d.close()
	expect := func(want string) {
		t.Helper()
		lines, err := d.Contents()
		check(t, err)
		if got := strings.Join(lines, "; "); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	expect("")
	run(t, nil, "sgdisk", "-n1:0:+100M", "-n2:0:+20M", d.dev.Path())
	run(t, nil, "mkfs.ext4", "-qF", "-L", "thesis", "-E", "nodiscard,offset=1048576", d.dev.Path(), "100M")
	expect(`partition 1: 100 MiB, ext2/3/4 "thesis"; partition 2: 20 MiB, data of an unknown kind`)
	check(t, d.Wipe())
	if out, _ := exec.Command("blkid", "-p", "-O", "1048576", d.dev.Path()).Output(); len(out) > 0 {
		t.Errorf("a signature survived: %s", out)
	}
	_, err := d.dev.Backing.WriteAt([]byte("data"), 512*mib)
	check(t, err)
	expect("no partition table: data of an unknown kind")
}
