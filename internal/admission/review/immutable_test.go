package review_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestWhichFieldsAnUpdateKeeps(t *testing.T) {
	const defaults = `defaults: [{path: spec.selector.matchLabels.a, value: b}, {path: spec.paused, value: true}]`
	object := func(kind, fields string) string { return fixture.Mapping(kind, fields) }
	const (
		deployment = "apiVersion: apps/v1, kind: Deployment"
		configMap  = "apiVersion: v1, kind: ConfigMap"
		proxy      = "apiVersion: usher.dev/v1alpha1, kind: Proxy"
		widget     = "apiVersion: example.com/v1, kind: Widget"
	)
	for name, tc := range map[string]struct {
		kind, policy, stored, want string
		schemaErr                  error
		lines                      []string
	}{
		"one field of a built-in kind": {kind: deployment, policy: defaults, stored: "spec: {}", want: "spec: {paused: true}"},
		"with the parents made for it": {kind: deployment, policy: "defaults: [{path: spec.selector.matchLabels.a, value: b}]"},
		"the data of an immutable map": {kind: configMap, policy: "defaults: [{path: data.a, value: b}]", stored: "immutable: true", want: "immutable: true"},
		"but not of another":           {kind: configMap, policy: "defaults: [{path: data.a, value: b}]", want: "data: {a: b}"},
		"what a CRD's rules hold still": {
			kind: proxy, policy: "defaults: [{path: spec.mode, value: External}, {path: metadata.annotations.a, value: b}]", stored: "spec: {}",
			want: "spec: {}, metadata: {annotations: {a: b}}",
		},
		"nothing of a kind whose schema is unknown": {
			kind: widget, policy: "defaults: [{path: spec.a, value: b}]", schemaErr: fixture.ErrUnknown, want: "spec: {a: b}",
		},
		"everything, while its schema cannot be read": {
			kind: widget, policy: "defaults: [{path: spec.a, value: b}]", schemaErr: fixture.ErrAway,
			lines: []string{"undecided defaults for Widget: the API server is away"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fixture.NewView(t)
			cluster.Errors = map[string]error{fixture.Schemas: tc.schemaErr}
			reviewer := newReviewer(t, []string{tc.policy})
			reviewer.View = cluster
			// The update removes a label, so it is more than bookkeeping.
			request := fixture.Request(t, object(tc.kind, tc.stored), fixture.Mapping(tc.kind, tc.stored, "metadata: {labels: {a: b}}"))
			mutated, verdict := reviewer.Mutate(t.Context(), request)
			if diff := cmp.Diff(fixture.Object(t, object(tc.kind, tc.want)), mutated) + cmp.Diff(tc.lines, fixture.Lines(verdict)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
