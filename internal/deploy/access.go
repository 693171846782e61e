package deploy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/remote"
	"github.com/deployer-hpc/deployer/internal/site"
	"github.com/deployer-hpc/deployer/internal/state"
	"github.com/deployer-hpc/deployer/internal/system"
)

func checkKey(key string) error {
	if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key)); err != nil || strings.ContainsAny(key, "\r\n") {
		return fault.Invalid.Errorf("%.40q is not an SSH public key on one line", key)
	}
	return nil
}

// Login is a request to reach a node's system.
type Login struct {
	// Holder must have deployed the system, unless it is state.Admins.
	Holder state.Holder
	// Key is let in, if the deployment did not bring it: someone shares the node, or calls from another machine.
	Key string
}

// DialSSH connects to the sshd of a node's system, and returns the host key that it must show.
func (m *Manager) DialSSH(ctx context.Context, n *site.Node, login Login) (net.Conn, string, error) {
	record := m.DB.Node(n.Name)
	hostKey := cmp.Or(record.RescueKey, record.HostKey)
	if hostKey == "" || login.Holder != state.Admins && login.Holder != record.Holder {
		return nil, "", fault.Conflict.Errorf("%s has no system of yours; run `deployer deploy` first", n.Name)
	}
	if err := m.admit(ctx, n, record, login.Key); err != nil {
		return nil, "", err
	}
	conn, err := m.Systems.Dial(ctx, n.IP)
	if err != nil {
		return nil, "", fault.Conflict.Errorf("%s does not answer SSH (%w); see `deployer power status -n %[1]s`", n.Name, err)
	}
	return conn, hostKey, nil
}

func (m *Manager) admit(ctx context.Context, n *site.Node, record state.Node, key string) error {
	if key == "" || record.RescueKey != "" {
		return nil
	}
	d, err := m.DB.Deployment(record.Deployment)
	if err = errors.Join(err, checkKey(key)); err != nil || slices.Contains(d.Keys, key) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	// If the holder has shut the server out, the login may still work, and says so itself if not.
	host := remote.Host{Addr: n.IP, Key: record.HostKey}
	if have, err := m.Systems.Run(ctx, host, "cat "+system.AuthorizedKeysFile, nil); err == nil && !strings.Contains(string(have), key) {
		_, _ = m.Systems.Run(ctx, host, "tee -a "+system.AuthorizedKeysFile, []byte("\n"+key+"\n"))
	}
	return nil
}

// Running returns the holder's systems on some nodes, less those that are still coming up.
func (m *Manager) Running(holder state.Holder, nodes []string) []remote.Host {
	m.mu.Lock()
	defer m.mu.Unlock()
	var hosts []remote.Host
	for _, name := range nodes {
		record := m.DB.Node(name)
		if n, ok := m.Site().Node(name); ok && m.busy[name] == nil && record.Holder == holder && record.HostKey != "" {
			hosts = append(hosts, remote.Host{Addr: n.IP, Key: record.HostKey})
		}
	}
	return hosts
}

// Announce shows a message on every terminal of some systems, and leaves it in
// system.NoticeFile. It returns those that did not take it.
func (m *Manager) Announce(ctx context.Context, hosts []remote.Host, message string) map[remote.Host]error {
	return forEach(hosts, func(_ int, host remote.Host) error {
		_, err := m.runOn(ctx, host, "tee "+system.NoticeFile+" | wall", []byte(message+"\n"))
		return err
	})
}
