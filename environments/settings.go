package environments

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/internal/hclfile"
)

// Settings are applied at each deployment, so changing one rebuilds nothing.
type Settings struct {
	KernelParams []string `json:"kernel_params,omitempty"`
	Sysctl       []Sysctl `json:"sysctl,omitempty"` // sorted by key
	MTU          int      `json:"mtu,omitempty"`    // 0 for the site network's
	MPI          string   `json:"mpi,omitempty"`    // a stack, or empty

	MPIPrefix      string         `json:"mpi_prefix,omitempty"`
	MPITransport   string         `json:"mpi_transport,omitempty"`
	LoadModules    []string       `json:"load_modules,omitempty"`
	BlockModules   []string       `json:"block_modules,omitempty"`
	Governor       string         `json:"governor,omitempty"`
	MTUs           map[string]int `json:"mtus,omitempty"` // by the site's names for its networks
	NetworkManager string         `json:"network_manager,omitempty"`
	Mounts         []Mount        `json:"mounts,omitempty"`
	Scratch        *bool          `json:"scratch,omitempty"` // nil keeps one that is there
	Swap           *int64         `json:"swap,omitempty"`    // in bytes
	Account        *bool          `json:"account,omitempty"`
	Postinstall    []string       `json:"postinstall,omitempty"`
}

// Sysctl is one kernel variable.
type Sysctl struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Validate applies Evaluate's checks to settings that came from elsewhere, and
// returns the first problem.
func (s Settings) Validate() error {
	return cmp.Or(
		checkEach(s.KernelParams, checkKernelParam), checkKernelParamsLength(s.Cmdline()),
		checkEach(s.Sysctl, Sysctl.check), checkSysctlKeys(s.Sysctl),
		checkEach(slices.Concat(s.LoadModules, s.BlockModules), checkModule), s.checkBlocked(), checkSet(s.Governor, governors.check),
		checkSet(s.MTU, checkMTU), checkEach(slices.Collect(maps.Values(s.MTUs)), checkMTU), checkSet(s.NetworkManager, networkManagers.check),
		checkSet(s.MPI, mpiStacks.check), checkSet(s.MPITransport, mpiTransports.check), checkSet(s.MPIPrefix, checkPrefix),
		checkEach(s.Mounts, Mount.check), checkSet(s.Swap, checkSwap), checkEach(s.Postinstall, checkCommand),
	)
}

func checkEach[T any](items []T, check func(T) error) error {
	for _, item := range items {
		if err := check(item); err != nil {
			return err
		}
	}
	return nil
}

func checkSet[T comparable](value T, check func(T) error) error {
	if value == *new(T) {
		return nil
	}
	return check(value)
}

// Digest returns that of a version: it covers the image and every setting. A setting that
// is added must leave no trace in the JSON while it is unset, or stored digests would not come out again.
func Digest(image string, s Settings) string {
	content, _ := json.Marshal(struct { // which has only strings and numbers
		Image    string   `json:"image"`
		Settings Settings `json:"settings"`
	}{image, s})
	return fmt.Sprintf("sha256:%x", sha256.Sum256(content))
}

// Extending returns s on top of a parent's settings: lists are joined, and for the rest s wins.
func (s Settings) Extending(parent Settings) Settings {
	if s.MPI == "" {
		s.MPI, s.MPIPrefix, s.MPITransport = parent.MPI, parent.MPIPrefix, parent.MPITransport
	}
	s.MTU, s.Governor, s.NetworkManager = cmp.Or(s.MTU, parent.MTU), cmp.Or(s.Governor, parent.Governor), cmp.Or(s.NetworkManager, parent.NetworkManager)
	s.Scratch, s.Swap, s.Account = cmp.Or(s.Scratch, parent.Scratch), cmp.Or(s.Swap, parent.Swap), cmp.Or(s.Account, parent.Account)
	s.KernelParams, s.Postinstall = slices.Concat(parent.KernelParams, s.KernelParams), slices.Concat(parent.Postinstall, s.Postinstall)
	named := slices.Concat(s.LoadModules, s.BlockModules)
	s.LoadModules = slices.Concat(without(parent.LoadModules, named, underscored), s.LoadModules)
	s.BlockModules = slices.Concat(without(parent.BlockModules, named, underscored), s.BlockModules)
	s.Mounts = WithMounts(parent.Mounts, s.Mounts)
	s.Sysctl = slices.Concat(without(parent.Sysctl, s.Sysctl, func(s Sysctl) string { return s.Key }), s.Sysctl)
	slices.SortFunc(s.Sysctl, func(a, b Sysctl) int { return strings.Compare(a.Key, b.Key) })
	if mtus := maps.Clone(parent.MTUs); mtus != nil {
		maps.Copy(mtus, s.MTUs)
		s.MTUs = mtus
	}
	return s
}

// without returns the items whose keys are not among the others'.
func without[T any](items, others []T, key func(T) string) []T {
	taken := map[string]bool{}
	for _, other := range others {
		taken[key(other)] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return taken[key(item)] })
}

// choices are the words that a setting may be.
type choices struct {
	what  string
	words []string
}

func (c choices) check(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("unknown %s %.80q; use one of %s", c.what, word, strings.Join(c.words, ", "))
	}
	return nil
}

// decodeChoice takes a word in any case.
func decodeChoice(v hclfile.Value, c choices) string {
	word, _ := hclfile.Parsed(v, func(text string) (string, error) {
		if i := slices.IndexFunc(c.words, func(word string) bool { return strings.EqualFold(word, text) }); i >= 0 {
			return c.words[i], nil
		}
		return "", c.check(text)
	})
	return word
}
