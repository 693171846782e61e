package deploy

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deployer-hpc/deployer/internal/site"
)

func TestABMCKeepsItsClientAndGetsItsCipherSuite(t *testing.T) {
	password := t.TempDir() + "/password"
	if err := os.WriteFile(password, []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
	// No such suite exists, so nothing is sent.
	n := &site.Node{BMC: site.BMC{Addr: netip.MustParseAddrPort("127.0.0.1:623"), PasswordFile: password, CipherSuite: 99}}
	m := &Manager{Config: Config{BMC: func(n *site.Node) BMC { return new(site.Site).BMCOf(n) }}}
	bmc := m.bmcOf(n)
	if m.bmcOf(n) != bmc {
		t.Error("a second client would have to find the suite again")
	}
	if _, err := bmc.Power(t.Context()); err == nil || !strings.Contains(err.Error(), "cipher suite 99") {
		t.Errorf("got %v", err)
	}
}

func TestNodesThatFailTogetherComeBackApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &Manager{Config: Config{Site: func() *site.Site { return &site.Site{Attempts: 2} }}}
		var wg sync.WaitGroup
		var last [20]time.Time
		for i := range last {
			wg.Go(func() {
				_ = m.retry(t.Context(), func(int) error {
					last[i] = time.Now()
					return errors.New("no link")
				}, func(error) bool { return true })
			})
		}
		wg.Wait()
		if last[0].Equal(last[1]) && last[1].Equal(last[2]) {
			t.Error("they are tried again at the same moment")
		}
	})
}
