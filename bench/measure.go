package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"
)

// sample is one measurement.
type sample struct {
	Seconds float64 `json:"seconds"`
	CPU     float64 `json:"cpu_seconds"` // of the whole machine, the kernel's work included
	// Bytes on the links, headers included.
	ServerSent   int64 `json:"server_sent,omitempty"`
	NodeReceived int64 `json:"node_received,omitempty"` // by the node that received most
}

func measure(work func() error) (sample, error) {
	before, err := busy()
	if err != nil {
		return sample{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return sample{}, err
	}
	took := time.Since(start)
	after, err := busy()
	return sample{Seconds: float64(took.Milliseconds()) / 1000, CPU: float64(after-before) / 100}, err
}

// busy returns for how many hundredths of a second the machine's CPUs have worked.
func busy() (int64, error) {
	stat, err := os.ReadFile("/proc/stat")
	if err != nil {
		return 0, err
	}
	var user, nice, system, idle, iowait, irq, softirq int64
	_, err = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &iowait, &irq, &softirq)
	return user + nice + system + irq + softirq, err
}

// series is the samples of one method.
type series []sample

// take adds a sample, and prints it.
func (s *series) take(name string, run func() (sample, error)) error {
	got, err := run()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	*s = append(*s, got)
	fmt.Printf("%s, run %d: %.2f s, %.1f s of CPU\n", name, len(*s), got.Seconds, got.CPU)
	return nil
}

// median returns the run whose time is the median.
func (s series) median() sample {
	return slices.SortedFunc(slices.Values(s), func(a, b sample) int { return cmp.Compare(a.Seconds, b.Seconds) })[len(s)/2]
}

func repeat(name string, times int, run func() (sample, error)) (sample, error) {
	var s series
	for range times {
		if err := s.take(name, run); err != nil {
			return sample{}, err
		}
	}
	return s.median(), nil
}
