.DEFAULT_GOAL := build
.PHONY: build tools lint test test-fast test-race test-live e2e fuzz soak demo bench need-go need-cc

# Everything but the end-to-end tests.
FAST = $(shell go list ./... | grep -v '/e2e$$')

# These tests mostly wait, so many more run at once than there are processors.
# The harness caps the fleets itself (ROTATORD_E2E_FLEETS).
E2E = go test ./e2e -count=1 -parallel=64

SERVERS = etcd mongodb opensearch postgresql patroni

build: need-go
	go build -o bin/rotatord ./cmd/rotatord
	ln -sf rotatord bin/rotate

tools: need-go
	@scripts/tools.sh

lint: need-go
	@scripts/tools.sh lint
	@files=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)) && [ -z "$$files" ] || \
		{ echo "gofmt would change: $$files" >&2; exit 1; }
	go vet -tags live,system ./...
	.tools/lint/bin/golangci-lint run ./...

test: tools test-fast
	$(E2E) -timeout=75m

test-fast: need-go
	go test $(FAST)

# The simulation makes one call at a time, so -short leaves most of its seeds out.
test-race: need-go need-cc
	CGO_ENABLED=1 go test -race -short $(FAST)

# How many clusters are rotated at once. The drivers' own tests have one at a time.
CLUSTERS ?= 3
LIVE = go test -tags live -count=1 -timeout=75m -run='^TestLive$(RUN)'

# Against real servers. Some of them: make test-live RUN=Etcd
test-live: need-go
	@scripts/tools.sh lab $(SERVERS)
	$(LIVE) -p=1 ./internal/service/...
	$(LIVE) -parallel=$(CLUSTERS) ./e2e

# Some of the end-to-end tests: make e2e RUN=TestPlainApply
e2e: tools
	$(E2E) -timeout=75m -v -run='$(RUN)'

FUZZTIME ?= 2m

fuzz: need-go
	scripts/fuzz.sh $(FUZZTIME)

soak: tools fuzz
	go test ./internal/rotation -timeout=4h -run TestSimulation -args -runs=100000
	go test ./internal/rotation -timeout=4h -run EachMutant -args -mutants
	ROTATORD_SOAK=1 $(E2E) -timeout=4h

demo: need-go
	@scripts/tools.sh lab etcd
	@go run ./internal/lab/demo

# Some of it: make bench ARGS='-parts stall -services etcd'
bench: need-go
	@scripts/tools.sh lab $(SERVERS)
	go run ./internal/lab/bench $(ARGS)

need-go:
	@command -v go >/dev/null || \
		{ echo "Go is not on PATH. Install the version that go.mod names, or a later one: https://go.dev/dl/" >&2; exit 1; }

need-cc:
	@command -v "$$(go env CC)" >/dev/null || \
		{ [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qqy --no-install-recommends gcc libc6-dev; } || \
		{ echo "The race detector needs a C compiler. Install gcc." >&2; exit 1; }

-include deploy/*.mk
