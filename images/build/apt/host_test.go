package apt

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfigTakesOnlyTheHostsProxies(t *testing.T) {
	const proxies = "Acquire::http::Proxy \"http://proxy.invalid:3142\";\nAcquire::http::Proxy::mirror.invalid \"DIRECT\";\n"
	dir := t.TempDir()
	file := filepath.Join(dir, "apt.conf")
	if err := os.WriteFile(file, []byte(proxies+"APT::Install-Suggests \"true\";\nDir::Etc \""+dir+"\";\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("APT_CONFIG", file)
	config, err := Config(t.Context())
	if err != nil || !strings.HasSuffix(string(config), proxies) || strings.Contains(string(config), "Suggests") {
		t.Errorf("got %v:\n%s", err, config)
	}
}
