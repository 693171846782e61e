# `make demo` and `make test` set up a fresh Debian machine by themselves. They ask for
# root through sudo: to install packages, and for loop devices and private networks.

GO_VERSION   := $(word 2,$(shell grep '^go ' go.mod))
LINT_VERSION := v2.16.0
TOOLS        := $(CURDIR)/.tools

export PATH        := $(TOOLS)/go/bin:$(PATH):$(TOOLS)/bin:/usr/sbin:/sbin
export CGO_ENABLED := 0

SUDO    := $(if $(filter 0,$(shell id -u)),,sudo)
AS_ROOT := $(if $(SUDO),sudo env PATH='$(PATH)')
GO_TEST := go test $(if $(SUDO),-exec "$(AS_ROOT)")

RUN_PACKAGES  := ca-certificates curl debian-archive-keyring mmdebstrap openssh-client uidmap
LAB_PACKAGES  := iproute2 ipxe-qemu openipmi ovmf qemu-system-x86 seabios
TEST_PACKAGES := acl ansible-core attr busybox-static chromium clustershell cpio dosfstools e2fsprogs gdisk ipmitool ipxe libcap2-bin mtools redfishtool rpm xz-utils zstd
VM_PACKAGES   := createrepo-c dnsmasq-base git qemu-efi-aarch64 qemu-system-arm qemu-user-static rsync
BENCH_PACKAGES := dnsmasq-base mbuffer socat udpcast
SCHEDULER_PACKAGES := slurmctld slurmd slurm-client munge oar-server oar-server-pgsql oar-user oar-user-pgsql oar-node \
	libjson-perl postgresql openssh-server gridengine-master gridengine-exec gridengine-client

# apt runs only if something is missing.
define apt-install
missing=; for p in $(1); do dpkg-query -Wf '$${Status}' $$p 2>/dev/null | grep -q 'ok installed' || missing="$$missing $$p"; done; \
if [ -n "$$missing" ]; then \
	$(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $$missing; \
fi >&2
endef

.PHONY: build build-arm64 install package demo test test-race test-chaos fuzz test-vm test-matrix test-centos test-mvapich test-schedulers bench lint clean go run-deps lab-deps test-deps bench-deps scheduler-deps

build: go
	go build -o bin/ ./cmd/...

build-arm64: go
	GOARCH=arm64 go build -o bin/deployer-agent-arm64 ./cmd/deployer-agent

PREFIX ?= /usr/local
install: build
	$(SUDO) install -Dt $(DESTDIR)$(PREFIX)/bin bin/deployer bin/deployer-agent*

package: build build-arm64
	@$(call apt-install,rpm)
	packaging/build bin dist

demo: lab-deps build
	$(SUDO) bin/deployer lab down
	$(SUDO) bin/deployer lab up
	@examples/demo.sh

test: test-deps go
	$(GO_TEST) ./...
	$(GO_TEST) -tags vm -count 1 -timeout 20m -run '^TestOneNode$$' ./e2e

# The race detector needs cgo. The schedules in internal/chaos take it through deployments and reservations.
test-race: test-deps go
	@$(call apt-install,gcc libc6-dev)
	CGO_ENABLED=1 $(GO_TEST) -race ./pxe ./internal/chaos ./internal/fair ./internal/hub ./internal/state ./internal/swarm

test-chaos: go
	go test ./internal/chaos -count 1 -v -schedules 1000

FUZZTIME ?= 30s
fuzz: go
	grep -rHo '^func Fuzz\w*' --include='*_test.go' . | sed 's,/[^/]*:func,,' | \
		while read -r package name; do go test $$package -run '^$$' -fuzz $$name -fuzztime $(FUZZTIME) -fuzzminimizetime 1s || exit; done

test-vm: test-deps go
	@$(call apt-install,$(VM_PACKAGES))
	$(GO_TEST) -tags vm -count 1 -timeout 240m -v ./e2e

test-matrix: test-deps go
	@$(call apt-install,$(VM_PACKAGES))
	$(GO_TEST) -tags vm -count 1 -timeout 90m -v -run '^TestMatrix' ./e2e

# These download the distributions themselves. ENVIRONMENT=rocky-mpi or ubuntu-mpi tries another.
ENVIRONMENT ?= centos-mpi
test-centos: test-deps go
	$(GO_TEST) -tags vm,internet -count 1 -timeout 90m -v -run '^TestShipped$$/^$(ENVIRONMENT)$$' ./e2e

test-mvapich: test-deps go
	@command -v micromamba >/dev/null || \
	{ mkdir -p $(TOOLS) && curl -fsSL https://micro.mamba.pm/api/micromamba/linux-64/latest | tar -xjC $(TOOLS) bin/micromamba; }
	$(GO_TEST) -tags vm,internet -count 1 -timeout 60m -v -run '^TestMVAPICH$$' ./e2e

test-schedulers: scheduler-deps go
	$(GO_TEST) -tags schedulers -count 1 -timeout 60m -p 1 -v ./internal/scheduler ./e2e

bench: bench-deps go
	go build -o bin/ ./bench ./cmd/...
	$(AS_ROOT) bin/bench $(CASE)

lint: $(TOOLS)/$(LINT_VERSION)/golangci-lint
	$< run

clean:
	rm -rf bin dist $(TOOLS)

run-deps:
	@$(call apt-install,$(RUN_PACKAGES))

lab-deps: run-deps
	@$(call apt-install,$(LAB_PACKAGES))

test-deps: lab-deps
	@$(call apt-install,$(TEST_PACKAGES))

bench-deps: test-deps
	@$(call apt-install,$(BENCH_PACKAGES))

# The tests run their own daemons, so the packages' are kept from starting meanwhile.
POLICY := /usr/sbin/policy-rc.d
scheduler-deps: test-deps
	@if [ ! -e $(POLICY) ]; then \
		trap '$(SUDO) rm -f $(POLICY)' EXIT INT TERM; \
		printf '#!/bin/sh\nexit 101\n' | $(SUDO) install -m 755 /dev/stdin $(POLICY); \
	fi; \
	$(call apt-install,$(SCHEDULER_PACKAGES))

# Go 1.21 and later fetch the version that go.mod names. Debian 12's is older.
go: run-deps
	@go version 2>/dev/null | grep -Eq 'go1\.(2[1-9]|[3-9][0-9])' || \
	{ mkdir -p $(TOOLS) && curl -fsSL https://go.dev/dl/go$(GO_VERSION).linux-amd64.tar.gz | tar -xzC $(TOOLS); }

$(TOOLS)/$(LINT_VERSION)/golangci-lint: | go
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
