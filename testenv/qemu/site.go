package qemu

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// siteFile returns the site.hcl that an admin would write for this lab.
func siteFile(cfg Config) []byte {
	d := dir(cfg.Dir)
	var b bytes.Buffer
	fmt.Fprintf(&b, "# Written anew each time the lab starts.\nstate_dir = %s\nsocket = %s\nkit_dir = %s\n",
		quote(d.state()), quote(d.serverSocket()), quote(cfg.KitDir))
	if len(cfg.Admins) > 0 {
		var admins []string
		for _, admin := range cfg.Admins {
			admins = append(admins, quote(admin))
		}
		fmt.Fprintf(&b, "admins = [%s]\n", strings.Join(admins, ", "))
	}
	fmt.Fprintf(&b, "\nnetwork \"provision\" {\ninterface = %s\nsubnet = %s\n", quote(bridgeName), quote(subnet))
	switch cfg.OtherDHCP {
	case Leases:
		b.WriteString("dhcp = \"proxy\"\n")
	case Relay:
		fmt.Fprintf(&b, "}\n\nnetwork \"far\" {\nthrough = \"provision\"\nsubnet = %s\ngateway = %s\n", quote(farSubnet), quote(farGateway))
	}
	if cfg.ServerOnly {
		b.WriteString("chunks_from = \"server\"\n")
	}
	b.WriteString("}\n")
	for i, n := range cfg.Nodes {
		fmt.Fprintf(&b, "\nnodes %s {\nmacs = [%s]\nfirst_ip = %s\nfirmware = %s\n",
			quote(n.Name), quote(nodeMAC(i).String()), quote(cfg.nodeAddr(i).String()), quote(string(n.Firmware)))
		if n.Arm {
			b.WriteString("arch = \"aarch64\"\n")
		}
		if n.SecureBoot {
			b.WriteString("secure_boot = true\n")
		}
		b.WriteString("bmc {\n")
		if n.Redfish {
			b.WriteString("protocol = \"redfish\"\n")
		}
		fmt.Fprintf(&b, "first_ip = %s\nusername = %s\npassword_file = %s\n}\n",
			quote(bmcAddr(i).Addr().String()), quote(bmcUser), quote(d.password(n.Name)))
		fmt.Fprintf(&b, "%s}\n", asLines(n.Site))
	}
	if cfg.ExtraSite != "" {
		b.WriteString("\n" + asLines(cfg.ExtraSite))
	}
	return hclwrite.Format(b.Bytes())
}

func quote(s string) string {
	return string(hclwrite.TokensForValue(cty.StringVal(s)).Bytes())
}

func asLines(s string) string {
	if s = strings.TrimSpace(s); s == "" {
		return ""
	}
	return s + "\n"
}
