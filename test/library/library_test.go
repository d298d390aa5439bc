// Package library tests the policies in config/policies.
package library

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/offline/policytest"
	"github.com/usher-k8s/usher/test/controlplane"
)

func libraryPath(parts ...string) string {
	return filepath.Join(controlplane.Root(), "config", "policies", filepath.Join(parts...))
}

// policyNames has the name of each file in the library, without its extension.
func policyNames(t *testing.T) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(libraryPath())
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, strings.TrimSuffix(entry.Name(), ".yaml"))
		}
	}
	if len(names) == 0 {
		t.Fatal("the library is empty")
	}
	return names
}

func readYAML[T any](t *testing.T, path string) *T {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	value := new(T)
	if err := yaml.UnmarshalStrict(data, value); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return value
}

func readPolicy(t *testing.T, name string) *v1alpha1.Policy {
	t.Helper()
	return readYAML[v1alpha1.Policy](t, libraryPath(name+".yaml"))
}

func TestCasesPassAndBreakEveryRule(t *testing.T) {
	t.Parallel()
	outcome, err := policytest.Run(t.Context(), []string{libraryPath()}, policytest.Options{Settings: review.Settings{Kinds: rules.List(rules.Options{Features: rules.AllFeatures})}})
	if err != nil {
		t.Fatal(err)
	}
	for _, failure := range outcome.Failures {
		t.Errorf("%s: %s (-expected +got):\n%s", failure.File, failure.Name, strings.Join(failure.Diff, "\n"))
	}
	for _, message := range outcome.Errors {
		t.Error(message)
	}
	for _, rule := range outcome.Untested {
		t.Errorf("no test breaks %s", rule)
	}
}

func TestEachPolicyIsComplete(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(controlplane.Root(), "docs", "reference", "library.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range policyNames(t) {
		t.Run(name, func(t *testing.T) {
			p := readPolicy(t, name)
			if p.Kind != "Policy" || p.Name != name {
				t.Errorf("the file holds %s %s, want a Policy of its own name", p.Kind, p.Name)
			}
			for i, rule := range p.Spec.Validations {
				if rule.Name == "" || rule.FieldPath == "" && len(rule.ForEach) == 0 || rule.MessageExpression == "" {
					t.Errorf("validations[%d] needs a name, a fieldPath or forEach, and a messageExpression", i)
				}
			}
			tests, err := os.ReadFile(libraryPath("tests", name+".test.yaml"))
			if want := "policies: [../" + name + ".yaml]"; !strings.Contains(string(tests), want) {
				t.Errorf("want a test file with %q; reading it gave the error %v", want, err)
			}
			if !strings.Contains(string(manual), "/"+name+".yaml)") {
				t.Error("docs/reference/library.md does not list it")
			}
		})
	}
}
