package qemu

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ErrNoLab matches a directory in which no lab was ever started.
var ErrNoLab = errors.New("no lab")

// dir is a lab's directory, by absolute path.
type dir string

func (d dir) join(elem ...string) string { return filepath.Join(string(d), filepath.Join(elem...)) }

// config also marks the directory as a lab's, whose files may be deleted.
func (d dir) config() string        { return d.join("lab.json") }
func (d dir) lock() string          { return d.join("lab.lock") }
func (d dir) controlSocket() string { return d.join("lab.sock") }
func (d dir) labLog() string        { return d.join("lab.log") }
func (d dir) site() string          { return d.join("site.hcl") }
func (d dir) serverSocket() string  { return d.join("deployer.sock") }
func (d dir) serverLog() string     { return d.join("server.log") }
func (d dir) state() string         { return d.join("state") }
func (d dir) consoles() string      { return d.join("consoles") }
func (d dir) nodes() string         { return d.join("nodes") }

func (d dir) console(node string) string  { return filepath.Join(d.consoles(), node+".log") }
func (d dir) node(name string) string     { return filepath.Join(d.nodes(), name) }
func (d dir) password(node string) string { return filepath.Join(d.node(node), "bmc-password") }

func (d dir) disk(node string, i int) string { return filepath.Join(d.node(node), diskFile(i)) }

func diskFile(i int) string { return fmt.Sprintf("disk%d.raw", i) }

func (d dir) readConfig() (Config, error) {
	var cfg Config
	data, err := os.ReadFile(d.config())
	if errors.Is(err, fs.ErrNotExist) {
		return cfg, fmt.Errorf("%w in %s; `deployer lab up` starts one", ErrNoLab, d)
	}
	if err != nil {
		return cfg, err
	}
	if err := json.Unmarshal(data, &cfg); err != nil || len(cfg.Nodes) == 0 || cfg.Deployer == "" {
		return cfg, fmt.Errorf("%s does not describe a lab; use another directory", d.config())
	}
	cfg.Dir = string(d) // it may have been moved
	return cfg, nil
}

// claim checks that the directory is empty, or that of a lab that has ended.
func (d dir) claim() error {
	if _, err := d.readConfig(); errors.Is(err, ErrNoLab) {
		entries, err := os.ReadDir(string(d))
		if err == nil && len(entries) > 0 {
			err = fmt.Errorf("%s holds %s and is not a lab's directory; use a new or empty one", d, entries[0].Name())
		}
		return err
	} else if err != nil {
		return err
	}
	pid, err := d.supervisor()
	if err == nil && pid != 0 {
		err = fmt.Errorf("a lab is running in %s; stop it with `deployer lab down`, or use another directory", d)
	}
	return err
}

// populate replaces what an earlier lab left by the files of cfg.
func (d dir) populate(cfg Config) error {
	data, err := json.MarshalIndent(cfg, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(d.config(), data, 0o644); err != nil {
		return err
	}
	if err := errors.Join(d.clean(), removeAll(d.consoles(), d.serverLog(), d.labLog())); err != nil {
		return err
	}
	if err := os.Mkdir(d.consoles(), 0o755); err != nil {
		return err
	}
	for i, n := range cfg.Nodes {
		if err := d.populateNode(cfg, i); err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
	}
	return os.WriteFile(d.site(), siteFile(cfg), 0o644)
}

func (d dir) populateNode(cfg Config, index int) error {
	n := cfg.Nodes[index]
	if err := os.MkdirAll(d.node(n.Name), 0o700); err != nil {
		return err
	}
	for i, disk := range n.Disks {
		path := d.disk(n.Name, i)
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, disk.Size)); err != nil {
			return err
		}
	}
	if n.Firmware == UEFI {
		if err := writeNVRAM(d.node(n.Name), n); err != nil {
			return err
		}
	}
	password := bmcPassword
	if n.WrongPassword {
		password = "not-" + bmcPassword
	}
	return errors.Join(
		os.WriteFile(d.password(n.Name), []byte(password+"\n"), 0o600),
		os.WriteFile(d.console(n.Name), nil, 0o644),
		writeBMC(cfg, index))
}

// clean removes the machines and what the server knew of them. Logs and built images stay.
func (d dir) clean() error {
	paths := []string{d.nodes(), d.controlSocket(), d.serverSocket()}
	entries, err := os.ReadDir(d.state())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), "state.db") {
			paths = append(paths, filepath.Join(d.state(), e.Name()))
		}
	}
	return removeAll(paths...)
}

func removeAll(paths ...string) error {
	var err error
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
