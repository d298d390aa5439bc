package kustomize

import (
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/manifesttest"
)

// An upgrade of kustomize that rewords one of its errors fails here.
func TestKustomizeStillWordsEachFailureSo(t *testing.T) {
	const web = "resources: [a.yaml]\n"
	kustomizations := map[string]string{
		"already registered id":             "resources: [a.yaml, a.yaml]",
		"failed to find unique target":      web + "patches: [{patch: '{apiVersion: v1, kind: Pod, metadata: {name: other}}'}]",
		"operation does not apply":          web + `patches: [{target: {name: web}, patch: '[{"op": "remove", "path": "/a/b"}]'}]`,
		"unable to parse SM or JSON patch":  web + "patches: [{target: {name: web}, patch: '[{op: add}]'}]",
		"cannot merge or replace":           "configMapGenerator: [{name: a, behavior: merge}]",
		"behavior must be merge or replace": "configMapGenerator: [{name: a}, {name: a}]",
		"invalid literal source":            "configMapGenerator: [{name: a, literals: [b]}]",
		"security; file":                    "resources: [../../outside.yaml]",
		"cycle detected":                    "resources: [..]",
		"expected kind":                     "components: [base]",
		"kustomization.yaml is empty":       "kind: Kustomization",
		"missing metadata.name":             "resources: [unnamed.yaml]",
	}
	for _, failure := range buildFailures {
		t.Run(failure.text, func(t *testing.T) {
			manifesttest.Files{
				"outside.yaml":                  deployment,
				"top/kustomization.yaml":        "namespace: a\n",
				"top/k/kustomization.yaml":      kustomizations[failure.text],
				"top/k/a.yaml":                  deployment,
				"top/k/unnamed.yaml":            "apiVersion: v1\nkind: Pod\nmetadata: {generateName: a}\n",
				"top/k/base/kustomization.yaml": "namespace: a\n",
			}.Enter(t)
			_, problems := manifesttest.Decoded(t, read(t, "top/k"))
			if len(problems) != 1 || !strings.Contains(problems[0].Message, failure.cause) {
				t.Errorf("got %v, want one that says %q", problems, failure.cause)
			}
		})
	}
}
