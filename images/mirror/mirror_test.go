package mirror

import "testing"

func TestRewrite(t *testing.T) {
	s := Set{Debian: "http://m/d/", Ubuntu: "http://m/u", CentOS: "http://m/$c", Rocky: "http://m/r"}
	for list, want := range map[string]string{
		"deb http://deb.debian.org/debian trixie main\nURIs: http://deb.debian.org/debian-security\n":                              "deb http://m/d trixie main\nURIs: http://deb.debian.org/debian-security\n",
		"URIs: http://security.ubuntu.com/ubuntu/\n":                                                                               "URIs: http://m/u\n",
		"metalink=https://mirrors.centos.org/metalink?repo=centos-appstream-$stream&arch=$basearch&protocol=https,http\nx\n":       "baseurl=http://m/$c/$stream/AppStream/$basearch/os/\nx\n",
		"mirrorlist=https://mirrors.rockylinux.org/mirrorlist\n#baseurl=http://dl.rockylinux.org/$contentdir/$releasever/BaseOS\n": "baseurl=http://m/r/$releasever/BaseOS\n",
	} {
		if got := s.Rewrite(list); got != want || (Set{}).Rewrite(list) != list {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
