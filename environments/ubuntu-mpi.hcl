variable "mtu" {
  description = "MTU of the nodes' interface; by default the site network's"
  type        = number
  default     = null
}

environment "ubuntu-mpi" {
  description = "Ubuntu 24.04 with Open MPI and C, C++ and Fortran compilers"

  image {
    oci = "docker.io/library/ubuntu:24.04"
    packages = [
      "ca-certificates", "curl", "less", "nano", "nfs-common", "sudo", "systemd-timesyncd",
      "gcc", "g++", "gfortran", "libc6-dev", "make",
    ]
  }

  network { mtu = var.mtu }
  mpi { stack = "openmpi" }
}
