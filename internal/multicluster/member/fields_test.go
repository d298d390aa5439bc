package member

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestWhatControllersOwnIsLeftOut(t *testing.T) {
	parse := func(text string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
			t.Fatal(err)
		}
		return object
	}
	const replicas, ports = "{'f:spec': {'f:replicas': {}}}", "{spec: {ports: [{port: 80, nodePort: 1}, {port: 81, nodePort: 2}]}}"
	for name, c := range map[string]struct{ desired, manager, theirs, ours, want string }{
		"an autoscaler's":   {"{spec: {replicas: 1, paused: true}}", "kube-controller-manager, subresource: scale", replicas, "{}", "{spec: {paused: true}}"},
		"a person's":        {"{spec: {replicas: 1}}", "kubectl, subresource: scale", replicas, "{}", "{spec: {replicas: 1}}"},
		"one that's shared": {"{spec: {replicas: 1}}", "kube-controller-manager", replicas, replicas, "{spec: {replicas: 1}}"},
		"in an element": {
			ports, "kube-controller-manager", `{'f:spec': {'f:ports': {'k:{"port":81,"protocol":"TCP"}': {'f:nodePort': {}}}}}`, "{}",
			"{spec: {ports: [{port: 80, nodePort: 1}, {port: 81}]}}",
		},
		"aggregated rules, whoever has them": {"{kind: ClusterRole, aggregationRule: {}, rules: []}", "helm", "{}", "{}", "{kind: ClusterRole, aggregationRule: {}}"},
	} {
		current := trim(parse(fmt.Sprintf("{metadata: {managedFields: [{manager: %s, fieldsV1: %s}, {manager: usher-work, operation: Apply, fieldsV1: %s}]}}", c.manager, c.theirs, c.ours)))
		got, found := WithoutControlled(parse(c.desired), current)
		if diff := cmp.Diff(parse(c.want), got); diff != "" || found != (c.want != c.desired) {
			t.Errorf("%s: found %t (-want +got):\n%s", name, found, diff)
		}
	}
}
