package main

import (
	"context"
	"net/netip"
	"os"
	"uuid"

	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/internal/imaging"
	"github.com/deployer-hpc/deployer/internal/system"
	"github.com/deployer-hpc/deployer/testenv/qemu"
)

// installer is PID 1 of a system in the manner of Kadeploy's, less its SSH, its partitioning and its boot loader.
const installer = `#!/tools/busybox sh
set -e -o pipefail
. /settings
tool() { /tools/ld-linux-x86-64.so.2 --library-path /tools /tools/"$@"; }
mkdir -p /proc /sys /mnt
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
/usr/sbin/modprobe -a virtio_pci virtio_net virtio_blk ext4
ip addr add $ADDR dev eth0; ip link set eth0 up
tool mke2fs -qF -t ext4 -U $ROOT -E nodiscard,lazy_itable_init=1,lazy_journal_init=1 /dev/vda
mount -t ext4 -o noatime,` + mountOptions + ` /dev/vda /mnt
wget -qO- http://$SERVER/ | tool zstd -dc | tool tar -xp --xattrs --xattrs-include='*' --numeric-owner -B -b 2048 -C /mnt
sed -i "s/@MAC@/$(cat /sys/class/net/eth0/address)/" /post/etc/systemd/network/*
tool tar -cC /post . | tool tar -xC /mnt --no-overwrite-dir
for unit in ssh systemd-networkd; do ln -sf /usr/lib/systemd/system/$unit.service /mnt/etc/systemd/system/multi-user.target.wants/; done
for dir in proc sys; do mount --bind /$dir /mnt/$dir; done
chroot /mnt sh -c "/sbin/kexec -sl /boot/vmlinuz-* --initrd /boot/initrd.img-* --append 'root=UUID=$ROOT rw systemd.gpt_auto=0 console=tty0 console=ttyS0,115200 quiet'"
mount -o remount,ro /mnt
chroot /mnt /sbin/kexec -e
`

// packInstaller puts the image's own kernel and initrd in the kit, with the installer and its tools on top.
const packInstaller = `cd "$DIR"
mkdir overlay/tools; rm -r overlay/post/usr
for tool in busybox mke2fs tar zstd; do
	cp -L $(command -v $tool) $(ldd $(command -v $tool) 2>/dev/null | grep -o '/[^ ]*' || true) overlay/tools/
done
printf '%s' "$INSTALLER" >overlay/init; chmod +x overlay/init
printf 'ADDR=%s\nSERVER=%s\nROOT=%s\n' $ADDR $SERVER $ROOT >overlay/settings
tar -xOf "$TAR" --wildcards '*boot/vmlinuz-*' >their-kit/kernel
tar -xOf "$TAR" --wildcards '*boot/initrd.img-*' >their-kit/initrd
truncate -s %4 their-kit/initrd
(cd overlay; find . | cpio --quiet -o -H newc | zstd -q) >>their-kit/initrd
rm -r overlay`

// throughFirmware times Kadeploy's sequence. The server's part is only to power the node and to answer PXE.
func (w *workshop) throughFirmware(lab *qemu.Lab, node string) (sample, error) {
	self, err := os.Executable()
	if err != nil {
		return sample{}, err
	}
	key, err := os.ReadFile(w.path("key.pub"))
	if err != nil {
		return sample{}, err
	}
	server, root := netip.AddrPortFrom(qemu.ServerAddr.Addr(), 9000).String(), uuid.New()
	addr := netip.PrefixFrom(lab.Addr(node), qemu.ServerAddr.Bits())
	config := system.Config{Hostname: node, Links: []system.Link{{Addr: addr, MTU: 1500}}, AuthorizedKeys: []string{string(key)}}
	// Configure goes by the programs that it finds.
	if err := os.MkdirAll(w.path("overlay/post/usr/lib/systemd/systemd-networkd"), 0o755); err != nil {
		return sample{}, err
	}
	if _, err := system.Configure(w.path("overlay/post"), config, system.Local{MAC: "@MAC@", Root: root, MountOptions: imaging.MountOptions}); err != nil {
		return sample{}, err
	}
	if err := shell(w.ctx, nil, packInstaller, "DIR="+w.dir, "TAR="+w.tar, "INSTALLER="+installer,
		"ADDR="+addr.String(), "SERVER="+server, "ROOT="+root.String()); err != nil {
		return sample{}, err
	}
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	files := lab.Command(ctx, self, serveWord, server, w.path("tar.zst"), "1")
	if err := files.Start(); err != nil {
		return sample{}, err
	}
	// A survey boots the kit, and would wait for an agent that this one does not have.
	abandoned := make(chan struct{})
	s, err := measure(func() error {
		go func() {
			_, _ = client.New(lab.Socket()).Survey(ctx, node)
			close(abandoned)
		}()
		return w.login(lab, node)
	})
	if err == nil {
		err = files.Wait()
	}
	cancel()
	<-abandoned
	return s, err
}
