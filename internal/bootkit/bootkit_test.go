package bootkit

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/deployer-hpc/deployer/internal/bootkit/initrd"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func mapFS(files map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, content := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return fsys
}

// program writes an ELF file that has one segment.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) string {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	var b bytes.Buffer
	must(t, binary.Write(&b, binary.LittleEndian, header))
	must(t, binary.Write(&b, binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	name := filepath.Join(t.TempDir(), "agent")
	must(t, os.WriteFile(name, b.Bytes(), 0o755))
	return name
}

func TestInstall(t *testing.T) {
	base := mapFS(map[string]string{Kernel: "k", initrdDir + "/lib/a/odd": "odd", initrdDir + "/lib/b": "", BIOSiPXE: "b", UEFIiPXE: "u", Shim: "s", NetGRUB: "g", Versions: "v"})
	dir := t.TempDir()
	wantError(t, Check(dir), "run `deployer kit build`")
	must(t, install(dir, base, []byte("agent"), x86))
	must(t, Check(dir))

	shell := func(dir, script string, stdin io.Reader) string {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Stdin = dir, stdin
		out, err := cmd.Output()
		must(t, err)
		return string(out)
	}
	listing := shell(dir, "mkdir root; zstd -dc <initrd | cpio -i --quiet -D root -f dev/console; cd root; find * -printf '%M %p\\n' | sort -k2; sha256sum --quiet -c sums", nil)
	if diff := cmp.Diff(`drwxr-xr-x dev
-rwxr-xr-x init
drwxr-xr-x lib
drwxr-xr-x lib/a
-rw-r--r-- lib/a/odd
-rw-r--r-- lib/b
dr-xr-xr-x proc
-rw-r--r-- sums
dr-xr-xr-x sys
drwxrwxrwt tmp
`, listing); diff != "" {
		t.Error(diff)
	}

	// The copy that an agent makes of itself is accepted, until any of it changes.
	var archive bytes.Buffer
	must(t, initrd.Archive(&archive, os.DirFS(filepath.Join(dir, "root"))))
	id, copied := shell(dir, "rm -r root; cat id", nil), t.TempDir()
	shell(copied, "tar -x; test -x init", &archive)
	_, err := initrd.Read(os.DirFS(copied), id)
	must(t, err)
	shell(copied, "echo >lib/b", nil)
	_, err = initrd.Read(os.DirFS(copied), id)
	wantError(t, err, "not the server's present one")

	base[Kernel].Data = []byte("new")
	delete(base, Versions)
	wantError(t, install(dir, base, nil, x86), Versions)
	kernel, err := os.ReadFile(filepath.Join(dir, Kernel))
	must(t, err)
	if left, _ := os.ReadDir(dir); string(kernel) != "k" || len(left) != len(x86.files()) {
		t.Errorf("a failure left the kernel %q among %v", kernel, left)
	}
	must(t, os.Truncate(filepath.Join(dir, Initrd), 0))
	wantError(t, Check(dir), "has no initrd")
}

func TestBuildRefusesAnAgentThatCannotRun(t *testing.T) {
	for _, agent := range []string{program(t, elf.EM_X86_64, elf.PT_INTERP), program(t, elf.EM_AARCH64, elf.PT_LOAD), "bootkit_test.go"} {
		wantError(t, Build(t.Context(), t.TempDir(), Options{Agent: agent}), "CGO_ENABLED=0")
	}
}

func TestBuildShowsAptsLines(t *testing.T) {
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("no_proxy", "127.0.0.1")
	opts := Options{Agent: program(t, elf.EM_X86_64, elf.PT_LOAD), Mirror: mirror.URL, SecurityMirror: mirror.URL, Log: io.Discard}
	wantError(t, Build(t.Context(), t.TempDir(), opts), "does not have a Release file")
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestModuleChoice(t *testing.T) {
	index, err := readIndex(mapFS(map[string]string{
		"modules.dep": `kernel/fs/ext4/ext4.ko.xz: kernel/fs/jbd2/jbd2.ko.xz
kernel/fs/jbd2/jbd2.ko.xz:
kernel/crypto/crc32c_generic.ko.xz:
kernel/arch/x86/crypto/crc32c-intel.ko.xz:
kernel/drivers/net/ethernet/mellanox/mlxsw/mlxsw_core.ko.xz:
kernel/drivers/net/wireless/intel/iwlwifi.ko.xz:
kernel/drivers/scsi/st.ko.xz:
kernel/drivers/scsi/stex.ko.xz:
`,
		"modules.softdep": "# A comment.\nsoftdep ext4 pre: crypto-crc32c\n",
		"modules.alias":   "alias crypto-crc32c crc32c_generic\nalias crypto-crc32c crc32c_intel\nalias pci:v8086* iwlwifi\n",
	}))
	must(t, err)
	if diff := cmp.Diff([]string{
		"kernel/arch/x86/crypto/crc32c-intel.ko.xz", "kernel/crypto/crc32c_generic.ko.xz",
		"kernel/drivers/scsi/stex.ko.xz", "kernel/fs/ext4/ext4.ko.xz", "kernel/fs/jbd2/jbd2.ko.xz",
	}, index.closure(wanted)); diff != "" {
		t.Error(diff)
	}
}

func TestFirmwareStatesItsSize(t *testing.T) {
	files := initrd.Files{}
	must(t, compressFirmware(files, mapFS(map[string]string{"tigon/tg3.bin": "tiny", "wifi.bin": "x"}), []string{"tigon/*.bin", "unpackaged.bin"}))
	var header zstd.Header
	must(t, header.Decode(files["lib/firmware/tigon/tg3.bin.zst"]))
	if len(files) != 1 || !header.HasFCS || header.FrameContentSize != 4 {
		t.Errorf("%d files, with the header %+v", len(files), header)
	}
}
