.DEFAULT_GOAL := build
SHELL := /bin/sh

# Kustomize can load Go plugins. Usher never lets it, but the linker would keep 80 MB of methods for them.
export GOFLAGS := $(GOFLAGS) -tags=kustomize_disable_go_plugin_support

# Tests wait as well as compute, so more packages run than there are cores, and they spend memory to
# save time. Vetting is left to lint.
CORES = $(shell getconf _NPROCESSORS_ONLN)
TESTFLAGS = -p $(shell expr $(CORES) + 2) -timeout 30m -vet=off -exec 'env GOGC=300' -toolexec '"$(CURDIR)/hack/keep-links.sh"'
export GORACE := atexit_sleep_ms=0

# LONG are the proofs under crashes, under load and over whole corpora, which only test-long runs.
LONG = CrashMatrix AHandOverSurvivesAKillAtEachStep ADemoCleansUpAfterOneThatWasKilled Disruptions FiveHundredAtOnce \
	ManyPoliciesAndBudgetsFit DeploymentsAreBounded ARunawayTemplateIsRefusedWithinBounds ARunawaySchemaIsRefusedWithinBounds \
	GeneratedObjectsGetTheSameAnswers AScreenChangesNoAnswer TheCorpusThroughTheWebhook \
	ImportKeepsTheVerdictsOfTheCorpus ImportKeepsTheVerdictsOfNativePolicies
# HEAVY compute for seconds on large or generated inputs, so unit and the race detector leave them out.
HEAVY = TheShortcutBoundsTheCostAndAgreesWithTheCountedRun NoScreenFailsOrPassesWhatUsherWouldNot ProfilesAgreeWithUpstream \
	TheAPIServerCallsExactlyWhenAPolicyApplies WithScreensTheAPIServerCallsExactlyWhenAPolicyIsBroken NoFallBackLosesACall \
	ListMayExceedTheDocumentLimit LargeSARIFKeepsTheDenials RunawayBuildsAreRefused
space := $() $()
either = $(subst $(space),|,$(strip $1))
named = '^Test($(call either,$1))$$'
having = $(sort $(dir $(shell grep -rlwE --include='*_test.go' '^func Test($(call either,$1))' .)))

# SUITES drive Usher's binary, and the longest starts first. hack/coverage.sh tests CORE.
SUITES = $(addprefix test/,e2e budget reserve multicluster pool restore seeing upgrade)
CORE = internal/admission internal/capacity
MODULE = github.com/usher-k8s/usher
except = $(filter-out $(foreach dir,$1,$(MODULE)/$(dir) $(MODULE)/$(dir)/%),$(shell go list ./...))

.PHONY: build demo unit test test-race test-long test-multicluster test-providers test-faults test-oldest soak bench lint generate verify controlplane image push dist

build: ## Build bin/usher.
	go build -o bin/usher ./cmd/usher

image: ## Write the image, named IMAGE, to bin/usher-image.tar.
push: ## Push the image to the registry that IMAGE names.
dist: ## Write the command line for each of PLATFORMS to dist/.
image push dist:
	go run -C hack/release . $@

controlplane: ## Put etcd, the Kubernetes servers and kubectl in bin/.
	@hack/controlplane.sh

demo: controlplane ## Run Usher on a local control plane and walk through the samples.
	@echo "Building Usher (a few minutes the first time)"
	@go build -o bin/ ./cmd/usher ./test/demo
	@exec bin/demo

unit: ## Run the quick tests, which need no control plane, and hold the core to its coverage.
	@hack/coverage.sh $(TESTFLAGS) -short -skip $(call named,$(LONG) $(HEAVY))
	@go test $(TESTFLAGS) -short -skip $(call named,$(LONG) $(HEAVY)) $(call except,$(CORE))

test: controlplane ## Run every test that needs only Go, but for the long proofs.
	go build -C test/kueue/manager -o ../../../bin/kueue .
	@hack/coverage.sh $(TESTFLAGS) -skip $(call named,$(LONG))
	@go test $(TESTFLAGS) -skip $(call named,$(LONG)) $(addprefix ./,$(filter-out $(RACED),$(SUITES)) test/demo test/parity) \
		$(call except,$(CORE) $(SUITES) test/demo test/parity test/faults)
	go test -C hack/release .

# In SUITES the detector goes into Usher and not into the tests. With more of them than cores, a webhook can miss its timeout.
test-race: RACED = $(SUITES)
test-race: test ## Run test, and use the race detector, which on Linux needs a C compiler.
	@go test $(TESTFLAGS) -p $(shell expr $(CORES) + 1) -race -skip $(call named,$(LONG) $(HEAVY)) ./test/providers ./test/controlplane $(call except,test)
	@USHER_TEST_RACE=1 go test $(TESTFLAGS) -p $(CORES) -skip $(call named,$(LONG)) $(addprefix ./,$(RACED))

test-long: controlplane ## Run the long proofs: crashes, load, and comparisons over whole corpora.
	@go test $(TESTFLAGS) -p $(CORES) -run $(call named,$(LONG)) -skip FiveHundredAtOnce $(call having,$(LONG))
	@# 500 concurrent writes need both cores.
	@go test $(TESTFLAGS) -run FiveHundredAtOnce ./test/budget

test-multicluster: controlplane ## Run the part of test that has a hub and two members.
	go test $(TESTFLAGS) ./test/multicluster

test-providers: controlplane ## Test the proxy providers against Squid, cloud-init and moto, and crash each at every step.
	hack/test-providers.sh

test-faults: controlplane bin/helm ## Install the chart, run the image, and break things under traffic. Linux only.
	go test -count=1 -timeout 30m -parallel 3 ./test/faults

test-oldest: controlplane ## Run the end-to-end tests on the oldest Kubernetes that Usher supports.
	assets=$$(hack/oldest-kubernetes.sh) && KUBEBUILDER_ASSETS=$$assets go test -count=1 -timeout 30m ./test/e2e ./test/reserve

soak: controlplane bin/helm ## Look for leaks, for ten minutes.
	go test -count=1 -timeout 30m -v ./test/faults -run Soak -soak 10m

bench: controlplane bin/helm bin/kustomize ## Measure speed and memory, and write bin/bench.json. PARTS can name check, gitops, admission, lookups, budgets (or budget-speed, budget-memory), audit, gateway or suites. Linux only.
	go build -o bin/ ./test/bench/...
	bin/bench $(PARTS)

lint: bin/golangci-lint ## Type-check and lint all code, tests too.
	go vet ./...
	go vet -tags=kustomize_disable_go_plugin_support,usher_stepped_clock ./cmd/usher
	bin/golangci-lint run
	cd hack/release && go vet . && ../../bin/golangci-lint run
	cd test/kueue/manager && go vet . && ../../../bin/golangci-lint run

generate: bin/controller-gen bin/helm ## Regenerate deep copies, CRDs, RBAC and the Kustomize bases.
	hack/generate.sh

verify: bin/controller-gen bin/helm ## Fail if generated files or go.mod are out of date.
	hack/verify.sh

bin/controller-gen: hack/tools/go.mod
	go build -C hack/tools -o ../../$@ sigs.k8s.io/controller-tools/cmd/controller-gen

bin/golangci-lint: hack/lint/go.mod
	go build -C hack/lint -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

bin/kustomize:
	GOBIN=$(CURDIR)/bin go install sigs.k8s.io/kustomize/kustomize/v5@v5.8.1

bin/helm:
	GOBIN=$(CURDIR)/bin go install helm.sh/helm/v4/cmd/helm@v4.3.2
