package review_test

import (
	"context"
	"testing"

	"github.com/go-openapi/jsonpointer"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/test/fixture"
)

const gadgets = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "gadgets.example.com"},
"spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Gadget", "plural": "gadgets"}, "versions": [{"name": "v1", "served": true, "storage": true,
"schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": {
  "keyed": {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id", "slot"], "items": {"type": "object", "required": ["id"],
    "properties": {"id": {"type": "string"}, "slot": {"type": "integer", "default": 1}, "note": {"type": "string"}}}},
  "plain": {"type": "array", "items": {"type": "object", "properties": {"host": {"type": "string"}, "weight": {"type": "integer", "default": 10}}}}}}}}}}]}}`

// servedView has the schemas of a server.
type servedView struct {
	view.View
	server *apiserver.Server
}

func (v servedView) Schema(_ context.Context, kind schema.GroupVersionKind) (*kinds.Schema, error) {
	return v.server.Schema(kind)
}

func TestAnElementIsInsertedOnceAroundTheServersDefaults(t *testing.T) {
	server := apiserver.New(apiserver.Options{CRDs: [][]byte{[]byte(gadgets)}})
	pod := func(container, spec string) string {
		return "{apiVersion: v1, kind: Pod, spec: " + fixture.Mapping("containers: ["+fixture.Mapping("name: a, image: a", container)+"]", spec) + "}"
	}
	const gadget = "{apiVersion: example.com/v1, kind: Gadget, spec: {keyed: [{id: a}], plain: [{host: a}]}}"
	for name, tc := range map[string]struct {
		object, list string
		values       []string
		inserted     int
	}{
		"a sidecar whose quantity is rewritten": {pod("", ""), "/spec/containers", []string{"{'name': dyn('log'), 'resources': dyn({'limits': {'cpu': '0.5'}})}"}, 1},
		"only the one of two that is missing":   {pod("", ""), "/spec/containers", []string{"{'name': 'a', 'image': 'other'}", "{'name': 'b'}"}, 1},
		"a port whose protocol is a default":    {pod("ports: [{containerPort: 53, protocol: UDP}]", ""), "/spec/containers/0/ports", []string{"{'containerPort': 53}"}, 1},
		"a mount, by its path":                  {pod("volumeMounts: [{name: v, mountPath: /a}]", ""), "/spec/containers/0/volumeMounts", []string{"{'name': 'v', 'mountPath': '/b'}"}, 1},
		"a toleration with an empty field":      {pod("", "tolerations: [{key: a}]"), "/spec/tolerations", []string{"{'key': 'k', 'value': ''}"}, 1},
		"a token that gets a lifetime": {
			pod("", "volumes: [{name: v, projected: {sources: [{configMap: {name: c}}]}}]"), "/spec/volumes/0/projected/sources", []string{"{'serviceAccountToken': {'path': 't'}}"}, 1},
		"a limit whose quantity is rewritten": {
			"{apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Pod}]}}", "/spec/limits", []string{"{'type': dyn('Container'), 'max': dyn({'cpu': '0.5'})}"}, 1},
		"a member of a set":               {"{apiVersion: v1, kind: ConfigMap, metadata: {finalizers: [a/b, a/c]}}", "/metadata/finalizers", []string{"'a/b'", "'a/d'"}, 1},
		"a custom element, by its keys":   {gadget, "/spec/keyed", []string{"{'id': 'a', 'note': 'x'}", "{'id': 'b'}"}, 1},
		"one without keys, with defaults": {gadget, "/spec/plain", []string{"{'host': 'b'}"}, 1},
		"one with a field that is pruned": {gadget, "/spec/plain", []string{"{'host': 'b', 'nope': 'x'}"}, 1},
		"one that is there already":       {gadget, "/spec/plain", []string{"{'host': 'a'}"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var operations string
			for _, value := range tc.values {
				operations += "JSONPatch{op: 'add', path: '" + tc.list + "/-', value: " + value + "},"
			}
			reviewer, request := newReviewer(t, []string{fixture.JSONPatch(operations)}), fixture.Request(t, tc.object, "")
			reviewer.View = servedView{reviewer.View, server}
			kind, err := server.Kind(schema.GroupVersionKind(request.Kind))
			if err != nil {
				t.Fatal(err)
			}
			request.Object, _ = server.Redefault(kind, request.Object)
			mutated, verdict := reviewer.Mutate(t.Context(), request)
			if got := lengthAt(t, mutated, tc.list) - lengthAt(t, request.Object, tc.list); got != tc.inserted || !verdict.Allowed() {
				t.Fatalf("inserted %d elements, want %d: %q", got, tc.inserted, fixture.Lines(verdict))
			}
			request.Object, _ = server.Redefault(kind, mutated)
			if again, verdict := reviewer.Mutate(t.Context(), request); !cmp.Equal(again, request.Object) || !verdict.Allowed() {
				t.Errorf("mutating twice changed more: %q\n%s", fixture.Lines(verdict), cmp.Diff(request.Object, again))
			}
		})
	}
}

func lengthAt(t *testing.T, object map[string]any, pointer string) int {
	t.Helper()
	parsed, err := jsonpointer.New(pointer)
	if err != nil {
		t.Fatal(err)
	}
	value, _, _ := parsed.Get(object)
	list, _ := value.([]any)
	return len(list)
}
