package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/deployer-hpc/deployer/ipmi"
)

const (
	bmcProgram = "ipmi_sim"
	bmcUser    = "admin"
	// No secret: the BMCs listen only inside the lab's namespace.
	bmcPassword     = "lab-bmc-secret"
	bmcStartTimeout = time.Minute
)

// See ipmi_lan(5).
const bmcConfig = `name "bmc"
set_working_mc 0x20
startlan 1
  addr %s %d
  priv_limit admin
  allowed_auths_callback md5
  allowed_auths_user md5
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid %032x
endlan
chassis_control "./deployer %s"
sol "tcp:%s" 115200
user 2 true "%s" "%s" admin 10 md5
`

// See ipmi_sim_cmd(5).
const bmcCommands = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
`

// writeBMC writes ipmi_sim's files. It hands chassis_control to a shell, so
// that has only relative paths, which need no quoting.
func writeBMC(cfg Config, i int) error {
	d, name := dir(cfg.Dir), cfg.Nodes[i].Name
	socket, err := filepath.Rel(d.node(name), d.controlSocket())
	if err != nil {
		return err
	}
	control := strings.Join(helperArgs(helperChassis, socket, name), " ")
	conf := fmt.Sprintf(bmcConfig, bmcAddr(i).Addr(), bmcAddr(i).Port(), i+1, control, serialAddr(i), bmcUser, bmcPassword)
	return errors.Join(
		os.Symlink(cfg.Deployer, filepath.Join(d.node(name), "deployer")),
		os.WriteFile(filepath.Join(d.node(name), "bmc.conf"), []byte(conf), 0o600),
		os.WriteFile(filepath.Join(d.node(name), "bmc.cmd"), []byte(bmcCommands), 0o600))
}

// startBMC returns when the BMC can report its machine's power.
func startBMC(cfg Config, i int) error {
	name := cfg.Nodes[i].Name
	cmd := exec.Command(bmcProgram, "--config-file", "bmc.conf", "--command-file", "bmc.cmd", "--state-dir", ".", "--nostdio", "--nopersist")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir(cfg.Dir).node(name), os.Stderr, os.Stderr
	// A helper built with -race would otherwise linger for a second at each request.
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	sim := watch(cmd)
	ctx, cancel := context.WithTimeout(context.Background(), bmcStartTimeout)
	defer cancel()
	bmc := ipmi.New(ipmi.Config{Addr: bmcAddr(i), Username: bmcUser, Password: func() (string, error) { return bmcPassword, nil }})
	for {
		_, err := bmc.Power(ctx)
		if err == nil {
			return nil
		}
		if !errors.Is(err, ipmi.ErrNoAnswer) || !sim.running() {
			return fmt.Errorf("%s: starting %s: %w", name, bmcProgram, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// chassis is ipmi_sim's chassis_control program.
func chassis(socket, node string, args []string) error {
	command := strings.Join(args, " ")
	operation, ok := map[string]op{
		"get power":        opStatus,
		"get boot":         opStatus,
		"set power 1":      opPowerOn,
		"set power 0":      opPowerOff,
		"set reset 1":      opReset,
		"set boot pxe":     opBootNet,
		"set boot default": opBootDisk, // ipmi_sim's word for the hard disk
		"set boot none":    opBootDisk,
	}[command]
	if !ok {
		return fmt.Errorf("%s: the lab's BMC cannot %s", node, command)
	}
	state, err := call(socket, request{Op: operation, Node: node})
	switch {
	case err != nil:
	case command == "get power" && state.On:
		_, err = fmt.Println("power:1")
	case command == "get power":
		_, err = fmt.Println("power:0")
	case command == "get boot" && state.BootNet:
		_, err = fmt.Println("boot:pxe")
	case command == "get boot":
		_, err = fmt.Println("boot:none")
	}
	return err
}
