package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/nodeset"
	"github.com/deployer-hpc/deployer/internal/progress"
)

// report prints value as JSON if that was asked for, and otherwise calls text.
func report[T any](a *app, value T, text func()) {
	if !a.json {
		text()
		return
	}
	enc := json.NewEncoder(os.Stdout)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value)
}

// table prints a header, whose words are the columns, and a row for each item.
func table[T any](header string, items []T, row func(T) []string) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.ReplaceAll(header, " ", "\t"))
	for _, item := range items {
		cells := row(item)
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
}

// grouped folds the nodes that share a value, and keeps the values in the order first seen.
type grouped struct {
	values []string
	nodes  map[string][]string
}

func (g *grouped) add(node, value string) {
	if g.nodes == nil {
		g.nodes = map[string][]string{}
	}
	if g.nodes[value] == nil {
		g.values = append(g.values, value)
	}
	g.nodes[value] = append(g.nodes[value], node)
}

func (g *grouped) print(to *os.File) {
	for _, value := range g.values {
		fmt.Fprintf(to, "%s: %s\n", nodeset.Fold(g.nodes[value]), value)
	}
}

// reportResults prints what came of a request for each node, and returns the exit status.
func reportResults(a *app, results []api.Result) error {
	report(a, results, func() { printResults(results) })
	return resultsStatus(results)
}

func printResults(results []api.Result) {
	var values, errs grouped
	for _, r := range results {
		if r.Error != "" {
			errs.add(r.Node, strings.TrimPrefix(r.Error, r.Node+": "))
		} else {
			values.add(r.Node, r.Value)
		}
	}
	values.print(os.Stdout)
	errs.print(os.Stderr)
}

func resultsStatus(results []api.Result) error {
	failed := 0
	for _, r := range results {
		if r.Error != "" {
			failed++
		}
	}
	return statusFor(failed, len(results))
}

func when(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04")
}

func unlessZero[T comparable](value T, format func(T) string) string {
	if value == *new(T) {
		return ""
	}
	return format(value)
}

// reportLine prints one of a stream of values, which as JSON take a line each.
func reportLine[T any](a *app, value T, text string) {
	if a.json {
		_ = json.NewEncoder(os.Stdout).Encode(value)
	} else {
		fmt.Println(text)
	}
}

func printNames(a *app, names []string) {
	report(a, names, func() {
		if len(names) > 0 {
			fmt.Println(strings.Join(names, "\n"))
		}
	})
}

// during shows a step for as long as work takes.
func during[T any](step string, work func() (T, error)) (T, error) {
	steps := progress.NewSteps(os.Stderr)
	defer steps.Close()
	steps.Begin(step)
	return work()
}
