package imaging

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// Contents describes what the disk holds, one line a partition, for an admin
// who is about to give it up. It is empty for a blank disk. Nothing is written.
func (d *Disk) Contents() ([]string, error) {
	blank, err := d.blank()
	if err != nil || blank {
		return nil, err
	}
	var lines []string
	for i, r := range d.partitions() {
		lines = append(lines, fmt.Sprintf("partition %d: %s, %s", i+1, humanize.IBytes(uint64(r.size)), d.identify(r)))
	}
	if len(lines) == 0 {
		lines = []string{"no partition table: " + d.identify(region{0, d.size})}
	}
	return lines, nil
}

// blank reads both ends, where every table and signature lives, and samples the
// rest, which finds data whose table was wiped. Erased flash may read as ones.
func (d *Disk) blank() (bool, error) {
	const end, sample, samples = 4 * mib, 64 << 10, 64
	n := min(end, d.size)
	spots := []region{{0, n}, {d.size - n, n}}
	for i := int64(1); i < samples && d.size > 2*end; i++ {
		spots = append(spots, region{d.size / samples * i / sample * sample, sample})
	}
	buf := alignedBuffer(end)
	for _, spot := range spots {
		b := buf[:spot.size]
		if _, err := d.direct.ReadAt(b, spot.start); err != nil {
			return false, err
		}
		if b[0] != 0 && b[0] != 0xFF || !bytes.Equal(b[1:], b[:len(b)-1]) {
			return false, nil
		}
	}
	return true, nil
}

var signatures = []struct {
	name              string
	offset            int
	magic             string
	labelAt, labelMax int
}{
	{"RAID member", 4096, "\xfc\x4e\x2b\xa9", 4096 + 32, 32},
	{"LVM volume", 512, "LABELONE", 0, 0},
	{"LUKS", 0, "LUKS\xba\xbe", 0, 0},
	{"ext2/3/4", 1024 + 0x38, "\x53\xef", 1024 + 0x78, 16},
	{"XFS", 0, "XFSB", 108, 12},
	{"btrfs", 0x10040, "_BHRfS_M", 0x1012b, 64},
	{"swap", 4086, "SWAPSPACE2", 0, 0},
	{"NTFS", 3, "NTFS    ", 0, 0},
	{"FAT", 82, "FAT32   ", 71, 11},
	{"FAT", 54, "FAT1", 43, 11},
}

func (d *Disk) identify(r region) string {
	head := make([]byte, 128<<10)
	if _, err := d.file.ReadAt(head[:min(int64(len(head)), r.size)], r.start); err != nil {
		return "unreadable"
	}
	for _, s := range signatures {
		if !bytes.HasPrefix(head[s.offset:], []byte(s.magic)) {
			continue
		}
		if label := strings.Trim(string(head[s.labelAt:][:s.labelMax]), "\x00 "); label != "" {
			return fmt.Sprintf("%s %q", s.name, label)
		}
		return s.name
	}
	return "data of an unknown kind"
}
