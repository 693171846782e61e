#!/bin/sh
# What `make demo` does once the lab is up. Run it from the top of the checkout.
set -eu
export PATH="$PWD/bin:$PATH" DEPLOYER_SERVER=/var/lib/deployer-lab/deployer.sock

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

trap 'echo; echo "The demo did not finish. To stop the lab: sudo bin/deployer lab down"' EXIT
trap 'exit 130' INT
show deployer deploy -e debian-mpi -n 'node-[1-4]'
show deployer cp examples/hello.c 'node-[1-4]:'
show deployer exec -n 'node-[1-4]' -- mpicc -o hello hello.c
show deployer ssh node-1 mpirun ./hello
trap - EXIT

cat <<EOF

The lab is still running. To go on using it:

  export PATH="$PWD/bin:\$PATH" DEPLOYER_SERVER=$DEPLOYER_SERVER
  deployer nodes
  deployer ssh node-1
  deployer deploy -e debian-mpi -n 'node-[1-2]' --var mtu=9000

To stop it, and delete its nodes' disks:

  sudo $PWD/bin/deployer lab down
EOF
