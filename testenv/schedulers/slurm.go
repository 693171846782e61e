package schedulers

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const slurmConf = `ClusterName=test
SlurmctldHost=localhost
SlurmUser=slurm
AuthInfo=socket=DIR/munge/socket
StateSaveLocation=DIR/state
SlurmctldPidFile=DIR/state/pid
SlurmdSpoolDir=DIR/spool-%n
SlurmdPidFile=DIR/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/linear
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=2
`

// Slurm starts slurmctld and one stand-in slurmd per node.
func Slurm(t testing.TB, config Config) *Cluster {
	t.Helper()
	c := newCluster(t, "slurm", "slurm", config, "slurmctld slurmd slurm-client munge",
		"/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/bin/sbatch", "/usr/sbin/munged")
	c.dialect = slurm{t}

	munge := c.path("munge")
	own(t, "munge", munge)
	run(t, "munge", "/usr/sbin/mungekey", "--keyfile", munge+"/key")
	c.start("munged", c.daemon("munge", "munged", "--foreground", "--force", "--socket", munge+"/socket",
		"--key-file", munge+"/key", "--pid-file", munge+"/pid", "--seed-file", munge+"/seed"))
	c.await("MUNGE", 1, "root", "munge", "--no-input", "--socket", munge+"/socket")

	var conf strings.Builder
	conf.WriteString(strings.ReplaceAll(slurmConf, "DIR", c.dir))
	for i, node := range config.Nodes {
		fmt.Fprintf(&conf, "NodeName=%s NodeHostname=localhost NodeAddr=127.0.0.1 Port=%d CPUs=1\n", node, 17001+i)
	}
	writeFile(t, "/etc/slurm/slurm.conf", conf.String()+readFile(t, c.path("slurm.conf")), 0o644)
	own(t, c.Account, c.path("state"))
	c.start("slurmctld", c.daemon(c.Account, "slurmctld", "-D"))
	c.await("UP", 1, "root", "scontrol", "ping")
	for _, node := range config.Nodes {
		c.start("slurmd-"+node, c.daemon("root", "slurmd", "-D", "-N", node))
	}
	c.await("idle|", len(config.Nodes), "root", "sinfo", "--noheader", "--Node", "--format=%T|")
	return c
}

type slurm struct{ t testing.TB }

func (s slurm) submit(user string, nodes int, limit time.Duration, script, dir string) string {
	return run(s.t, user, "sbatch", "--parsable", "--partition=deploy", "--nodes="+strconv.Itoa(nodes),
		"--time="+clock(limit), "--output="+dir+"/%j", script)
}

func (s slurm) cancel(id string) { run(s.t, "root", "scancel", id) }

func (s slurm) setLimit(id string, limit time.Duration) {
	run(s.t, "root", "scontrol", "update", "job="+id, "timelimit="+clock(limit))
}

func (s slurm) running(id string) bool {
	return slices.Contains(strings.Fields(run(s.t, "root", "squeue", "--noheader", "--format=%A=%T")), id+"=RUNNING")
}
