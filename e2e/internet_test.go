//go:build vm && internet

package e2e

import (
	"testing"

	"github.com/deployer-hpc/deployer/testenv/qemu"
)

func mpiSite(t *testing.T) *site {
	nodes := qemu.DefaultNodes(2)
	for i := range nodes {
		nodes[i].MemoryMiB = 2048
	}
	s := startSite(t, qemu.Config{Nodes: nodes, ServerOnly: true, ExtraSite: `timeouts { kexec = "15m" }`})
	s.copyHello()
	return s
}

func TestShipped(t *testing.T) {
	for name, release := range map[string]string{"centos-mpi": "CentOS Stream 9", "rocky-mpi": "Rocky Linux 9", "ubuntu-mpi": "Ubuntu 24.04"} {
		t.Run(name, func(t *testing.T) {
			s := mpiSite(t)
			s.deployer(0, "deploy", "-e", name, "-n", "node-[1-2]")
			s.deployer(0, "cp", "hello.c", "node-[1-2]:")
			s.deployer(0, "exec", "-n", "node-[1-2]", "--", "mpicc -o hello hello.c && { ! command -v dnf || test $(getenforce) = Enforcing; }")
			s.contains(s.ssh("node-1", "cat /etc/os-release; mpirun ./hello"), release, "of 2 on node-1", "of 2 on node-2")
			s.deployer(0, "reboot", "-n", "node-[1-2]")
		})
	}
}

// TestMVAPICH runs conda-forge's build, and then builds an image on one of the nodes.
func TestMVAPICH(t *testing.T) {
	s := mpiSite(t)
	s.cloudKernel()
	s.shell("micromamba create -qy -p $PWD/mvapich --relocate-prefix /opt/mvapich --override-channels -c conda-forge 'mvapich=4.1'")
	s.write("mine.hcl", mpichEnvironment)
	s.write("mvapich.hcl", `environment "mvapich" {
  image {
    from = "mine.hcl"
    file "/opt/mvapich" { source = "mvapich" }
    run = ["MPICH_CC=gcc /opt/mvapich/bin/mpicc -o /opt/hello /opt/hello.c"]
  }
  mpi {
    stack     = "mvapich"
    prefix    = "/opt/mvapich"
    transport = "tcp"
  }
}`)
	s.deployer(0, "deploy", "-e", "mvapich.hcl", "-n", "node-[1-2]")
	s.contains(s.ssh("node-1", "command -v mpirun; ldd /opt/hello; mpirun /opt/hello"),
		"/opt/mvapich/bin/mpirun", "/opt/mvapich/lib/libmpi", "of 2 on node-1", "of 2 on node-2")

	s.write("small.hcl", "environment \"small\" {\n image {\n from = \"mine\"\n run = [\"uname -r > /built-on\"]\n }\n}")
	s.contains(s.deployer(0, "env", "build", "small.hcl", "--on", "node-2", "-v").stderr, "on the node: run step 1")
}
