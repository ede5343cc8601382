DECKLOG_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/decklog
export DECKLOG_CACHE

BIN     := $(DECKLOG_CACHE)/bin
INSTALL := internal/tools/install.sh
SERVERS := etcd kube-apiserver kube-controller-manager kubectl nats-server

.PHONY: build
build: ## Build .build/decklog
	go build -o .build/decklog ./cmd/decklog

.PHONY: help
help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 16

.PHONY: tools
tools: ## Install what the tests need into the cache folder
	@$(INSTALL) $(SERVERS)

.PHONY: test
test: tools ## Run every test, with the race detector, on real servers
	go test -race -count=1 -timeout 30m ./...

.PHONY: lint
lint: ## Run golangci-lint on all code
	@$(INSTALL) golangci-lint
	$(BIN)/golangci-lint run

.PHONY: generate
generate: ## Write the SecretGenerator CRD from its Go types
	@$(INSTALL) controller-gen
	$(BIN)/controller-gen crd paths=./replicator/internal/generator/v1alpha1 output:crd:dir=deploy/helm/decklog/crds
