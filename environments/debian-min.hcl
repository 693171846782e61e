variable "mtu" {
  description = "MTU of the nodes' interface; by default the site network's"
  type        = number
  default     = null
}

environment "debian-min" {
  description = "Debian 13 with SSH and a few basic tools"

  image {
    debian   = "trixie"
    packages = ["ca-certificates", "curl", "less", "nano", "procps"]
  }

  network { mtu = var.mtu }
}
