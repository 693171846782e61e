package imagetest

import (
	"archive/tar"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"pgregory.net/rapid"
)

// Files generates entries of every kind, all under the directory "generated".
func Files() *rapid.Generator[[]File] {
	return rapid.Custom(func(t *rapid.T) []File {
		var files []File
		dirs, regular := []string{"generated"}, []string(nil)
		for i := range rapid.IntRange(0, 25).Draw(t, "count") {
			suffix := rapid.SampledFrom([]string{"", " é", "\xff\xfe", "\n", strings.Repeat("n", 250)}).Draw(t, "name")
			f := File{
				Name:     fmt.Sprint(rapid.SampledFrom(dirs).Draw(t, "dir"), "/", i, suffix),
				Typeflag: rapid.SampledFrom([]byte("0000123456")).Draw(t, "type"),
				Mode:     rapid.Int64Range(0, 0o7777).Draw(t, "mode"),
				Uid:      rapid.IntRange(0, 1<<32-2).Draw(t, "uid"),
				Gid:      rapid.IntRange(0, 1<<32-2).Draw(t, "gid"),
				ModTime:  time.Unix(rapid.Int64Range(1, 1<<33).Draw(t, "seconds"), rapid.Int64Range(0, 999_999_999).Draw(t, "nanoseconds"))}
			if f.Typeflag == tar.TypeLink && len(regular) == 0 {
				f.Typeflag = tar.TypeReg
			}
			switch f.Typeflag {
			case tar.TypeReg:
				f.Content, f.PAXRecords = content(t), attributes(t, f.Mode)
				regular = append(regular, f.Name)
			case tar.TypeLink:
				f.Linkname = rapid.SampledFrom(regular).Draw(t, "target")
			case tar.TypeSymlink:
				f.Mode, f.Linkname = 0o777, strings.Repeat("x", rapid.SampledFrom([]int{1, 59, 60, 61, 4095}).Draw(t, "length"))
			case tar.TypeChar, tar.TypeBlock:
				f.Devmajor, f.Devminor = rapid.Int64Range(1, 4095).Draw(t, "major"), rapid.Int64Range(0, 1<<20-1).Draw(t, "minor")
			case tar.TypeDir:
				// tar would let what it unpacks there inherit a default ACL.
				if f.PAXRecords = attributes(t, f.Mode); rapid.IntRange(0, 4).Draw(t, "default ACL") == 0 {
					f.PAXRecords["SCHILY.xattr.system.posix_acl_default"] = acl(0o750)
				} else if len(f.Name) < 1000 {
					dirs = append(dirs, f.Name)
				}
			}
			files = append(files, f)
		}
		return files
	})
}

// content alternates data and zeros, in runs that do and do not end with a block.
func content(t *rapid.T) []byte {
	var data []byte
	for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 4095, 4096, 8192, 70_000}), 0, 14).Draw(t, "runs") {
		if i%2 == 0 {
			data = append(data, Noise(byte(i), size)...)
		} else {
			data = append(data, make([]byte, size)...)
		}
	}
	return data
}

// attributes are of sizes on both sides of what fits in an inode.
func attributes(t *rapid.T, mode int64) map[string]string {
	records := map[string]string{}
	if rapid.IntRange(0, 3).Draw(t, "ACL") == 0 {
		records["SCHILY.xattr.system.posix_acl_access"] = acl(mode)
	}
	for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 3, 60, 68, 69, 900}), 0, 3).Draw(t, "attributes") {
		name := rapid.SampledFrom([]string{"user.z", "user.longer-é", "trusted.t", "security.s"}).Draw(t, "attribute")
		records["SCHILY.xattr."+name] = string(Noise(byte(i), size))
	}
	return records
}

// acl is one that agrees with a mode, and names a user besides. See linux/posix_acl_xattr.h.
func acl(mode int64) string {
	const owner, user, group, mask, other, noID = 0x01, 0x02, 0x04, 0x10, 0x20, 1<<32 - 1
	value := binary.LittleEndian.AppendUint32(nil, 2)
	for _, e := range [][3]int64{{owner, mode >> 6 & 7, noID}, {user, 6, 1234}, {group, 4, noID}, {mask, mode >> 3 & 7, noID}, {other, mode & 7, noID}} {
		value = binary.LittleEndian.AppendUint64(value, uint64(e[0])|uint64(e[1])<<16|uint64(e[2])<<32)
	}
	return string(value)
}
