DECKLOG_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/decklog
export DECKLOG_CACHE

# As in a release. Only the race detector needs cgo.
export CGO_ENABLED = 0

BIN     := $(DECKLOG_CACHE)/bin
INSTALL := internal/test/tools/install.sh
SERVERS := etcd kube-apiserver kube-controller-manager kubectl nats-server

.PHONY: build
build: ## Build .build/decklog
	go build -o .build/decklog ./cmd/decklog

.PHONY: help
help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 16

.PHONY: tools
tools: ## Install what the tests need into the cache folder
	@$(INSTALL) $(SERVERS) helm promtool

.PHONY: demo
demo: build ## Show decklog at work on a throwaway control plane
	@$(INSTALL) $(filter-out nats-server,$(SERVERS))
	@go build -o .build/demo ./internal/test/demo
	@.build/demo .build/decklog

# These long tests have one goroutine, so the race detector would only slow them down.
SEQUENTIAL := ^(TestRandomFaults|TestTheCheckerMissesNoSafeguard|TestALongListIsNotHeldInMemory|TestPlansTouchOnlyTheirOwnAndLeaveNothingToDo)$$

# By default, the race detector sleeps for a second at exit, and maps fresh pages to clear more than 64 KiB of its memory.
RACE := CGO_ENABLED=1 GORACE='atexit_sleep_ms=0 clear_shadow_mmap_threshold=8388608'

.PHONY: test
test: tools ## Run every test, with the race detector, on real servers
	go test -count=1 -run '$(SEQUENTIAL)' ./collector/internal/tracker ./internal/audit/auditlog ./replicator/internal/plan
	@# Tests often wait for servers, so three packages keep two cores busy. The replicator's would otherwise run last, and alone.
	$(RACE) go test -race -count=1 -p 3 -parallel 4 -timeout 30m -skip '$(SEQUENTIAL)' ./replicator ./...

.PHONY: test-browser
test-browser: tools ## Drive the web page in headless Chromium, which must be on PATH
	go test -tags browser -count=1 -timeout 30m -run '^TestBrowser' ./internal/audit/ui

.PHONY: test-examples
test-examples: tools ## Run the JavaScript subscriber and forward into ClickHouse; needs node, npm and clickhouse-server
	go test -tags examples -count=1 -timeout 30m -run '^TestExample' ./internal/audit/forward

.PHONY: lint
lint: ## Run golangci-lint on all code
	@$(INSTALL) golangci-lint
	$(BIN)/golangci-lint run

.PHONY: lint-page
lint-page: ## Check the web page's JavaScript with Biome, which needs npm; FIX=--write mends what it can
	cd internal/audit/ui && npx --yes @biomejs/biome@2.4.10 check --error-on-warnings $(FIX)

.PHONY: generate
generate: ## Write the SecretGenerator CRD from its Go types
	@$(INSTALL) controller-gen
	$(BIN)/controller-gen crd paths=./replicator/internal/generator/v1alpha1 output:crd:dir=deploy/helm/decklog/crds

VERSION  ?= $(shell sed -n 's/^appVersion: //p' deploy/helm/decklog/Chart.yaml)
IMAGE    ?= decklog:$(VERSION)
BUILDER  ?= $(if $(shell docker info >/dev/null 2>&1 && echo yes),docker build,buildah build)

.PHONY: image
image: ## Build the container image IMAGE with docker or buildah; PLATFORM=linux/arm64 cross-builds
	$(BUILDER) $(if $(PLATFORM),--platform $(PLATFORM)) --build-arg VERSION=$(VERSION) --tag $(IMAGE) .

.PHONY: manifests
manifests: ## Write deploy/manifests from the chart
	@$(INSTALL) helm
	deploy/generate.sh $(BIN)/helm deploy/manifests

.PHONY: release
release: ## Build the release archives into dist/, and publish nothing
	@$(INSTALL) goreleaser
	$(BIN)/goreleaser release --snapshot --clean

.PHONY: test-install
test-install: ## Install the last commit with go install and from an archive, and run both
	@$(INSTALL) $(SERVERS) goreleaser
	go test -tags install -count=1 -timeout 30m ./internal/test/install

FAULTS ?= 208
SEED   ?= 1
BENCH  ?= .

.PHONY: simulate
simulate: ## Run the collector's simulator through a million faults from SEED
	go test -count=1 -timeout 0 -v ./collector/internal/tracker -run TestRandomFaults -faults 1000000 -seed $(SEED)

.PHONY: soak
soak: tools ## Inject FAULTS faults from SEED into a whole system, and check every promise; then the memory test at full size
	go test -count=1 -timeout 0 -v ./internal/test/soak -faults $(FAULTS) -seed $(SEED) -spacing 2s
	go test -count=1 -timeout 0 -v ./collector -run TestMemoryStaysFlat -full-volume

# As in a release, there is no cgo. With it, the index's store would compress and allocate by other code.
.PHONY: bench
bench: tools ## Run the benchmarks that match BENCH, one at a time; the page's needs Chromium
	CGO_ENABLED=0 go test -tags browser -p 1 -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0 ./...

.PHONY: reference
reference: ## Write docs/commands.md from the commands
	go test ./cmd/decklog -run TestTheCommandReferenceIsCurrent -update-reference

.PHONY: released
released: ## At a release, add its Go names, commands and flags to those that tests keep from changing
	go test -count=1 ./cmd/decklog -run '^TestReleased' -update-released
