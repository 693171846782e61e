variable "mtu" {
  description = "MTU of the nodes' interface; by default the site network's"
  type        = number
  default     = null
}

environment "debian-mpi" {
  description = "Debian 13 with Open MPI and C, C++ and Fortran compilers"

  image {
    debian = "trixie"
    packages = [
      "ca-certificates", "curl", "less", "nano", "procps",
      "gcc", "g++", "gfortran", "libc6-dev", "make",
    ]
  }

  network { mtu = var.mtu }
  mpi { stack = "openmpi" }
}
