package scheduler

import (
	"regexp"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/internal/nodeset"
)

var (
	// plainName is safe in SQL, in a list and as a program's argument.
	plainName = regexp.MustCompile(`^\w[\w.-]*$`)
	digits    = regexp.MustCompile(`^\d+$`)
)

// nodeName returns deployer's name for a scheduler's host: its first label.
func nodeName(host string) string {
	name, _, _ := strings.Cut(host, ".")
	return name
}

// nodeNames returns the nodes of the hosts, each once, in natural order.
func nodeNames(hosts []string) []string {
	var nodes []string
	for _, host := range hosts {
		nodes = append(nodes, nodeName(host))
	}
	slices.SortFunc(nodes, nodeset.Compare)
	return slices.Compact(nodes)
}

func nodesOf(jobs []Job) []string {
	var nodes []string
	for _, job := range jobs {
		nodes = append(nodes, job.Nodes...)
	}
	return nodeNames(nodes)
}

// without returns the names that are not in drop.
func without(names, drop []string) []string {
	dropped := make(map[string]bool, len(drop))
	for _, name := range drop {
		dropped[name] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return dropped[name] })
}
