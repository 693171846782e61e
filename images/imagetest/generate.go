package imagetest

import (
	"archive/tar"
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
				f.Content, f.PAXRecords = content(t), attributes(t)
				regular = append(regular, f.Name)
			case tar.TypeLink:
				f.Linkname = rapid.SampledFrom(regular).Draw(t, "target")
			case tar.TypeSymlink:
				f.Mode, f.Linkname = 0o777, strings.Repeat("x", rapid.SampledFrom([]int{1, 59, 60, 61, 4095}).Draw(t, "length"))
			case tar.TypeChar, tar.TypeBlock:
				f.Devmajor, f.Devminor = rapid.Int64Range(1, 4095).Draw(t, "major"), rapid.Int64Range(0, 1<<20-1).Draw(t, "minor")
			case tar.TypeDir:
				if f.PAXRecords = attributes(t); len(f.Name) < 1000 {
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
func attributes(t *rapid.T) map[string]string {
	records := map[string]string{}
	for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 3, 60, 68, 69, 900}), 0, 3).Draw(t, "attributes") {
		name := rapid.SampledFrom([]string{"user.z", "user.longer-é", "trusted.t", "security.s"}).Draw(t, "attribute")
		records["SCHILY.xattr."+name] = string(Noise(byte(i), size))
	}
	return records
}
