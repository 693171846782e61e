package site

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/zclconf/go-cty/cty"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

const smallSite = `network "provision" {
  interface = "eno1"
  subnet    = "10.0.0.0/22"
  gateway   = "10.0.0.1"
}
nodes "n[10,9]" {
  macs     = ["52:54:00:00:00:0a", "52:54:00:00:00:09"]
  first_ip = "10.0.1.1"
  bmc {
    first_ip      = "10.1.1.1"
    username      = "admin"
    password_file = "bmc-password"
  }
}
`

func write(t testing.TB, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func writeSite(t testing.TB, src string) string {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "bmc-password"), "secret\n")
	write(t, filepath.Join(dir, "site.hcl"), src)
	return filepath.Join(dir, "site.hcl")
}

func mustLoad(t *testing.T, src string) *Site {
	t.Helper()
	s, err := Load(writeSite(t, src))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func mac(last byte) net.HardwareAddr { return net.HardwareAddr{0x52, 0x54, 0, 0, 0, last} }

var siteOptions = cmp.Options{
	cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{}, netip.Prefix{}),
	cmpopts.IgnoreFields(Site{}, "Nodes"),
	cmpopts.IgnoreUnexported(Site{}),
	cmp.Comparer(cty.Value.RawEquals),
}

func TestDefaults(t *testing.T) {
	s := mustLoad(t, smallSite)
	want := &Site{
		Path: s.Path, StateDir: "/var/lib/deployer", Socket: "/run/deployer/deployer.sock", KitDir: "/var/lib/deployer/kit",
		Attempts: 3, Quota: 100 << 30, PowerOnRate: 20, Cleaning: Cleaning{Then: ThenStandby, Hold: time.Hour}, Schedulers: map[string]*Scheduler{},
		Reservations: Reservations{MaxLength: 7 * 24 * time.Hour, MaxAdvance: 90 * 24 * time.Hour, Warning: 5 * time.Minute},
		Timeouts: Timeouts{
			Power: 2 * time.Minute, Firmware: 10 * time.Minute, Agent: 5 * time.Minute,
			Stall: 2 * time.Minute, Kexec: 5 * time.Minute, Postinstall: 30 * time.Minute, Snapshot: 15 * time.Minute, Boot: 15 * time.Minute,
		},
		Networks: []*Network{{
			Name: "provision", Kind: Provision, Interface: "eno1", Subnet: netip.MustParsePrefix("10.0.0.0/22"),
			Gateway: netip.MustParseAddr("10.0.0.1"), MTU: 1500, BootPort: 8680, AgentPort: 8643,
		}},
	}
	if diff := cmp.Diff(want, s, siteOptions); diff != "" {
		t.Error(diff)
	}
	// n9 is written second, so it has the second addresses, and sorts first.
	if diff := cmp.Diff(&Node{
		Name: "n9", MACs: []net.HardwareAddr{mac(9)}, IP: netip.MustParseAddr("10.0.1.2"), Network: s.Networks[0],
		Properties: map[string]cty.Value{}, Console: "ttyS0,115200",
		BMC: BMC{
			Addr: netip.MustParseAddrPort("10.1.1.2:623"), Username: "admin",
			PasswordFile: filepath.Join(filepath.Dir(s.Path), "bmc-password"), Where: "site.hcl:12",
		},
	}, s.Nodes[0], siteOptions); diff != "" {
		t.Error(diff)
	}
}

func TestDocumentedExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/site.md")
	if err != nil {
		t.Fatal(err)
	}
	example := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindSubmatch(page)
	if example == nil {
		t.Fatal("the page has no example")
	}
	s := mustLoad(t, string(example[1]))
	if len(s.Nodes) != 6 || s.AdminGroup != "hpc-admins" || s.Timeouts.Firmware != 15*time.Minute ||
		s.Mirrors.Debian != "http://mirror.example.org/debian" || s.Networks[0].DNS[0].String() != "10.0.0.1" {
		t.Errorf("got %+v", s)
	}
	if diff := cmp.Diff(&Node{
		Name: "gpu-2", MACs: []net.HardwareAddr{mac(0x21), mac(0x22)}, IP: netip.MustParseAddr("10.0.2.7"), Network: s.Networks[0],
		Properties: map[string]cty.Value{"gpu": cty.StringVal("A100"), "memory_gb": cty.NumberIntVal(256)},
		Interfaces: []Interface{{Network: s.Nodes[1].Interfaces[0].Network, IP: netip.MustParseAddr("10.2.2.2"), Device: "ib0"}},
		Firmware:   "uefi", Console: "ttyS1,115200", RootSize: 128 << 30, Scheduler: &Scheduler{Kind: "slurm", Account: "slurm", Grace: 5 * time.Minute},
		Disks: []DiskRule{{Use: DiskSystem, Path: "pci-0000:00:1f.2-ata-1"}, {Use: DiskKeep, Model: "Samsung*"}},
		BMC:   BMC{Addr: netip.MustParseAddrPort("10.1.2.7:6230"), Username: "admin", CipherSuite: 17},
	}, s.Nodes[1], siteOptions, cmpopts.IgnoreFields(DiskRule{}, "Where"), cmpopts.IgnoreFields(BMC{}, "Where", "PasswordFile")); diff != "" {
		t.Error(diff)
	}
}

func TestLookups(t *testing.T) {
	for _, spelling := range []string{"52:54:00:00:00:0A", "52-54-00-00-00-0a", "5254.0000.000a", "52540000000A"} {
		s := mustLoad(t, strings.Replace(smallSite, "52:54:00:00:00:0a", spelling, 1))
		byName, _ := s.Node("N10")
		byMAC, _ := s.NodeByMAC(mac(10))
		if want := s.Nodes[1]; byName != want || byMAC != want {
			t.Errorf("%s: found %v and %v", spelling, byName, byMAC)
		}
	}
}

func TestInvalidSites(t *testing.T) {
	const (
		top      = `network "provision" {`
		firstIP  = `first_ip = "10.0.1.1"`
		bmcIP    = `first_ip      = "10.1.1.1"`
		lastMAC  = `"52:54:00:00:00:09"`
		bothName = "n10 (site.hcl:6) and n9 (site.hcl:6) have the same "
	)
	network := func(name, subnet string) string {
		return fmt.Sprintf("network %q {\ninterface = \"eno2\"\nsubnet = %q\n}\n%s", name, subnet, top)
	}
	for _, c := range []struct{ old, new, want string }{
		{smallSite, "", "Missing network block"},
		{top, "attempts = 0\n" + top, "use 1 to 100"},
		{top, `socket = "/` + strings.Repeat("s", 107) + "\"\n" + top, "too long for a Unix socket"},
		{top, "admins = [\"ann, bob\"]\n" + top, "one name in each string"},
		{top, "timeouts { power = 120 }\n" + top, "with its unit"},
		{top, "mirrors { debian = \"mirror/debian\" }\n" + top, "http or https URL"},
		{top, network("provision", "10.9.0.0/24"), "already defined at site.hcl:1"},
		{top, network("other", "10.0.2.0/24"), "overlaps 10.0.2.0/24"},
		{top, top + "\nchunks_from = \"peers\"", `not one of ["nodes" "server"]`},
		{top, top + "\nboot_port = 8643", "both 8643"},
		{top, top + "\ndomain = \"a b\"", "not a domain name"},
		{`interface = "eno1"`, "", `interface = "eno1"`},
		{"10.0.0.0/22", "10.0.0.1/22", "the subnet itself, 10.0.0.0/22"},
		{"10.0.0.0/22", "fd00::/64", "not an IPv4 subnet"},
		{`"10.0.0.1"`, `"10.0.4.1"`, "outside the subnet"},
		{"n[10,9]", "n[10-9]", "reversed"},
		{"n[10,9]", "n9,n9", "appears twice"},
		{"n[10,9]", "n9,N9", "n9 (site.hcl:6) and N9 (site.hcl:6) have the same name"},
		{"n[10,9]", "n_[1-2]", "cannot be a host name"},
		{"n[10,9]", "n[1-3]", "names 3 nodes, but the list has 2 items"},
		{lastMAC, `"5254.0000.000A"`, bothName + "MAC address 52:54:00:00:00:0a"},
		{lastMAC, `"52:54:00:00:09"`, "not a MAC address"},
		{lastMAC, `"ff:ff:ff:ff:ff:ff"`, "multicast"},
		{lastMAC, `[]`, "n9 has no MAC address"},
		{lastMAC, "[" + lastMAC + "," + lastMAC + "]", "twice"},
		{firstIP, "", "needs first_ip"},
		{firstIP, firstIP + "\nips = []", "remove one"},
		{firstIP, `ips = ["10.0.1.1"]`, "the list has 1 item;"},
		{firstIP, `ips = ["10.0.1.1", "10.0.1.1"]`, bothName + "address 10.0.1.1"},
		{"10.0.1.1", "10.0.1.01", "leading zeros"},
		{"10.0.1.1", "10.0.4.1", "n10: 10.0.4.1 is in no network"},
		{"10.0.1.1", "10.0.0.0", "network address"},
		{"10.0.1.1", "10.0.0.1", "is the gateway"},
		{"10.0.1.1", "10.0.3.254", "n9: 10.0.3.255 is the broadcast address"},
		{firstIP, firstIP + "\nfirmware = \"efi\"", `"bios" or "uefi"`},
		{firstIP, firstIP + "\nconsole = \"ttyS0 init=/bin/sh\"", "not a kernel console"},
		{firstIP, firstIP + "\nroot_size = 64", "with its unit"},
		{firstIP, firstIP + "\nroot_size = \"1,5GiB\"", "not a size"},
		{firstIP, firstIP + "\nproperties = { gpus = [1] }", "a string, a number or a bool"},
		{firstIP, firstIP + "\ndisk \"root\" { wwn = \"x\" }", "unknown use"},
		{firstIP, firstIP + "\ndisk \"keep\" {}", "at least one of"},
		{firstIP, firstIP + "\ndisk \"erase\" { serial = \"\" }", "empty"},
		{firstIP, firstIP + "\ndisk \"keep\" { model = \"a*[\" }", "not a valid pattern"},
		{firstIP, firstIP + "\ndisk \"keep\" { path = \"/dev/sda\" }", "change between boots"},
		{bmcIP, `ips = ["10.1.1.1", "10.1.1.1:623"]`, bothName + "BMC address 10.1.1.1:623"},
		{"10.1.1.1", "10.0.1.2", "n9 (site.hcl:6) and the BMC of n10"},
		{"10.1.1.1", "10.0.1.0", "n10 (site.hcl:6) and the BMC of n9"},
		{"10.1.1.1", "223.255.255.255", "not 2 usable addresses"},
		{`"admin"`, `""`, "1 to 16 bytes"},
		{"bmc-password", "absent", "no such file"},
		{"bmc-password", ".", "not a regular file"},
	} {
		_, err := Load(writeSite(t, strings.Replace(smallSite, c.old, c.new, 1)))
		if _, ok := errors.AsType[*hclfile.Error](err); !ok ||
			!strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "site.hcl line ") {
			t.Errorf("with %s: want a positioned error with %q, got: %v", c.new, c.want, err)
		}
	}
}

func TestPasswordIsReadAtEachUse(t *testing.T) {
	bmc := mustLoad(t, smallSite).Nodes[0].BMC
	for content, want := range map[string]string{
		"one":                        "one",
		"\ufefftwo \r\n":             "two ",
		"\xff\xfeh\x00i\x00\n\x00":   "hi",
		"12345678901234567890\n\n\n": "12345678901234567890",
	} {
		write(t, bmc.PasswordFile, content)
		if got, err := bmc.Password(); err != nil || got != want {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
	for content, want := range map[string]string{
		"\n":                    "is empty",
		"admin\nhunter2\n":      "on one line",
		"hunter2hunter2hunter2": "20 bytes",
	} {
		write(t, bmc.PasswordFile, content)
		_, err := bmc.Password()
		if message := fmt.Sprint(err); !strings.Contains(message, want) ||
			!strings.Contains(message, "password_file at site.hcl:12") || strings.Contains(message, "hunter2") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

// largeSite has 10,000 nodes, perBlock to a block.
func largeSite(perBlock int) string {
	var src strings.Builder
	src.WriteString("network \"all\" {\ninterface = \"eno1\"\nsubnet = \"10.0.0.0/16\"\n}\n")
	for first := 1; first <= 10000; first += perBlock {
		fmt.Fprintf(&src, "nodes \"n[%d-%d]\" {\nmacs = [\n", first, first+perBlock-1)
		for i := range perBlock {
			fmt.Fprintf(&src, "\"5254%08x\",\n", first+i)
		}
		fmt.Fprintf(&src, "]\nfirst_ip = \"10.0.%d.%d\"\nbmc {\nfirst_ip = \"10.1.%[1]d.%[2]d\"\n", first/256, first%256)
		src.WriteString("username = \"admin\"\npassword_file = \"bmc-password\"\n}\n}\n")
	}
	return src.String()
}

func TestLargeSite(t *testing.T) {
	s := mustLoad(t, largeSite(40))
	n, ok := s.NodeByMAC(net.HardwareAddr{0x52, 0x54, 0, 0, 0x27, 0x10})
	if !ok || n != s.Nodes[9999] || n.Name != "n10000" || n.IP.String() != "10.0.39.16" {
		t.Errorf("the last node is %+v", n)
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, perBlock := range []int{1, 40, 10000} {
		b.Run(fmt.Sprint(perBlock, " per block"), func(b *testing.B) {
			path := writeSite(b, largeSite(perBlock))
			for b.Loop() {
				if _, err := Load(path); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestInterfaces(t *testing.T) {
	load := func(blocks string) (*Site, error) {
		return Load(writeSite(t, strings.Replace(smallSite, "  bmc {", strings.ReplaceAll(blocks, ";", "\n")+"\n  bmc {", 1)+`
network "data" {
  kind   = "ethernet"
  subnet = "10.2.0.0/24"
}
network "tagged" {
  kind   = "ethernet"
  subnet = "10.3.0.0/24"
  vlan   = 7
}`))
	}
	const pairs = `macs = [["02:00:00:00:00:01", "02:00:00:00:00:02"], ["02:00:00:00:00:03", "02:00:00:00:00:04"]]`
	const bonded = `interface "data" {;first_ip = "10.2.0.1";bond = "802.3ad";` + pairs + ";};"
	s, err := load(bonded + `interface "tagged" { first_ip = "10.3.0.1" }`)
	if err != nil {
		t.Fatal(err)
	}
	if all := s.Nodes[0].AllInterfaces(); len(s.Networks) != 1 || len(all) != 3 || all[1].IP.String() != "10.2.0.2" || len(all[1].MACs) != 2 || all[2].Network.VLAN != 7 {
		t.Errorf("got %+v", all)
	}
	for blocks, want := range map[string]string{
		`interface "other" { first_ip = "10.2.0.1" }`:                                                "Unknown network",
		`interface "data" { first_ip = "10.2.0.1" }`:                                                 "macs =",
		`interface "tagged" { first_ip = "10.2.0.1" }`:                                               "outside the subnet",
		`interface "tagged" { ips = ["10.3.0.1", "10.3.0.1"] }`:                                      "same address",
		`interface "data" {;first_ip = "10.2.0.1";` + pairs + ";}":                                   "add bond",
		bonded + `interface "tagged" {;first_ip = "10.3.0.1";bond = "active-backup";` + pairs + ";}": "same macs and bond",
	} {
		if _, err := load(blocks); err == nil || !strings.Contains(strings.Join(strings.Fields(err.Error()), " "), want) {
			t.Errorf("%s: got %v, want %q", blocks, err, want)
		}
	}
}
