package budget

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestAWorkHoldsWhatTheMemberMayHave(t *testing.T) {
	request := func(name string, count int) string {
		return fmt.Sprintf("{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: %s}, spec: {podSets: [{podTemplateRef: {name: t}, count: %d}]}}", name, count)
	}
	var stored *v1alpha1.Work
	for _, step := range []struct {
		what string
		// manifests are nil where only the inventory changes.
		manifests []string
		inventory string
		want      int64
	}{
		{"the sum", []string{request("a", 4), request("b", 1)}, "", 10},
		{"what was never sent can shrink", []string{request("a", 3), request("b", 1)}, "a b", 8},
		{"what was sent cannot", []string{request("a", 1), request("b", 2)}, "a b", 10},
		{"it counts after it has left the list", []string{request("b", 2)}, "a b", 10},
		{"and if it comes back smaller", []string{request("a", 1), request("b", 2)}, "a b", 10},
		{"a new name comes on top", []string{request("c", 1), request("b", 2)}, "a b c", 12},
		{"until the old one is pruned", nil, "b c", 6},
		{"which frees its name", []string{request("a", 1)}, "a", 2},
	} {
		if step.manifests != nil {
			w := &v1alpha1.Work{}
			if err := yaml.Unmarshal(fmt.Appendf(nil, `{metadata: {namespace: team}, spec: {manifests: [%s,
  {apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]}}}]}}`,
				strings.Join(step.manifests, ", ")), w); err != nil {
				t.Fatal(err)
			}
			w.Annotations = map[string]string{v1alpha1.AnnotationDemand: NewWorkRecord(t.Context(), w, stored).String()}
			stored = w
		}
		stored.Status.Inventory = nil
		for name := range strings.FieldsSeq(step.inventory) {
			stored.Status.Inventory = append(stored.Status.Inventory, v1alpha1.InventoryEntry{
				MemberObject: v1alpha1.MemberObject{Group: "autoscaling.x-k8s.io", Kind: "ProvisioningRequest", Namespace: "team", Name: name},
			})
		}
		holder, _ := WorkKind.HolderOf(t.Context(), stored)
		if got := holder.Resources["nvidia.com/gpu"]; got.Value() != step.want {
			t.Fatalf("%s: holds %s GPUs, want %d", step.what, &got, step.want)
		}
	}
}
