package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const pinnedImages = `apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: pinned
  annotations: {policies.kyverno.io/title: Pinned images, kyverno.io/kyverno-version: 1.12.0}
spec:
  validationFailureAction: Enforce
  rules:
  - name: no-latest
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      message: Pin the image.
      pattern: {spec: {containers: [{image: "!*:latest"}]}}
`

const pinnedImagesImported = `apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: pinned
  annotations:
    policies.kyverno.io/title: Pinned images
    usher.dev/imported-from: ClusterPolicy pinned
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [pods]
  validations:
  - name: no-latest
    forEach: ['spec.containers[*]']
    expression: has(item.image) && !item.image.endsWith(':latest')
    message: Pin the image.
    fieldPath: image
  validationActions: [Deny]
`

// pinnedWithTests has a test of a good pod, and one of a pod that no API server would take.
func pinnedWithTests(resultOfGood string) files {
	return files{
		"in/policy.yaml": pinnedImages,
		"in/.kyverno-test/pods.yaml": object("v1", "Pod", "name: good", "spec: {containers: [{name: a, image: 'a:1'}]}") +
			object("v1", "Pod", "name: nameless", "spec: {containers: [{image: 'a:latest'}]}"),
		"in/.kyverno-test/kyverno-test.yaml": `{apiVersion: cli.kyverno.io/v1alpha1, kind: Test, policies: [../policy.yaml], resources: [pods.yaml], results: [
{policy: pinned, rule: no-latest, kind: Pod, resources: [nameless], result: fail}, {policy: pinned, rule: no-latest, kind: Pod, resources: [good], result: ` + resultOfGood + `}]}`,
	}
}

func TestImportPrints(t *testing.T) {
	o := usher(t, files{"-": pinnedImages}, "import -")
	o.expect(t, 0, "kube-system", "1 of 1 imported")
	if o.stdout != pinnedImagesImported {
		t.Errorf("got:\n%s", o.stdout)
	}
	o = usher(t, files{"a.yaml": pinnedImages, "b.yaml": strings.Replace(pinnedImages, "message:", "massage:", 1)}, "import .")
	o.expect(t, exitDenied, "left out: b.yaml:1:1: ClusterPolicy pinned", "massage", "1 of 2 imported")
	if o.stdout != pinnedImagesImported {
		t.Errorf("got:\n%s", o.stdout)
	}
	usher(t, files{"a.yaml": pinnedImages, "b.yaml": pinnedImages}, "import .").expect(t, 0, "name: pinned-2", "another Policy is named pinned")
	usher(t, files{"a.yaml": pinnedImages, "kustomization.yaml": "resources: [a.yaml]\nnamePrefix: a-\n"}, "import .").expect(t, 0, "kustomization.yaml was not built")
}

func TestImportRefusesWhatItCannotRead(t *testing.T) {
	for commandLine, says := range map[string]string{
		"import": "--cluster", "import missing": "missing", "import map.yaml": "found no policy", "import .": "broken.yaml", "import a.yaml --context c": "need --cluster",
	} {
		o := usher(t, files{"a.yaml": pinnedImages, "map.yaml": configMap("name: a", ""), "broken.yaml": "apiVersion: kyverno.io/v2\nkind: [\n"}, commandLine)
		if o.expect(t, exitUndecided, says); o.stdout != "" {
			t.Errorf("%s printed:\n%s", commandLine, o.stdout)
		}
	}
}

func TestImportSkipsNoPolicyInSilence(t *testing.T) {
	bareList := "- " + strings.ReplaceAll(pinnedImages, "\n", "\n  ")
	usher(t, files{"a.yaml": pinnedImages, "b.yaml": bareList}, "import .").expect(t, exitUndecided, "b.yaml may hold a policy")
}

func TestImportConvertsTests(t *testing.T) {
	usher(t, pinnedWithTests("fail"), "import in").expect(t, exitDenied, `fails the test "Pod good"`)
	usher(t, pinnedWithTests("pass"), "import in/policy.yaml --output-dir out").expect(t, 0, "2 tests passed", "asWritten")
	execute(t, "", "test", "out", "--require-coverage").expect(t, 0, "2 passed")
	execute(t, "", "import", "in", "--output-dir", "out").expect(t, 0)

	edited := strings.Replace(pinnedImagesImported, ":latest", ":other", 1)
	if err := os.WriteFile("out/pinned.yaml", []byte(edited), 0o600); err != nil {
		t.Fatal(err)
	}
	execute(t, "", "import", "in", "--output-dir", "out").expect(t, exitUndecided, "pinned.yaml exists and differs")
	execute(t, "", "test", "out").expect(t, exitDenied, "1 passed, 1 failed")
}

func corpusFolder(t *testing.T) string {
	t.Helper()
	corpus := os.Getenv("USHER_CORPUS")
	if corpus == "" {
		t.Skip("USHER_CORPUS is not set")
	}
	return corpus
}

func numberBefore(t *testing.T, text, after string) int {
	t.Helper()
	found := regexp.MustCompile(`(\d+)` + after).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("want a number before %q in:\n%s", after, text)
	}
	n, _ := strconv.Atoi(found[1])
	return n
}

// The policies and their tests are those of kyverno/policies and open-policy-agent/gatekeeper-library.
func TestImportKeepsTheVerdictsOfTheCorpus(t *testing.T) {
	corpus := corpusFolder(t)
	for _, folder := range []string{"kyverno/cel", "kyverno/mutating", "kyverno/pattern", "kyverno/validating", "gatekeeper"} {
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			said := execute(t, "", "import", filepath.Join(corpus, folder), "--output-dir", out).stderr
			imported, all, tests := numberBefore(t, said, ` of \d+ imported`), numberBefore(t, said, " imported"), numberBefore(t, said, " tests passed")
			if imported*10 < all*9 || strings.Contains(said, "fails the test") || strings.Contains(said, "not converted") {
				t.Errorf("want 90%% imported, with all their tests:\n%s", said)
			}
			if suites, _ := filepath.Glob(filepath.Join(out, "tests", "*")); len(suites) != imported {
				t.Errorf("%d policies have %d suites", imported, len(suites))
			}
			execute(t, "", "test", out).expect(t, 0, fmt.Sprintf("%d passed", tests))
			t.Logf("%d of %d imported, with %d tests", imported, all, tests)
		})
	}
}

// The cases are those of kubescape/cel-admission-library, each named for its verdict.
func TestImportKeepsTheVerdictsOfNativePolicies(t *testing.T) {
	sources, _ := filepath.Glob(filepath.Join(corpusFolder(t), "admission", "*", "policy.yaml"))
	imported := 0
	for _, source := range sources {
		out := t.TempDir()
		if execute(t, "", "import", source, "--output-dir", out).status != 0 {
			continue
		}
		imported++
		content, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		suite := "policies: [.]\ntests:\n"
		cases, _ := filepath.Glob(filepath.Join(filepath.Dir(source), "cases", "*.yaml"))
		for _, file := range cases {
			verdict := map[byte]string{'a': "Allow", 'd': "Deny", 'w': "Warn"}[filepath.Base(file)[0]]
			suite += fmt.Sprintf("- {name: %[1]q, object: %[1]q, expect: {verdict: %[2]s}}\n", file, verdict)
		}
		// The parameters and their CRD come before the native policy.
		parameters, _, _ := strings.Cut(string(content), "apiVersion: admissionregistration.k8s.io/")
		for name, text := range map[string]string{"parameters.yaml": parameters, "cases.test.yaml": suite} {
			if err := os.WriteFile(filepath.Join(out, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		execute(t, "", "test", out).expect(t, 0, fmt.Sprintf("%d passed", len(cases)))
	}
	if t.Logf("%d of %d imported", imported, len(sources)); imported == 0 || imported*10 < len(sources)*9 {
		t.Error("want 90% imported")
	}
}
