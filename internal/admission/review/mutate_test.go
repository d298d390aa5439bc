package review_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestMutate(t *testing.T) {
	for name, tc := range map[string]struct {
		policies      []string
		before, after string
		problem       string
	}{
		"a default fills only a gap": {policies: []string{"defaults: [{path: spec.a, value: 1}, {path: spec.b.c, value: {d: [1]}}]"},
			before: "spec: {a: 0}", after: "spec: {a: 0, b: {c: {d: [1]}}}"},
		"large integers stay exact": {policies: []string{fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/b', value: object.spec.a + 2}")},
			before: "spec: {a: 9007199254740993}", after: "spec: {a: 9007199254740993, b: 9007199254740995}"},
		"an expression sees earlier defaults": {
			policies: []string{`{variables: [{name: v, expression: "object.?spec.a.orValue(0)"}], defaults: [
				{path: spec.a, expression: variables.v + 1}, {path: spec.b, expression: variables.v + 1}, {path: spec.c, expression: "object.?nope"}]}`},
			before: "spec: {}", after: "spec: {a: 1, b: 2}"},
		"the first name wins": {policies: []string{"defaults: [{path: spec.a, value: first}]", "defaults: [{path: spec.a, value: second}]"},
			before: "spec: {}", after: "spec: {a: first}"},
		"a default reaches what a later policy adds": {
			policies: []string{`defaults: [{path: "spec.l[*].d", value: 1}]`, fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/l/0', value: {'name': 'x'}}")},
			before:   "spec: {l: [{}]}", after: "spec: {l: [{name: x, d: 1}, {d: 1}]}"},
		"a flag and its value are appended together": {
			policies: []string{fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/l/-', value: '-f'}, JSONPatch{op: 'add', path: '/spec/l/-', value: 'b'}")},
			before:   "spec: {l: [-f, a]}", after: "spec: {l: [-f, a, -f, b]}"},
		"scalars count only next to each other": {
			policies: []string{fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/l/-', value: '-p'}, JSONPatch{op: 'add', path: '/spec/l/-', value: 'a'}")},
			before:   "spec: {l: [-f, a, -p, b]}", after: "spec: {l: [-f, a, -p, b, -p, a]}"},
		"a narrower toleration is another one": {policies: []string{fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/l/-', value: {'key': 'k'}}")},
			before: "spec: {l: [{key: k, effect: e}]}", after: "spec: {l: [{key: k, effect: e}, {key: k}]}"},
		"a list that is emptied and filled": {
			policies: []string{fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/l', value: []}, JSONPatch{op: 'add', path: '/spec/l/-', value: 'a'}")},
			before:   "spec: {}", after: "spec: {l: [a]}"},
		"a value of the wrong type": {policies: []string{`{failurePolicy: Ignore, defaults: [{path: metadata.labels.a, expression: "1"}]}`},
			before: "spec: {}", after: "spec: {}", problem: "policy a was skipped: it sets a value of the wrong type"},
		"a failed test skips the patch": {
			policies: []string{fixture.JSONPatch("JSONPatch{op: 'test', path: '/spec/a', value: 2}, JSONPatch{op: 'remove', path: '/spec/a'}")},
			before:   "spec: {a: 1}", after: "spec: {a: 1}"},
		"a removal can be repeated": {policies: []string{fixture.JSONPatch("JSONPatch{op: 'remove', path: '/spec/a'}")}, before: "spec: {a: 1}", after: "spec: {}"},
		"an ignored policy is skipped whole": {policies: []string{`{failurePolicy: Ignore, defaults: [{path: spec.a, value: 1}, {path: spec.b, expression: object.nope}]}`},
			before: "spec: {}", after: "spec: {}", problem: "warning policy a was skipped: default for spec.b: no such key: nope"},

		"a patch that never settles": {policies: []string{fixture.JSONPatch("JSONPatch{op: 'replace', path: '/spec/a', value: object.spec.a + 1}")},
			before: "spec: {a: 1}", problem: "Deny could not be evaluated: its mutations change their own result"},
		"two that never settle": {
			policies: []string{fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/a', value: object.spec.b + 1}"), fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/b', value: object.spec.a + 1}")},
			before:   "spec: {a: 0, b: 0}", problem: "keep changing each other's result"},
		"another kind": {policies: []string{fixture.JSONPatch("JSONPatch{op: 'replace', path: '/kind', value: 'Other'}")},
			before: "spec: {}", problem: "it changes kind, which no mutation may"},
		"a huge result": {policies: []string{`defaults: [{path: spec.b, expression: "lists.range(1000).map(i, object.spec)"}]`},
			before: "spec: {a: " + strings.Repeat("x", 5000) + "}", problem: "larger than any object can be"},
	} {
		t.Run(name, func(t *testing.T) {
			reviewer, request := newReviewer(t, tc.policies), fixture.Request(t, fixture.Widget(tc.before), "")
			mutated, verdict := reviewer.Mutate(t.Context(), request)
			if got := strings.Join(fixture.Lines(verdict), "\n"); !strings.Contains(got, tc.problem) || tc.problem == "" && got != "" {
				t.Fatalf("got %q, want %q", got, tc.problem)
			}
			if diff := cmp.Diff(fixture.Object(t, fixture.Widget(tc.before)), request.Object); diff != "" {
				t.Errorf("the submitted object was changed in place:\n%s", diff)
			}
			if tc.after == "" {
				return
			}
			if diff := cmp.Diff(fixture.Object(t, fixture.Widget(tc.after)), mutated); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			request.Object = mutated
			if again, _ := reviewer.Mutate(t.Context(), request); !cmp.Equal(again, mutated) {
				t.Errorf("mutating twice changed more:\n%s", cmp.Diff(mutated, again))
			}
		})
	}
}

func TestMutationLeavesImmutableFieldsAlone(t *testing.T) {
	pod := func(spec string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {labels: {new: label}}, spec: {" + spec + "}}"
	}
	policies := []string{
		`defaults: [{path: spec.priorityClassName, value: low}, {path: "spec.containers[*].workingDir", value: /srv}]`,
		"matchConditions: [{name: c, expression: has(object.spec.tolerations)}]\n" + fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': 'new'}}"),
		fixture.JSONPatch("JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: 'mirror/' + object.spec.containers[0].image.replace('mirror/', '')}"),
	}
	for name, tc := range map[string]struct{ stored, submitted, want string }{
		"a new default is not applied": {
			"containers: [{name: a, image: x}]", "containers: [{name: a, image: x}]", "containers: [{name: a, image: mirror/x}]"},
		"what is stored comes back, not today's default": {
			"priorityClassName: old, containers: [{name: a, image: mirror/x, workingDir: /old}]",
			"containers: [{name: a, image: x}]",
			"priorityClassName: old, containers: [{name: a, image: mirror/x, workingDir: /old}]"},
		"a stored element comes back, and today's is added": {
			"tolerations: [{key: own}, {key: old}], containers: [{name: a, image: mirror/x}]",
			"tolerations: [{key: own}], containers: [{name: a, image: mirror/x}]",
			"tolerations: [{key: own}, {key: old}, {key: new}], containers: [{name: a, image: mirror/x}]"},
		"a field that can change is mutated": {
			"containers: [{name: a, image: mirror/x}]", "containers: [{name: a, image: z}]", "containers: [{name: a, image: mirror/z}]"},
		"the user's own change is left for the API server to refuse": {
			"priorityClassName: old, containers: [{name: a, image: mirror/x}]",
			"priorityClassName: mine, containers: [{name: a, image: mirror/x}]",
			"priorityClassName: mine, containers: [{name: a, image: mirror/x}]"},
	} {
		t.Run(name, func(t *testing.T) {
			stored := strings.Replace(pod(tc.stored), "new: label", "", 1)
			mutated, verdict := newReviewer(t, policies).Mutate(t.Context(), fixture.Request(t, pod(tc.submitted), stored))
			if diff := cmp.Diff(fixture.Object(t, pod(tc.want)), mutated); diff != "" || !verdict.Allowed() {
				t.Errorf("%q (-want +got):\n%s", fixture.Lines(verdict), diff)
			}
		})
	}
}
