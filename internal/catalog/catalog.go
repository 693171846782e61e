// Package catalog is the server's list of environments: who may use which
// image, and what a name stands for.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/fair"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/state"
)

// Catalog joins the database's versions to the store's images.
type Catalog struct {
	DB    *state.DB
	Store *images.Store
	Quota atomic.Int64 // for each user; 0 for none

	// Turns has a user's heavy work done one piece at a time, since it could take all the memory.
	Turns fair.Slots[string]
}

// Image returns the newest image with want's recipe or digest that user may
// build on. Knowing the digest of another gives no right to it.
func (c *Catalog) Image(user identity.User, want state.Image) (*images.Manifest, error) {
	all, err := c.DB.Images(user.Name)
	if err != nil {
		return nil, err
	}
	for _, image := range all {
		if image.Digest == want.Digest || want.Recipe != "" && image.Recipe == want.Recipe {
			return c.Store.Manifest(image.Digest)
		}
	}
	return nil, fault.NotFound.Errorf("you have no such image")
}

// Readable returns an image that is user's own, or that of a version which they may deploy.
func (c *Catalog) Readable(user identity.User, digest string) (*images.Manifest, error) {
	visible, err := c.Versions(user)
	if err == nil && slices.ContainsFunc(visible, func(v state.Version) bool { return v.Image == digest }) {
		return c.Store.Manifest(digest)
	}
	return c.Image(user, state.Image{Digest: digest})
}

// Register adds a version. A shipped environment that an admin built serves the whole site.
func (c *Catalog) Register(user identity.User, v state.Version) (state.Version, error) {
	if user.Name == siteName {
		return v, fault.Forbidden.Errorf("an account named %q cannot own environments: the name stands for the site itself", siteName)
	}
	v.Digest, v.Owner = environments.Digest(v.Image, v.Settings), user.Name
	if v.Shipped {
		if site, err := c.Resolve(user, siteName+"/"+v.Name); err == nil && site.Digest == v.Digest && site.Source == v.Source {
			return site, nil
		}
		if user.Admin {
			v.Owner = state.SiteOwner
		}
	}
	return c.add(user, v)
}

func (c *Catalog) add(user identity.User, v state.Version) (_ state.Version, err error) {
	if err := errors.Join(environments.CheckName(v.Name), v.Settings.Validate(), v.Inherited.Validate()); err != nil {
		return v, fault.Invalid.Wrap(err)
	}
	// The server keeps every definition in memory.
	const maxText = 64 << 20
	if size, err := c.DB.VersionText(user.Name); err != nil {
		return v, err
	} else if size > maxText && !user.Admin {
		return v, fault.Conflict.Errorf("the sources and locks of your versions take over %d MiB, which is the limit; make room with `deployer env remove`", maxText>>20)
	}
	v.Author, v.Created = user.Name, time.Now()
	err = c.Store.Steady(func() error {
		if _, err = c.Readable(user, v.Image); err == nil {
			v, err = c.DB.AddVersion(v)
		}
		return err
	})
	return v, err
}

// Versions returns those that user may deploy, each environment's newest first.
func (c *Catalog) Versions(user identity.User) ([]state.Version, error) {
	all, err := c.DB.Versions()
	return slices.DeleteFunc(all, func(v state.Version) bool { return !mayDeploy(user, v) }), err
}

// siteName stands for state.SiteOwner in references.
const siteName = "site"

// Ref returns the reference that means v to everyone who may see it.
func Ref(v state.Version) string {
	return fmt.Sprintf("%s/%s@%d", cmp.Or(v.Owner, siteName), v.Name, v.Number)
}

var reference = regexp.MustCompile(`^(?:([^/]+)/)?([^/@]+)(?:@([1-9][0-9]{0,8}))?$`)

// Resolve finds the version that [OWNER/]NAME[@NUMBER] or sha256:DIGEST means
// to user. Without an owner, their own environment comes before the site's.
func (c *Catalog) Resolve(user identity.User, ref string) (state.Version, error) {
	visible, err := c.Versions(user)
	if err != nil {
		return state.Version{}, err
	}
	parts := reference.FindStringSubmatch(ref)
	if parts == nil {
		return state.Version{}, fault.Invalid.Errorf("%q is not NAME[@VERSION], OWNER/NAME, FILE.hcl or sha256:DIGEST", ref)
	}
	owner, name := parts[1], strings.ToLower(parts[2])
	number, _ := strconv.Atoi(parts[3])
	named := func(owner string) bool {
		return slices.ContainsFunc(visible, func(v state.Version) bool { return v.Owner == owner && v.Name == name })
	}
	switch {
	case owner == "" && named(user.Name):
		owner = user.Name
	case owner == siteName:
		owner = state.SiteOwner
	}
	// Where several have a digest, the user's own comes first.
	if i := slices.IndexFunc(visible, func(v state.Version) bool { return v.Digest == name && v.Owner == user.Name }); i >= 0 {
		return visible[i], nil
	}
	for _, v := range visible {
		if v.Digest == name || v.Owner == owner && v.Name == name && (number == 0 || number == v.Number) {
			return v, nil
		}
	}
	return state.Version{}, fault.NotFound.Errorf("unknown environment %q; `deployer env list` shows those that you can deploy", ref)
}
