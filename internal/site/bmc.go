package site

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/internal/hclfile"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// From IPMI 2.0.
const (
	defaultBMCPort    = 623
	maxUsernameLength = 16
	maxPasswordLength = 20
	maxCipherSuite    = 19
)

// BMC says how to reach a node's management controller.
type BMC struct {
	Addr         netip.AddrPort
	Username     string
	PasswordFile string
	Redfish      bool
	CAFile       string // of Redfish; without one, its key is pinned
	System       string // of Redfish
	CipherSuite  int    // 0 to find out
	Where        string // the position of password_file, as in "site.hcl:14"
}

// Password reads the password file. It does so at each call, so that a new
// password needs no restart and none is held in the site.
func (b BMC) Password() (string, error) {
	password, err := readPassword(b.PasswordFile)
	if len(password) > maxPasswordLength && !b.Redfish {
		err = fmt.Errorf("%s holds more than the %d bytes that IPMI allows", b.PasswordFile, maxPasswordLength)
	}
	if err != nil {
		return "", fmt.Errorf("BMC password: %w; check password_file at %s", err, b.Where)
	}
	return password, nil
}

func readPassword(path string) (string, error) {
	content, err := readPasswordFile(path)
	if err != nil {
		return "", err
	}
	switch password := strings.TrimRight(usertext.Decode(content), "\n"); {
	case password == "":
		return "", fmt.Errorf("%s is empty", path)
	case strings.ContainsAny(password, "\n\x00"):
		return "", fmt.Errorf("%s must hold only the password, on one line", path)
	default:
		return password, nil
	}
}

func readPasswordFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	// Opening a pipe would block, and it could be read only once.
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return usertext.ReadFile(path, 4096)
}

type bmcBlock struct {
	Range        hcl.Range      `hcl:",def_range"`
	FirstIP      *hcl.Attribute `hcl:"first_ip"`
	IPs          *hcl.Attribute `hcl:"ips"`
	Port         *hcl.Attribute `hcl:"port"`
	Username     *hcl.Attribute `hcl:"username"`
	PasswordFile *hcl.Attribute `hcl:"password_file"`
	Protocol     *hcl.Attribute `hcl:"protocol"`
	CAFile       *hcl.Attribute `hcl:"ca_file"`
	System       *hcl.Attribute `hcl:"system"`
	CipherSuite  *hcl.Attribute `hcl:"cipher_suite"`
}

// decodeLogin returns all but the address. It adds the password file to checked.
func (b *bmcBlock) decodeLogin(d *hclfile.Decoder, checked map[string]bool) BMC {
	bmc := BMC{CipherSuite: intOr(d.Optional(b.CipherSuite), 0, maxCipherSuite, 0)}
	bmc.Redfish = choice(d.Optional(b.Protocol), "ipmi", "redfish") == "redfish"
	bmc.CAFile, _ = d.Optional(b.CAFile).Path()
	bmc.System, _ = d.Optional(b.System).Text()
	for _, attr := range []*hcl.Attribute{b.CAFile, b.System} {
		if attr != nil && !bmc.Redfish {
			d.Report(attr.Range, "Unsupported argument", attr.Name+` needs protocol = "redfish"`)
		}
	}
	bmc.Username, _ = d.Required(b.Username, b.Range, `username = "admin"`).Text(bmc.checkUsername)

	file := d.Required(b.PasswordFile, b.Range, `password_file = "/etc/deployer/bmc-password"`)
	path, ok := file.Path()
	if ok && !checked[path] {
		checked[path] = true
		if _, err := readPasswordFile(path); err != nil {
			file.Check(fmt.Errorf("%w; put the BMC password in a file that the server can read", err))
		}
	}
	bmc.PasswordFile, bmc.Where = path, hclfile.Where(file.Range)
	return bmc
}

func (b *bmcBlock) decodeAddresses(d *hclfile.Decoder, count int, redfish bool) ([]address, bool) {
	port := uint16(intOr(d.Optional(b.Port), 1, 65535, int(usualPort(redfish))))
	return decodeAddresses(d, b.Range, b.FirstIP, b.IPs, count, func(text string) (netip.AddrPort, error) {
		return parseBMCAddress(strings.TrimSpace(text), port)
	})
}

func usualPort(redfish bool) uint16 {
	if redfish {
		return 443
	}
	return defaultBMCPort
}

func parseBMCAddress(text string, port uint16) (netip.AddrPort, error) {
	ip, err := netip.ParseAddr(text)
	if err != nil {
		var both netip.AddrPort
		both, err = netip.ParseAddrPort(text)
		ip, port = both.Addr(), both.Port()
	}
	if err != nil || !isUnicast(ip) || port == 0 {
		return netip.AddrPort{}, fmt.Errorf(`%q is not the address of a BMC; write one such as "10.1.1.1" or "10.1.1.1:623"`, text)
	}
	return netip.AddrPortFrom(ip.Unmap(), port), nil
}

func (b BMC) checkUsername(name string) error {
	if name == "" || len(name) > maxUsernameLength && !b.Redfish {
		return fmt.Errorf("an IPMI user name has 1 to %d bytes, and %q has %d", maxUsernameLength, name, len(name))
	}
	if strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("the user name contains a control character; remove it")
	}
	return nil
}
