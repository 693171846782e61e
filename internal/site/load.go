package site

import (
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/hashicorp/hcl/v2"

	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/internal/hclfile"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// Where the server keeps its state and listens, unless the site file says otherwise.
const (
	DefaultStateDir = "/var/lib/deployer"
	DefaultSocket   = "/run/deployer/deployer.sock"
)

const (
	defaultPowerOnRate = 20
	defaultAttempts    = 3
	defaultQuota       = 100 << 30
	maxSocketPath      = 107 // sun_path in unix(7), less its NUL
)

type fileBody struct {
	StateDir     *hcl.Attribute            `hcl:"state_dir"`
	Socket       *hcl.Attribute            `hcl:"socket"`
	KitDir       *hcl.Attribute            `hcl:"kit_dir"`
	AdminGroup   *hcl.Attribute            `hcl:"admin_group"`
	Admins       *hcl.Attribute            `hcl:"admins"`
	Attempts     *hcl.Attribute            `hcl:"attempts"`
	Quota        *hcl.Attribute            `hcl:"quota"`
	PowerOnRate  *hcl.Attribute            `hcl:"power_on_rate"`
	NTP          *hcl.Attribute            `hcl:"ntp"`
	Mounts       []environments.MountBlock `hcl:"mount,block"`
	Secrets      []secretBlock             `hcl:"secret,block"`
	Mirrors      *mirrorsBlock             `hcl:"mirrors,block"`
	Timeouts     *timeoutsBlock            `hcl:"timeouts,block"`
	Reservations *reservationsBlock        `hcl:"reservations,block"`
	Cleaning     *cleaningBlock            `hcl:"cleaning,block"`
	Web          *webBlock                 `hcl:"web,block"`
	Remote       *remoteBlock              `hcl:"remote,block"`
	Schedulers   []schedulerBlock          `hcl:"scheduler,block"`
	Networks     []networkBlock            `hcl:"network,block"`
	Nodes        []nodesBlock              `hcl:"nodes,block"`
	Machines     []machinesBlock           `hcl:"machines,block"`
}

// Load reads and checks a site file. If the file can be read but is invalid,
// the error is an *hclfile.Error.
func Load(path string) (*Site, error) {
	src, err := usertext.ReadFile(path, hclfile.MaxSiteSize)
	if err != nil {
		return nil, fmt.Errorf("site file: %w", err)
	}
	return Parse(path, src)
}

// Parse is Load for what a file is to hold.
func Parse(path string, src []byte) (*Site, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("site file: %w", err)
	}
	file, err := hclfile.Parse(path, src, hclfile.MaxSiteSize)
	if err != nil {
		return nil, err
	}
	body, err := hclfile.Decode[fileBody](file)
	if err != nil {
		return nil, err
	}

	d := file.NewDecoder(nil)
	s := &Site{
		Path:         absolute,
		Mirrors:      body.Mirrors.decode(d),
		Timeouts:     body.Timeouts.decode(d),
		Reservations: body.Reservations.decode(d),
		Cleaning:     body.Cleaning.decode(d),
		Remote:       body.Remote.decode(d),
		Web:          body.Web.decode(d),
		NTP:          d.Optional(body.NTP).Texts(checkHostName),
		Mounts:       environments.DecodeMounts(d, body.Mounts),
		Secrets:      decodeSecrets(d, body.Secrets),
	}
	for _, n := range decodeNetworks(d, body.Networks) {
		if n.Kind == Provision {
			s.Networks = append(s.Networks, n)
		} else {
			s.DataNetworks = append(s.DataNetworks, n)
		}
	}
	body.decodeServer(d, s)
	if len(s.Networks) == 0 {
		d.Report(file.Start(), "Missing network block", `add a block network "provision" with an interface and a subnet`)
	}
	// A broken network would make every one of its nodes look wrong.
	if err := d.Err(); err != nil {
		return nil, err
	}
	if decodeNodes(d, body.Nodes, body.Machines, s); d.Err() == nil {
		decodeSchedulers(d, body.Schedulers, s)
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	return s, nil
}

func (b *fileBody) decodeServer(d *hclfile.Decoder, s *Site) {
	s.StateDir = pathOr(d.Optional(b.StateDir), DefaultStateDir)
	s.KitDir = pathOr(d.Optional(b.KitDir), filepath.Join(s.StateDir, "kit"))
	socket := d.Optional(b.Socket)
	if s.Socket = pathOr(socket, DefaultSocket); len(s.Socket) > maxSocketPath {
		socket.Check(fmt.Errorf("%s is too long for a Unix socket; use a path of at most %d bytes", s.Socket, maxSocketPath))
	}
	s.AdminGroup, _ = d.Optional(b.AdminGroup).Text(checkAccount)
	s.Admins = d.Optional(b.Admins).Texts(checkAccount)
	s.Attempts = intOr(d.Optional(b.Attempts), 1, 100, defaultAttempts)
	s.PowerOnRate = intOr(d.Optional(b.PowerOnRate), 1, 100_000, defaultPowerOnRate)
	s.Quota = defaultQuota
	if quota, ok := hclfile.Parsed(d.Optional(b.Quota), usertext.Size); ok {
		s.Quota = quota
	}
}

// Directory services allow more than useradd does, such as "domain admins".
var accountPattern = regexp.MustCompile(`^[^\s:,\pC]([^:,\pC]*[^\s:,\pC])?$`)

func checkAccount(name string) error {
	if !accountPattern.MatchString(name) {
		return fmt.Errorf("%q is not the name of a user or group; give one name in each string", name)
	}
	return nil
}
