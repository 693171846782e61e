package schedulers

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const gridEngineCell = "/var/lib/gridengine/default/common"

// GridEngine starts sge_qmaster and one stand-in sge_execd per node, on the host
// NODE.standin. An execd needs an address to itself, so jobs run in other network
// namespaces: they reach Unix sockets, but not the test's loopback.
func GridEngine(t testing.TB, config Config) *Cluster {
	t.Helper()
	c := newCluster(t, "sge", "sgeadmin", config, "gridengine-master gridengine-exec gridengine-client",
		"/usr/sbin/sge_qmaster", "/usr/sbin/sge_execd", "/usr/bin/qsub", gridEngineCell)
	c.dialect = gridEngine{t}
	shadow(t, "/var/lib/gridengine", "/var/spool/gridengine")
	t.Cleanup(c.keepGridEngineLogs)

	// Grid Engine checks that a peer's name and address agree, and refuses loopback.
	master, err := os.Hostname()
	check(t, err)
	network := newStandInNetwork(t)
	hosts := fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", standInAddr(0).IP, master)
	var standIns []string
	for i, node := range config.Nodes {
		standIns = append(standIns, node+".standin")
		hosts += fmt.Sprintf("%s %s\n", standInAddr(i+1).IP, standIns[i])
	}
	replaceFile(t, "/etc/hosts", hosts)
	writeFile(t, gridEngineCell+"/act_qmaster", master+"\n", 0o644)

	// SGE_ND keeps the daemons in the foreground.
	c.start("qmaster", c.daemon("root", "env", "SGE_ND=1", "sge_qmaster"))
	c.await(master, 1, "root", "qconf", "-sh")
	everyHost := strings.Join(append(slices.Clone(standIns), master), ",")
	run(t, "root", "qconf", "-ah", strings.Join(standIns, ","))
	run(t, "root", "qconf", "-as", everyHost)
	c.editGridEngine("-ssconf", "-Msconf", "schedule_interval 0:0:1")
	c.editGridEngine("-sconf", "-Mconf", "mailer /bin/true", "load_report_time 0:0:2")
	run(t, "root", c.path("setup"), standIns...)

	for i, name := range standIns {
		// An execd resolves its own short name. Everywhere else that is the real node's.
		ownHosts := c.path(name + ".hosts")
		writeFile(t, ownHosts, strings.Replace(hosts, " "+name+"\n", " "+name+" "+config.Nodes[i]+"\n", 1), 0o644)
		cmd := c.daemon("root", "unshare", "--uts", "sh", "-c",
			`hostname "$0" && mount --bind "$1" /etc/hosts && SGE_ND=1 exec sge_execd`, name, ownHosts)
		c.startWith("execd-"+name, cmd, func() error { return network.start(i+1, cmd) })
	}
	c.await("lx-", len(standIns), "root", "qstat", "-f")
	return c
}

// editGridEngine replaces lines of a configuration.
func (c *Cluster) editGridEngine(show, modify string, settings ...string) {
	lines := strings.Split(run(c.t, "root", "qconf", show), "\n")
	for _, setting := range settings {
		name, _, _ := strings.Cut(setting, " ")
		lines = append(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, name+" ") }), setting)
	}
	file := c.path("global") // qconf -Mconf takes the name from the file
	writeFile(c.t, file, strings.Join(lines, "\n")+"\n", 0o644)
	run(c.t, "root", "qconf", modify, file)
}

// keepGridEngineLogs saves them from the spool before its overlay goes.
func (c *Cluster) keepGridEngineLogs() {
	if c.t.Failed() {
		out, _ := try(c.t, "root", "grep", "-r", "--include=messages", "", "/var/spool/gridengine") // there may be none
		writeFile(c.t, c.path("messages.log"), out, 0o644)
	}
}

type gridEngine struct{ t testing.TB }

func (g gridEngine) submit(user string, nodes int, limit time.Duration, script, dir string) string {
	return run(g.t, user, "qsub", "-terse", "-q", "deploy", "-pe", "deploy", strconv.Itoa(nodes),
		"-l", "h_rt="+clock(limit), "-S", "/bin/sh", "-j", "y", "-o", dir+"/$JOB_ID", script)
}

func (g gridEngine) cancel(id string) { run(g.t, "root", "qdel", id) }

func (g gridEngine) setLimit(id string, limit time.Duration) {
	run(g.t, "root", "qalter", "-l", "h_rt="+clock(limit), id)
}

func (g gridEngine) running(id string) bool {
	for line := range strings.Lines(run(g.t, "root", "qstat", "-u", "*")) {
		if f := strings.Fields(line); len(f) > 4 && f[0] == id {
			return f[4] == "r" || f[4] == "Rr"
		}
	}
	return false
}
