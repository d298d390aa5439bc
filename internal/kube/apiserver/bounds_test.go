package apiserver_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
)

const diskCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: disks.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Disk, plural: disks}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-validations: [{rule: "quantity(self.capacity).isLessThan(quantity('1Ti'))"}]
            properties: {capacity: {type: string}, commit: {type: string}}
`

func TestQuantitiesOutOfRange(t *testing.T) {
	s := apiserver.New(apiserver.Options{CRDs: [][]byte{must(json.Marshal(parse[object](diskCRD)))}})
	const pod, disk = "apiVersion: v1\nkind: Pod\nspec: {containers: [{name: a, image: b, %s}]}", "apiVersion: example.com/v1\nkind: Disk\nspec: %s"
	for name, tt := range map[string]struct{ format, part, want string }{
		"tiny":            {pod, "resources: {requests: {cpu: '1e-999999999'}}", "spec.containers[0].resources.requests.cpu: must be a quantity of at most"},
		"huge":            {pod, "resources: {limits: {cpu: '1e999999999'}, requests: {cpu: 1}}", "spec.containers[0].resources.limits.cpu: must be a quantity of at most"},
		"long":            {pod, "resources: {limits: {cpu: '" + strings.Repeat("7", 1<<20) + "'}}", "spec.containers[0].resources.limits.cpu: must be a quantity of at most"},
		"a page size":     {pod, "resources: {limits: {cpu: 1, hugepages-1e-999999999: 1}}", "spec.containers[0].resources.limits.hugepages-1e-999999999: the page size"},
		"mere text":       {pod, "args: ['1e-999999999']", ""},
		"read by a rule":  {disk, "{capacity: '1e-999999999'}", "spec.capacity: what a rule of the CRD reads as an amount must be"},
		"read by no rule": {disk, "{capacity: 1Gi, commit: '12e3456'}", ""},
		"a limit":         {"apiVersion: usher.dev/v1alpha1\nkind: Budget\nspec: {limits: %s}", "{cpu: '1e-999999999'}", "spec.limits.cpu: must match"},
	} {
		t.Run(name, func(t *testing.T) {
			_, got := admit(t, s, parse[object]("metadata: {name: a, namespace: b}\n"+fmt.Sprintf(tt.format, tt.part)), nil)
			if all := append(got.Errors, got.Undecided...); tt.want == "" && len(all) > 0 || tt.want != "" && (len(all) != 1 || !strings.HasPrefix(all[0], tt.want)) {
				t.Errorf("got %.300q, want %q", all, tt.want)
			}
		})
	}
}

func TestQuantitiesThatOnlyJSONCanHold(t *testing.T) {
	s := newServer()
	for data, wantErrors := range map[string]int{
		// kubectl would send this number as 0.
		`{"apiVersion": "v1", "kind": "Pod", "spec": {"overhead": {"cpu": 1e-999999999}}}`: 0,
		`{"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"annotations":
			{"autoscaling.alpha.kubernetes.io/metrics": "[{\"pods\": {\"targetAverageValue\": \"1e-999999999\"}}]"}}}`: 1,
	} {
		var written object
		must(0, json.Unmarshal([]byte(data), &written))
		if got, findings := s.Decode(kindOf(s, written), []byte(data), false); len(findings.Errors) != wantErrors || (got == nil) != (wantErrors > 0) {
			t.Errorf("%s: got %v and %v", data, got, findings)
		}
	}
}
