package system

import (
	"crypto/sha256"
	"fmt"

	"al.essio.dev/pkg/shellescape"
)

const (
	// PeerHostsFile has deployer's lines of HostsFile.
	PeerHostsFile = "/etc/deployer/hosts"
	bundleFile    = "/run/deployer-peers.tar"
)

// PeerBundle is the files that introduce peers to a node. It is the same for all, so they can pass it on.
type PeerBundle struct {
	Tar []byte
	sum [sha256.Size]byte
}

// NewPeerBundle packs the files.
func NewPeerBundle(peers []Peer, mpi string) PeerBundle {
	archive := Pack(append(PeerFiles(peers, mpi), File{Path: PeerHostsFile, Mode: 0o644, Content: Hosts("", peers)}))
	return PeerBundle{archive, sha256.Sum256(archive)}
}

// UnpackCommand takes Tar on its standard input.
func (b PeerBundle) UnpackCommand() string { return "dd status=none" + b.unpack() }

// FetchCommand takes it from a peer that has unpacked it.
func (b PeerBundle) FetchCommand(from Peer) string {
	return fmt.Sprintf("echo %[1]s %[2]s >%[3]s.key && ssh -nF /dev/null -o BatchMode=yes -o ConnectTimeout=20 -o UserKnownHostsFile=%[3]s.key -i %[4]s root@%[1]s cat %[3]s",
		from.Addr, shellescape.Quote(from.HostKey), bundleFile, clusterKeyFile) + b.unpack()
}

func (b PeerBundle) unpack() string {
	return fmt.Sprintf(` >%[1]s && echo '%[2]x  %[1]s' | sha256sum --quiet -c && tar -C / -xmf %[1]s`+
		` && { cat %[3]s && sed '/%[5]s$/d' %[4]s; } >%[4]s.new && chmod 644 %[4]s.new && mv %[4]s.new %[4]s`+relabel,
		bundleFile, b.sum, PeerHostsFile, HostsFile, hostsMark[:len(hostsMark)-1])
}
