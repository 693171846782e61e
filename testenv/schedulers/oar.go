package schedulers

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

const oarPackages = "oar-server oar-server-pgsql oar-user oar-user-pgsql oar-node libjson-perl postgresql openssh-server"

// The nodes run no daemon, so OAR must not check them.
const oarConf = `
DB_BASE_PASSWD="test"
DB_BASE_PASSWD_RO="test"
FINAUD_FREQUENCY="0"
SCHEDULER_MIN_TIME_BETWEEN_2_CALLS="1"
SCHEDULER_JOB_SECURITY_TIME="1"
WALLTIME_CHANGE_ENABLED="yes"
WALLTIME_MAX_INCREASE="-1"
`

// OAR starts OAR's server, its database, and the SSH server of the front end where deploy jobs run.
func OAR(t testing.TB, config Config) *Cluster {
	t.Helper()
	c := newCluster(t, "oar", "oar", config, oarPackages, "/usr/sbin/Almighty", "/usr/bin/oarsub",
		"/etc/oar/sshd_config", "/usr/share/perl5/JSON.pm", "/usr/lib/postgresql", "/usr/sbin/sshd")
	c.dialect = oar{t}
	shadow(t, "/var/lib/oar")

	log := c.path("oar.log")
	writeFile(t, log, "", 0o666)
	conf := regexp.MustCompile(`(?m)^JOB_RESOURCE_MANAGER_PROPERTY_DB_FIELD=.*`).ReplaceAllString(readFile(t, "/etc/oar/oar.conf"), "")
	replaceFile(t, "/etc/oar/oar.conf", conf+oarConf+"LOG_FILE=\""+log+"\"\n"+readFile(t, c.path("oar.conf")))

	c.startPostgres()
	run(t, "root", "/usr/sbin/oar-database", "--create", "--db-admin-user=postgres", "--db-admin-pass=test", "-y")
	run(t, "root", c.path("setup"))

	// sshd insists on /run/sshd, and only the daemon's own mount namespace gets this one.
	c.start("sshd", c.daemon("root", "sh", "-c",
		"mount -t tmpfs tmpfs /run && mkdir -m 755 /run/sshd && exec /usr/sbin/sshd -D -e -f /etc/oar/sshd_config -o LogLevel=ERROR"))
	c.start("almighty", c.daemon("root", "Almighty"))
	add := []string{"--add", "--property", "deploy=YES"}
	for _, node := range config.Nodes {
		add = append(add, "--hostname", node)
	}
	run(t, "root", "/usr/sbin/oarnodesetting", add...)
	c.await("Alive", len(config.Nodes), "root", "oarnodes", "--state")
	c.await("ssh-", 1, "root", "ssh-keyscan", "-p", "6667", "127.0.0.1")
	return c
}

func (c *Cluster) startPostgres() {
	versions, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if len(versions) == 0 {
		c.t.Fatal("no PostgreSQL server; install postgresql")
	}
	bin, data := filepath.Dir(versions[len(versions)-1]), c.path("database")
	own(c.t, "postgres", data)
	check(c.t, os.Chmod(data, 0o700))
	run(c.t, "postgres", bin+"/initdb", "--no-sync", "--auth=trust", "--pgdata", data)
	c.start("postgres", c.daemon("postgres", bin+"/postgres", "-D", data, "-F", "-h", "127.0.0.1", "-k", data,
		"-c", "dynamic_shared_memory_type=mmap"))
	c.await("accepting", 1, "postgres", bin+"/pg_isready", "--host", "127.0.0.1")
}

type oar struct{ t testing.TB }

func (o oar) submit(user string, nodes int, limit time.Duration, script, dir string) string {
	out := run(o.t, user, "oarsub", "-t", "deploy", "-l", "nodes="+strconv.Itoa(nodes)+",walltime="+clock(limit),
		"-O", dir+"/%jobid%", "-E", dir+"/%jobid%", script)
	_, id, ok := strings.Cut(out, "OAR_JOB_ID=")
	if !ok {
		o.t.Fatalf("oarsub printed no job id:\n%s", out)
	}
	return id
}

func (o oar) cancel(id string) { run(o.t, "root", "oardel", id) }

func (o oar) setLimit(id string, limit time.Duration) {
	run(o.t, "root", "oarwalltime", id, clock(limit))
}

func (o oar) running(id string) bool {
	var states map[string]string
	check(o.t, json.Unmarshal([]byte(run(o.t, "root", "oarstat", "--state", "--json", "--job", id)), &states))
	return states[id] == "Running"
}
