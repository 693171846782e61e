package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/images/secrets"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/state"
)

func mayDeploy(user identity.User, v state.Version) bool {
	return mayChange(user, v) || v.Owner == state.SiteOwner || slices.Contains(v.Access.Users, user.Name) ||
		slices.ContainsFunc(v.Access.Groups, func(g api.Group) bool { return slices.Contains(user.Groups, g.ID) })
}

func mayChange(user identity.User, v state.Version) bool { return user.Admin || v.Owner == user.Name }

// Own is Resolve for a version that user may change.
func (c *Catalog) Own(user identity.User, ref string) (state.Version, error) {
	v, err := c.Resolve(user, ref)
	if err == nil && !mayChange(user, v) {
		err = fault.Forbidden.Errorf("%s is not yours", Ref(v))
	}
	return v, err
}

// Share adds users and groups to those who may deploy a version, or takes them away.
func (c *Catalog) Share(ctx context.Context, user identity.User, r api.ShareRequest, groups []api.Group) (state.Version, error) {
	v, err := c.Own(user, r.Ref)
	if err == nil && v.Owner == state.SiteOwner {
		err = fault.Invalid.Errorf("%s is the site's, which everyone may deploy", Ref(v))
	}
	if err == nil && !r.Revoke {
		err = c.CheckSecrets(ctx, user, v, r.AllowSecrets)
	}
	if err != nil {
		return v, err
	}
	return c.DB.UpdateAccess(v.ID, func(a *api.Access) {
		a.Users = slices.DeleteFunc(a.Users, func(name string) bool { return slices.Contains(r.Users, name) })
		a.Groups = slices.DeleteFunc(a.Groups, func(g api.Group) bool { return slices.Contains(r.Groups, g.Name) })
		if !r.Revoke {
			a.Users, a.Groups, a.Cleared = append(a.Users, r.Users...), append(a.Groups, groups...), true
		}
	})
}

// Publish gives the site a version of its own with the same content. user is an admin.
func (c *Catalog) Publish(ctx context.Context, user identity.User, r api.PublishRequest) (published state.Version, _ error) {
	v, err := c.Resolve(user, r.Ref)
	if err == nil {
		err = c.CheckSecrets(ctx, user, v, r.AllowSecrets)
	}
	if err != nil {
		return v, err
	}
	// The author is the admin, or the owner's word on which recipe gave this image would count for everyone.
	v.Name, v.Parent, v.Owner, v.Shipped, v.Access = cmp.Or(r.Name, v.Name), Ref(v), state.SiteOwner, false, api.Access{}
	return c.add(user, v)
}

// CheckSecrets fails if a version seems to hold secrets, unless its owner allows them now or did before.
func (c *Catalog) CheckSecrets(ctx context.Context, user identity.User, v state.Version, allow bool) error {
	if v.Access.Cleared || v.Owner == state.SiteOwner || allow && v.Owner == user.Name {
		return nil
	}
	image, err := c.Store.Open(v.Image)
	if err != nil {
		return err
	}
	found, err := secrets.InImage(ctx, image)
	if err != nil {
		return err
	}
	rest, _ := json.Marshal(struct {
		Vars             map[string]string
		Settings, Origin string
	}{v.Vars, strings.Join(v.Settings.Postinstall, "\n"), v.Origin.Source + " " + v.Origin.Lock})
	if what := secrets.InSettings(append(rest, v.Source...)); what != "" {
		found = slices.Insert(found, 0, secrets.Finding{Where: "its HCL, variables or lock", What: what})
	}
	if len(found) == 0 {
		return nil
	}
	const shown = 20
	var list strings.Builder
	for _, f := range found[:min(len(found), shown)] {
		fmt.Fprintf(&list, "  %s: %s\n", f.Where, f.What)
	}
	if len(found) > shown {
		fmt.Fprintf(&list, "  and %d more\n", len(found)-shown)
	}
	advice := "make a version without them (`deployer snapshot --exclude`), or add --allow-secrets"
	if v.Owner != user.Name {
		advice = fmt.Sprintf("only %s can let them go, with `deployer env share --allow-secrets`", v.Owner)
	}
	return fault.Conflict.Errorf("%s seems to hold secrets:\n%s%s", Ref(v), &list, advice)
}
