package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/testenv/qemu"
)

type bootResult struct {
	Case          string     `json:"case"`
	FirmwareBoots int        `json:"firmware_boots"` // in all of deployer's runs
	Delays        []bootRace `json:"delays"`
}

type bootRace struct {
	FirmwareSeconds float64 `json:"firmware_delay_seconds"`
	Deployer        sample  `json:"deployer"`
	Sequence        sample  `json:"power_cycle_pxe_tar_kexec"`
	Speedup         float64 `json:"speedup"`
}

// workshop is a directory with the programs, a boot kit, a user's key and the labs.
type workshop struct {
	ctx       context.Context
	dir, tar  string
	runs      int
	firmwares int
}

func (w *workshop) path(name string) string { return filepath.Join(w.dir, name) }

// benchBoot times the way from a command to a login as root on a QEMU node. Each run has a node of its own.
func benchBoot(ctx context.Context, o options) (result bootResult, err error) {
	w := &workshop{ctx: ctx, runs: o.times(3)}
	if w.tar, err = buildTar(ctx, o.tar, bootTree); err != nil {
		return result, err
	}
	if w.dir, err = os.MkdirTemp("", "bench"); err != nil {
		return result, err
	}
	defer os.RemoveAll(w.dir)
	self, err := os.Executable()
	if err != nil {
		return result, err
	}
	if err := shell(ctx, nil, `cd "$DIR"; cp "$BIN"/deployer{,-agent} .; ./deployer kit build --dir kit; cp -r kit their-kit
		ssh-keygen -qt ed25519 -N '' -f key; zstd -q -T0 -o tar.zst <"$TAR"`, "DIR="+w.dir, "BIN="+filepath.Dir(self), "TAR="+w.tar); err != nil {
		return result, err
	}
	for _, delay := range []time.Duration{0, 200 * time.Second} {
		fmt.Println("firmware delay:", delay)
		race := bootRace{FirmwareSeconds: delay.Seconds()}
		if race.Deployer, err = w.inLab("deployer", "kit", delay, w.standBy, w.fromStandby); err != nil {
			return result, err
		}
		if race.Sequence, err = w.inLab("power cycle, PXE, tar, kexec", "their-kit", delay, nil, w.throughFirmware); err != nil {
			return result, err
		}
		race.Speedup = speedup(race.Sequence.Seconds, race.Deployer.Seconds)
		result.Delays = append(result.Delays, race)
	}
	result.Case, result.FirmwareBoots = "boot", w.firmwares
	return result, nil
}

// inLab takes the median of a measurement over the nodes of a new lab, one after the other.
func (w *workshop) inLab(name, kit string, delay time.Duration, prepare func(*qemu.Lab) error, run func(*qemu.Lab, string) (sample, error)) (_ sample, err error) {
	config := qemu.Config{Dir: w.path("lab"), Deployer: w.path("deployer"), KitDir: w.path(kit), FirmwareDelay: delay}
	for i := range w.runs {
		config.Nodes = append(config.Nodes, qemu.Node{Name: fmt.Sprint("node-", i+1)})
	}
	lab, err := qemu.Up(w.ctx, config)
	if err != nil {
		return sample{}, err
	}
	defer func() { err = errors.Join(err, lab.Down()) }()
	if prepare != nil {
		if err := prepare(lab); err != nil {
			return sample{}, err
		}
	}
	var s series
	for _, n := range config.Nodes {
		if err := s.take(name, func() (sample, error) { return run(lab, n.Name) }); err != nil {
			return sample{}, fmt.Errorf("%w\n%s", err, qemu.Tail(lab.Console(n.Name), 40))
		}
		if err := w.deployer(lab, io.Discard, "power", "off", "-n", n.Name); err != nil {
			return sample{}, err
		}
	}
	return s.median(), nil
}

func (w *workshop) deployer(lab *qemu.Lab, out io.Writer, args ...string) error {
	cmd := exec.CommandContext(w.ctx, w.path("deployer"), args...)
	cmd.Env = append(os.Environ(), "DEPLOYER_SERVER="+lab.Socket(), "XDG_CONFIG_HOME="+w.path("config"))
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	return cmd.Run()
}

// standBy leaves the nodes in the agent, with blank disks, and the image on the server.
func (w *workshop) standBy(lab *qemu.Lab) error {
	tar, err := os.Open(w.tar)
	if err != nil {
		return err
	}
	defer tar.Close()
	server := client.New(lab.Socket())
	image, err := server.Upload(w.ctx, "bench", tar)
	if err != nil {
		return err
	}
	if _, err := server.Register(w.ctx, api.Definition{Name: "bench", Image: image.Digest, Source: "environment \"bench\" {\nimage { tarball = \"bench.tar\" }\n}"}); err != nil {
		return err
	}
	return w.deployer(lab, io.Discard, "nodes", "adopt", "--yes", "-n", firstNodes(w.runs))
}

func (w *workshop) fromStandby(lab *qemu.Lab, node string) (sample, error) {
	starts := func() int {
		console, _ := os.ReadFile(lab.Console(node))
		return bytes.Count(console, []byte("SeaBIOS"))
	}
	before := starts()
	if before == 0 {
		return sample{}, errors.New("the console does not show when firmware runs")
	}
	defer func() { w.firmwares += starts() - before }()
	return measure(func() error {
		if err := w.deployer(lab, io.Discard, "deploy", "-e", "bench", "-n", node, "-k", w.path("key.pub")); err != nil {
			return err
		}
		return w.login(lab, node)
	})
}

// login returns when root has run a command on the node.
func (w *workshop) login(lab *qemu.Lab, node string) error {
	ctx, cancel := context.WithTimeout(w.ctx, 10*time.Minute)
	defer cancel()
	return execute(lab.Command(ctx, "bash", "-c", `until timeout 0.3 bash -c "</dev/tcp/$0/22" 2>/dev/null; do sleep 0.2; done
		ssh -F /dev/null -i "$1" -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null "root@$0" true`,
		lab.Addr(node).String(), w.path("key")))
}
