// Package prepare gets an environment ready to deploy, in the client: it finds
// the HCL, evaluates it, and builds and uploads the image if the server lacks it.
package prepare

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/environments"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// Source is an environment's HCL and where it came from.
type Source struct {
	File    *environments.File
	Text    string
	Shipped bool
	Path    string // of its file, if it has one
	// Version is set if the source is that of a registered version, whose image is fixed.
	Version *api.Version
}

func parse(filename string, data []byte) (*Source, error) {
	file, err := environments.Parse(filename, data)
	return &Source{File: file, Text: usertext.Decode(data)}, err
}

// FromFile reads an environment file.
func FromFile(path string) (*Source, error) {
	data, err := usertext.ReadFile(path, environments.MaxFileSize)
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	s, err := parse(path, data)
	s.Path = path
	return s, err
}

// Find resolves what -e accepts. A bare name means the caller's own environment,
// else the one that this deployer ships, else the site's.
func Find(ctx context.Context, server *client.Client, ref string) (*Source, error) {
	if environments.IsPath(ref) {
		return FromFile(ref)
	}
	v, err := server.Version(ctx, ref)
	unknown := fault.KindOf(err) == fault.NotFound
	if shipped, ok := environments.ShippedSource(strings.ToLower(ref)); ok && (unknown || v.Shipped) {
		s, err := parse(ref+".hcl", shipped)
		s.Shipped = true
		return s, err
	}
	if unknown {
		return nil, fault.NotFound.Errorf("%w (deployer ships %s)", err, strings.Join(environments.Shipped(), ", "))
	} else if err != nil {
		return nil, err
	}
	s, err := parse(v.Name+".hcl", []byte(v.Source))
	s.Version = &v
	return s, err
}

// Evaluate applies vars. For a registered version they may change settings, but not the image.
func (s *Source) Evaluate(vars map[string]string) (*environments.Environment, error) {
	if s.Version == nil {
		return s.File.Evaluate(vars)
	}
	if len(vars) == 0 { // as it was stored, whatever a later release would make of its HCL
		return &environments.Environment{Name: s.Version.Name, Description: s.Version.Description, Settings: s.Version.Settings}, nil
	}
	built, err := s.File.Evaluate(s.Version.Vars)
	if err != nil {
		return nil, err
	}
	merged := map[string]string{}
	maps.Copy(merged, s.Version.Vars)
	maps.Copy(merged, vars)
	env, err := s.File.Evaluate(merged)
	if err == nil && !reflect.DeepEqual(env.Image, built.Image) {
		err = fault.Invalid.Errorf("these variables would change the image of %s, and a version never changes; deploy its file instead (`deployer env show --source` prints it)", s.Version.Ref)
	}
	if err == nil && s.Version.Parent != "" {
		env.Settings = env.Settings.Extending(s.Version.Inherited)
	}
	return env, err
}

// define describes env as a version. Of vars it keeps only those that the image
// depends on or that have no default: the others belong to a deployment's record.
func (s *Source) define(env *environments.Environment, vars map[string]string) api.Definition {
	kept, base := maps.Clone(vars), env
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		delete(kept, name)
		if without, err := s.File.Evaluate(kept); err == nil && reflect.DeepEqual(without.Image, env.Image) {
			base = without
		} else {
			kept[name] = vars[name]
		}
	}
	return api.Definition{Name: base.Name, Description: base.Description, Source: s.Text, Vars: kept, Settings: base.Settings, Shipped: s.Shipped}
}

// List returns the server's versions, then the shipped environments that have none yet.
func List(ctx context.Context, server *client.Client) ([]api.Version, error) {
	versions, err := server.Versions(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range environments.Shipped() {
		if slices.ContainsFunc(versions, func(v api.Version) bool { return v.Name == name && v.Shipped }) {
			continue
		}
		env, err := environments.EvaluateShipped(name)
		if err != nil {
			return nil, err
		}
		versions = append(versions, api.Version{Name: name, Description: env.Description, Settings: env.Settings, Shipped: true})
	}
	return versions, nil
}
