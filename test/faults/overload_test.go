package faults

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/harness"
)

const blobs = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: blobs.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Blob, plural: blobs}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`

const runaway = `
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: runaway}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [blobs]}]
  validations:
  - expression: "object.list.all(a, object.list.all(b, object.list.map(c, [a, b, c]).size() > 0))"`

// TestOverload has the machine to itself, so that Usher is what is short of time.
func TestOverload(t *testing.T) {
	in := install(t, harness.Namespace)
	in.Run(t, blobs, "create", "-f", "-")
	in.Run(t, "", "wait", "--for=condition=Established", "crd/blobs.example.com")
	in.Enforce(t, runaway)
	tr := in.startTraffic()

	// Through the API server, these would measure it. Nothing decodes to more than many small maps.
	object := `{"apiVersion":"example.com/v1","kind":"Blob","list":[` + strings.Repeat(`{"a":0},`, (3<<20-100)/8) + `{}]}`
	review := `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","operation":"UPDATE","namespace":"default",
  "kind":{"group":"example.com","version":"v1","kind":"Blob"},"resource":{"group":"example.com","version":"v1","resource":"blobs"},
  "object":` + strings.Replace(object, "{}", `{"b":0}`, 1) + `,"oldObject":` + object + `}}`
	secret := in.AwaitRotation(t)
	if judged := in.flood(func(ctx context.Context) bool { return in.postReview(ctx, secret, review) }); judged == 0 {
		t.Error("none of the largest reviews was judged")
	}
	tr.wantFailuresOnly("the largest reviews", window{})

	blob := harness.Object(t, "default", "{apiVersion: example.com/v1, kind: Blob, metadata: {generateName: b-}}")
	in.must(unstructured.SetNestedStringSlice(blob.Object, make([]string, 200), "list"))
	if stopped := in.flood(func(ctx context.Context) bool {
		err := in.Client.Create(ctx, blob.DeepCopy(), client.DryRunAll)
		if err == nil {
			t.Error("a runaway policy admitted an object")
		}
		return err != nil && strings.Contains(err.Error(), "loop less")
	}); stopped == 0 {
		t.Error("the runaway policy was never stopped")
	}
	tr.wantFailuresOnly("a runaway policy", window{})

	for _, p := range in.webhooks {
		p.wantAlive()
		limit := p.spec.Containers[0].Resources.Limits.Memory()
		if t.Logf("peak memory: %d MiB of %s", p.peakMemory()>>20, limit); p.peakMemory() > limit.Value() {
			t.Error("the kernel would have killed the replica")
		}
	}
}

// flood keeps 50 calls open for ten seconds, and counts those that returned true.
func (in *installation) flood(call func(context.Context) bool) int64 {
	var calls sync.WaitGroup
	var count atomic.Int64
	end := time.Now().Add(10 * time.Second)
	for range 50 {
		calls.Go(func() {
			for time.Now().Before(end) {
				if call(in.Context()) {
					count.Add(1)
				}
			}
		})
	}
	calls.Wait()
	return count.Load()
}

// postReview sends a review to the first replica as the API server would, and reports whether it was judged.
func (in *installation) postReview(ctx context.Context, secret, review string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+in.webhooks[0].webhook+"/validate/"+secret+"?timeout=5s", strings.NewReader(review))
	if err != nil {
		return false
	}
	response, err := unverified.RoundTrip(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
