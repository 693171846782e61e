# NVIDIA's driver and the CUDA toolkit, on top of rocky-mpi. Copy it and edit it.
# It follows NVIDIA's installation guide, and has never been built or booted.

variable "toolkit" {
  description = "The CUDA toolkit's package"
  default     = "cuda-toolkit-12-8"
}

environment "cuda" {
  description = "Rocky Linux 9 with Open MPI and CUDA"

  image {
    from     = "rocky-mpi"
    packages = ["dnf-plugins-core", "epel-release"] # EPEL has DKMS

    file "/etc/profile.d/cuda.sh" {
      content = "export PATH=/usr/local/cuda/bin:$PATH\n"
    }

    # Each step is cached, so the one that changes most often comes last.
    run = [
      "dnf config-manager --set-enabled crb --add-repo https://developer.download.nvidia.com/compute/cuda/repos/rhel9/x86_64/cuda-rhel9.repo",

      # During a build `uname -r` is the build host's kernel, so name the image's own.
      <<-EOT
        kernel=$(ls /lib/modules)
        dnf install -y "kernel-devel-$kernel"
        dnf module install -y nvidia-driver:open-dkms
        dkms autoinstall -k "$kernel"
      EOT
      ,
      "dnf install -y ${var.toolkit} && dnf clean all",
    ]
  }

  kernel {
    block_modules = ["nouveau"]
    load_modules  = ["nvidia", "nvidia_uvm"]
  }

  # The deployment fails on a node whose GPUs do not answer.
  postinstall = ["nvidia-smi"]
}
