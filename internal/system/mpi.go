package system

import (
	"fmt"
	"path"
	"regexp"
	"slices"
)

// MPI is the stack that mpirun is to be. The zero one is none.
type MPI struct {
	Stack     string `json:"stack,omitempty"`
	Prefix    string `json:"prefix,omitempty"`
	Transport string `json:"transport,omitempty"`
}

var mpiStacks = map[string]struct {
	hostLine    string
	rpmPrefix   string // where Enterprise Linux keeps it, outside PATH
	environment []string
}{
	"": {hostLine: "%s slots=%d\n"},
	"openmpi": {"%s slots=%d\n", "/usr/lib64/openmpi", []string{
		"OMPI_ALLOW_RUN_AS_ROOT=1",
		"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
		"OMPI_MCA_orte_default_hostfile=" + HostFile, // Open MPI 4
		"PRTE_MCA_prte_default_hostfile=" + HostFile, // Open MPI 5
	}},
	"mpich":   {"%s:%d\n", "/usr/lib64/mpich", []string{"HYDRA_HOST_FILE=" + HostFile}},
	"mvapich": {"%s:%d\n", "/usr/lib64/mvapich2", []string{"HYDRA_HOST_FILE=" + HostFile}},
}

// mpiTransports speak to Open MPI, and to UCX and libfabric, one of which the other stacks are built on.
var mpiTransports = map[string][]string{
	"ib":  {"OMPI_MCA_btl=^tcp", "UCX_TLS=^tcp", "FI_PROVIDER=^tcp,sockets,udp,net"},
	"tcp": {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=^openib,ofi,uct", "UCX_TLS=tcp,self,sm", "FI_PROVIDER=tcp,ofi_rxm"},
}

var pathLine = regexp.MustCompile(`(?m)^PATH="?([^"\n]+)`)

// configureMPI returns the variables that every login needs.
func configureMPI(r *root, mpi MPI) []string {
	if mpi.Stack == "" {
		return nil
	}
	// RDMA pins the memory that it sends from.
	r.write("/etc/security/limits.d/deployer-mpi.conf", 0o644, "* - memlock unlimited\nroot - memlock unlimited\n")
	stack := mpiStacks[mpi.Stack]
	env := slices.Concat(stack.environment, mpiTransports[mpi.Transport])
	if mpi.Prefix == "" && r.has(stack.rpmPrefix+"/bin") {
		// Not for another prefix, whose lib may also hold its own copies of the system's libraries.
		mpi.Prefix, env = stack.rpmPrefix, append(env, "LD_LIBRARY_PATH="+stack.rpmPrefix+"/lib")
	}
	if mpi.Prefix == "" {
		return env
	}
	bin, rest := path.Join(mpi.Prefix, "bin"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	for _, m := range pathLine.FindAllStringSubmatch(withoutSection(r.read(environmentFile)), -1) {
		rest = m[1]
	}
	// Debian's /etc/profile sets PATH anew.
	r.write("/etc/profile.d/deployer-mpi.sh", 0o644, fmt.Sprintf("case :$PATH: in *:%s:*) ;; *) PATH=%[1]s:$PATH ;; esac\n", bin))
	return append(env, `PATH="`+bin+":"+rest+`"`)
}
