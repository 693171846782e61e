// Package e2e tests the built programs as their users run them, on QEMU nodes.
// The tests have the build tags vm and schedulers; see the Makefile.
package e2e
