package server

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/images"
	"github.com/deployer-hpc/deployer/internal/catalog"
)

type side struct {
	ref      string
	settings map[string]json.RawMessage
	files    []images.File
}

func (s *Server) loadSide(c *call, ref string) (one side, _ error) {
	v, err := s.catalog.Resolve(c.user, ref)
	if err != nil {
		return one, err
	}
	if one.files, err = s.catalog.Store.Files(v.Image); err != nil {
		return one, err
	}
	text, err := json.Marshal(v.Settings)
	if one.ref = catalog.Ref(v); err == nil {
		err = json.Unmarshal(text, &one.settings)
	}
	return one, err
}

// diff leaves packages to the client: their databases are users' files, which the server does not parse.
func (s *Server) diff(c *call, in *struct {
	Old   string `query:"old" required:"true"`
	New   string `query:"new" required:"true"`
	Limit int    `query:"limit" minimum:"0" doc:"Of the files listed."`
}) (api.Diff, error) {
	old, err := s.loadSide(c, in.Old)
	if err != nil {
		return api.Diff{}, err
	}
	now, err := s.loadSide(c, in.New)
	if err != nil {
		return api.Diff{}, err
	}
	d := api.Diff{Old: old.ref, New: now.ref, Files: images.Diff(old.files, now.files)}
	if in.Limit > 0 && len(d.Files) > in.Limit {
		d.Files, d.Omitted = d.Files[:in.Limit], len(d.Files)-in.Limit
	}
	both := maps.Clone(old.settings)
	maps.Copy(both, now.settings)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if !slices.Equal(old.settings[name], now.settings[name]) {
			d.Settings = append(d.Settings, api.SettingDiff{Name: name, Old: old.settings[name], New: now.settings[name]})
		}
	}
	return d, nil
}
