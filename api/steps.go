package api

import (
	"maps"
	"slices"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

// MaxInBrief is how many nodes a brief Deployment lists one by one.
const MaxInBrief = 200

// StepGroup is the nodes of a deployment that are at one step.
type StepGroup struct {
	Step    string `json:"step"`
	Count   int    `json:"count"`
	Nodes   string `json:"nodes"`
	Written int64  `json:"written,omitempty"`
	Total   int64  `json:"total,omitempty"`

	names []string
}

// Steps sorts nodes into groups. The zero value is ready to use.
type Steps struct{ groups map[string]*StepGroup }

// Add counts a node.
func (s *Steps) Add(t Target) {
	if s.groups == nil {
		s.groups = map[string]*StepGroup{}
	}
	g := s.groups[t.Step]
	if g == nil {
		g = &StepGroup{Step: t.Step}
		s.groups[t.Step] = g
	}
	g.names, g.Written, g.Total = append(g.names, t.Node), g.Written+t.Written, g.Total+t.Total
}

// Groups returns them by the steps' names.
func (s *Steps) Groups() (all []StepGroup) {
	for _, step := range slices.Sorted(maps.Keys(s.groups)) {
		g := *s.groups[step]
		g.Count, g.Nodes, g.names = len(g.names), nodeset.Fold(g.names), nil
		all = append(all, g)
	}
	return all
}
