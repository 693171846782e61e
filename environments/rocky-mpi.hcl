variable "mtu" {
  description = "MTU of the nodes' interface; by default the site network's"
  type        = number
  default     = null
}

environment "rocky-mpi" {
  description = "Rocky Linux 9 with Open MPI and C, C++ and Fortran compilers"

  image {
    oci = "quay.io/rockylinux/rockylinux:9"
    packages = [
      "chrony", "hostname", "less", "nano", "nfs-utils", "procps-ng", "sudo",
      "policycoreutils", "selinux-policy-targeted",
      "gcc", "gcc-c++", "gcc-gfortran", "make",
    ]
  }

  network { mtu = var.mtu }
  mpi { stack = "openmpi" }
}
