package policy_test

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestParams(t *testing.T) {
	const configMaps, classes = "apiVersion: v1, kind: ConfigMap", "apiVersion: usher.dev/v1alpha1, kind: GPUClass"
	stored := []string{
		aClass,
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: two, labels: {p: x}}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: one, labels: {p: x}}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: one, namespace: ops}}",
	}
	for name, tc := range map[string]struct {
		kind, ref, namespace string
		readErr              error
		// want is the parameters, or the error.
		want string
		// reported means that CheckParams, which knows no request, gives the same error.
		reported bool
	}{
		"by name":              {kind: configMaps, ref: "name: one", namespace: "team", want: "team/one"},
		"in a fixed namespace": {kind: configMaps, ref: "name: one, namespace: ops", namespace: "team", want: "ops/one"},
		"by selector":          {kind: configMaps, ref: "selector: {matchLabels: {p: x}}", namespace: "team", want: "team/one team/two"},
		"cluster-scoped":       {kind: classes, ref: "name: c", namespace: "team", want: "/c"},
		"allowed to be absent": {kind: configMaps, ref: "name: nope, parameterNotFoundAction: Allow", namespace: "team"},
		"absent from the request's namespace": {
			kind: configMaps, ref: "name: nope", namespace: "team", want: `its parameter, ConfigMap "nope" in namespace team, is missing; create it`,
		},
		"absent from a fixed one": {
			kind: configMaps, ref: "selector: {matchLabels: {p: x}}, namespace: ops", reported: true,
			want: `its parameter, a ConfigMap with labels "p=x" in namespace ops, is missing; create it`,
		},
		"absent from the cluster":   {kind: classes, ref: "name: nope", namespace: "team", want: `its parameter, GPUClass "nope", is missing; create it`, reported: true},
		"no namespace to look in":   {kind: configMaps, ref: "name: one", want: "the object is in no namespace, so paramRef needs one"},
		"a namespace that is wrong": {kind: classes, ref: "name: c, namespace: ops", want: "GPUClass is cluster-scoped; remove paramRef.namespace", reported: true},
		"a kind that is not served": {
			kind: "apiVersion: example.com/v1, kind: Widget", ref: "name: one", reported: true,
			want: `paramKind is not served; install its CRD: no matches for kind "Widget" in version "example.com/v1"`,
		},
		"unreadable": {kind: configMaps, ref: "selector: {}", namespace: "team", readErr: fixture.ErrAway, want: "reading its parameters: the API server is away", reported: true},
		"forbidden": {
			kind: configMaps, ref: "name: one", namespace: "team", readErr: apierrors.NewForbidden(schema.GroupResource{}, "", fixture.ErrAway), reported: true,
			want: "reading its parameters: forbidden: the API server is away; grant Usher get, list and watch on them",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fixture.NewView(t, stored...)
			cluster.Errors = map[string]error{"ConfigMap": tc.readErr}
			p := fixture.Policy(t, "p", fmt.Sprintf("{paramKind: {%s}, paramRef: {%s}}", tc.kind, tc.ref))
			params, err := p.Params(t.Context(), cluster, tc.namespace)
			var names []string
			for _, param := range params {
				object := unstructured.Unstructured{Object: param}
				names = append(names, object.GetNamespace()+"/"+object.GetName())
			}
			got := strings.Join(names, " ")
			if err != nil {
				got = err.Error()
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
			if err := p.CheckParams(t.Context(), cluster); (err != nil) != tc.reported || err != nil && err.Error() != tc.want {
				t.Errorf("CheckParams gives %v", err)
			}
		})
	}
}
