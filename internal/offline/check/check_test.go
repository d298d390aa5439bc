package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// Verdicts are tested through the command, in cmd/usher and test/parity.

func configMaps(count int) *manifest.Input {
	return manifest.Parse("a.yaml", []byte(strings.Repeat("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n", count)))
}

func TestRunReportsProgress(t *testing.T) {
	var lock sync.Mutex
	var got [][2]int
	if _, err := Run(t.Context(), configMaps(3), Options{Progress: func(done, total int) {
		lock.Lock()
		defer lock.Unlock()
		got = append(got, [2]int{done, total})
	}}); err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(got, func(a, b [2]int) int { return a[0] - b[0] })
	if diff := cmp.Diff([][2]int{{1, 3}, {2, 3}, {3, 3}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// The objects that were never reached would otherwise look admitted.
func TestInterruptedRunFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := Run(ctx, configMaps(100), Options{Progress: func(int, int) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v, want the context's", err)
	}
}

// policyFile has a Policy of one name for each expression.
func policyFile(expressions ...string) []manifest.Entry {
	var text strings.Builder
	for _, expression := range expressions {
		fmt.Fprintf(&text, `---
{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: a}, spec: {validations: [{expression: %q}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}}}
`, expression)
	}
	return manifest.Parse("policies.yaml", []byte(text.String())).Entries
}

func TestTwoPoliciesOfANameInTheContext(t *testing.T) {
	if _, err := Policies(t.Context(), Options{Context: policyFile("false", "true")}); err == nil || !strings.Contains(err.Error(), "Policy a differs between") {
		t.Errorf("two different ones give the error %v", err)
	}
	if set, err := Policies(t.Context(), Options{Context: policyFile("false", "false")}); err != nil || len(set.All()) != 1 {
		t.Errorf("the same one twice gives the error %v, or two policies", err)
	}
}

func TestRunsShareCompiledPolicies(t *testing.T) {
	shared, compiled := policyFile("true"), &Compiled{}
	load := func(entries []manifest.Entry) *policy.Policy {
		set, err := Policies(t.Context(), Options{Context: entries, Compiled: compiled})
		if err != nil {
			t.Fatal(err)
		}
		return set.All()[0]
	}
	first := load(shared)
	if load(policyFile("false")) == first {
		t.Error("another policy of the same name was taken for the first")
	}
	if load(shared) != first {
		t.Error("the same entry was compiled again")
	}
}
