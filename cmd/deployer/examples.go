package main

import (
	"strings"

	"github.com/spf13/cobra"
)

// examples are by command. A test checks each against the command's flags.
var examples = map[string][]string{
	"": {
		"deployer deploy -e debian-mpi -n node-[1-4]",
		"deployer ssh node-1",
	},
	"audit":  {"deployer audit -n node-3 --since 7d"},
	"backup": {"sudo deployer backup /srv/backup/deployer.tar"},
	"cancel": {"deployer cancel 12"},
	"console": {
		"deployer console node-1",
		"deployer console node-1 --log",
	},
	"cp": {
		"deployer cp hello.c node-[1-4]:",
		"deployer cp node-[1-4]:/root/results out/",
	},
	"deploy": {
		"deployer deploy -e debian-mpi -n node-[1-4]",
		"deployer deploy -e ./mine.hcl -f $OAR_NODEFILE --var mtu=9000 --min-nodes 30",
		"deployer deploy --settings-only --var mtu=1500",
		"deployer deploy --retry 12",
		"deployer deploy --replay figure-3.json -n node-[1-4]",
	},
	"doctor": {"sudo deployer doctor"},
	"env build": {
		"deployer env build mine.hcl",
		"deployer env build debian-mpi --fresh",
	},
	"env diff": {
		"deployer env diff debian-mpi tuned",
		"deployer env diff tuned@1 tuned@2",
	},
	"env export": {
		"deployer env export tuned@2 -o tuned.tar",
		"deployer env export --deployment 12 -o paper.tar",
		"deployer env export tuned --push registry.example.org/group/tuned:2",
		"deployer env export tuned --kadeploy for-grid5000",
	},
	"env import": {
		"deployer env import paper.tar --dir paper",
		"deployer env import --from registry registry.example.org/group/tuned:2",
		"deployer env import --from kadeploy mine.yaml > mine.hcl",
	},
	"env list":    {"deployer env list --all"},
	"env lock":    {"deployer env lock mine.hcl"},
	"env pin":     {"deployer env pin tuned@2"},
	"env publish": {"deployer env publish alice/tuned@2 --name tuned-mpi"},
	"env remove": {
		"deployer env remove tuned@1 tuned@2",
		"deployer env remove --all tuned",
	},
	"env share": {"deployer env share tuned@2 --user bob --group physics"},
	"env show": {
		"deployer env show debian-mpi",
		"deployer env show --source debian-mpi > mine.hcl",
	},
	"env unpin":    {"deployer env unpin tuned@2"},
	"env unshare":  {"deployer env unshare tuned@2 --user bob"},
	"env validate": {"deployer env validate mine.hcl --var mtu=9000"},
	"exec": {
		"deployer exec -n node-[1-4] -- uname -r",
		"deployer exec -n node-[1-4] -- 'dmesg | tail -1'",
	},
	"extend":    {"deployer extend --for 30m"},
	"hook":      {"deployer hook slurm poll"},
	"init":      {"sudo deployer init --interface eno2"},
	"kit build": {"sudo deployer kit build --fresh"},
	"lab down":  {"sudo deployer lab down"},
	"lab up":    {"sudo deployer lab up --nodes 2"},
	"login":     {"deployer login < token"},
	"logs": {
		"deployer logs --follow",
		"deployer logs 12 -n node-3",
	},
	"nodes":       {"deployer nodes --where 'memory_gb >= 256' --properties"},
	"nodes add":   {"sudo deployer nodes add rack-3.csv"},
	"nodes adopt": {"sudo deployer nodes adopt -n node-[1-4]"},
	"nodes clean": {"sudo deployer nodes clean -n node-[1-4]"},
	"nodes discover": {
		"deployer nodes discover --names 'compute-0-[0-107]' --bmcs '10.1.0.[1-108]'",
		"deployer nodes discover --replace compute-0-17",
	},
	"nodes drain": {"sudo deployer nodes drain -n node-3 --reason 'bad fan'"},
	"nodes groups": {
		"deployer nodes groups",
		"deployer nodes groups mine",
	},
	"nodes inventory": {"deployer nodes inventory > inventory.json"},
	"nodes resume":    {"sudo deployer nodes resume -n node-3"},
	"nodeset expand":  {"deployer nodeset expand 'node-[1-8]!node-3'"},
	"nodeset fold":    {"deployer nodeset fold -f $OAR_NODEFILE"},
	"power": {
		"deployer power cycle -n node-1",
		"deployer power draw --every 5s --for 1h > watts.csv",
	},
	"reboot": {
		"deployer reboot -n node-1",
		"deployer reboot --rescue -n node-1",
	},
	"record": {"deployer record 12 > figure-3.json"},
	"release": {
		"deployer release",
		"deployer release 12",
	},
	"reload":       {"sudo deployer reload"},
	"reservations": {"deployer reservations --since 7d"},
	"reserve": {
		"deployer reserve -n node-[1-4] --for 2h",
		"deployer reserve --count 8 --where 'gpu != \"none\"' --same cpu_model --at 19:00 --for 12h -e debian-mpi",
	},
	"restore": {
		"sudo deployer restore deployer.tar",
		"sudo deployer restore --whole deployer.tar",
	},
	"run":   {"deployer run -e debian-mpi --count 4 --for 2h --send app --collect results -- mpirun ./app"},
	"serve": {"sudo deployer serve --site /etc/deployer/site.hcl --json"},
	"snapshot": {
		"deployer snapshot node-1 --name tuned --exclude /root/data --exclude '*.o'",
		"deployer snapshot node-1 --name final --on-release",
	},
	"ssh": {
		"deployer ssh node-1",
		"deployer ssh node-1 mpirun hostname",
		"deployer ssh node-1 -L 8888:localhost:8888",
	},
	"ssh-config": {
		"deployer ssh-config > nodes.conf",
		"rsync -e 'ssh -F nodes.conf' -a src node-1:",
	},
	"stats": {"deployer stats --last 20"},
	"status": {
		"deployer status",
		"deployer status 12 --nodes failed",
		"deployer status --all",
	},
	"store check":  {"sudo deployer store check"},
	"store gc":     {"sudo deployer store gc"},
	"store usage":  {"deployer store usage"},
	"token create": {"deployer token create --for 90d | ssh front deployer login"},
	"token list":   {"deployer token list"},
	"token revoke": {"deployer token revoke 3"},
	"usage":        {"deployer usage --since 2027-01-01 --until 2027-02-01"},
	"verify":       {"deployer verify -n node-[1-4]"},
	"version":      {"deployer version"},
	"wait":         {"deployer wait 12"},
	"web": {
		"deployer web",
		"deployer web --port 8645",
	},
}

// addExamples gives a command that only holds others the first example of each.
func addExamples(cmd *cobra.Command) []string {
	own := examples[strings.TrimSpace(strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()))]
	var firsts []string
	for _, sub := range cmd.Commands() {
		theirs := addExamples(sub)
		firsts = append(firsts, theirs[:min(len(theirs), 1)]...)
	}
	if own == nil {
		own = firsts
	}
	if own != nil {
		cmd.Example = "  " + strings.Join(own, "\n  ")
	}
	return own
}
