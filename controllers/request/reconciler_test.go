package request

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/origin"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestReconcile(t *testing.T) {
	const (
		expired  = `{"type": "BookingExpired", "status": "True", "reason": "Over", "lastTransitionTime": "2026-01-01T00:00:00Z"}`
		awaiting = `{"name": "r", "awaitsTemplates": true}`
	)
	template := fixture.Typed[corev1.PodTemplate](t, "{metadata: {namespace: team, name: t}, template: {spec: {containers: [{name: a, resources: {requests: {cpu: 4}}}]}}}")
	for name, c := range map[string]struct {
		record, conditions string
		// cpus are those of the recorded demand. The template, if it is there, has 4.
		cpus        int
		hasTemplate bool
		age         time.Duration

		reason string
		waits  bool
	}{
		"a live request is left alone":           {},
		"an ending is recorded":                  {conditions: expired, reason: "Over"},
		"and restored":                           {record: `{"name": "r", "uids": ["old"], "ending": ` + expired + `}`, reason: "Over"},
		"but not after its provisioner undid it": {record: `{"name": "r", "uids": ["new"], "ending": ` + expired + `}`},
		"a template is waited for":               {record: awaiting, cpus: 4, waits: true},
		"but not for ever":                       {record: awaiting, cpus: 4, age: templatePatience, reason: "PodTemplateNotFound"},
		"it comes":                               {record: awaiting, cpus: 4, hasTemplate: true},
		"with more than was charged":             {record: awaiting, cpus: 1, hasTemplate: true, reason: "PodTemplateChanged"},
	} {
		t.Run(name, func(t *testing.T) {
			request := fixture.Typed[provreqv1.ProvisioningRequest](t, fmt.Sprintf(`
metadata:
  {namespace: team, name: r, uid: new, creationTimestamp: "2026-02-01T00:00:00Z", annotations: {usher.dev/origin: '%s',
    usher.dev/demand: '{"resources": {"cpu": %d, "pods": 1}, "templates": {"t": %q}}'}}
spec: {podSets: [{podTemplateRef: {name: t}, count: 1}]}
status: {conditions: [%s]}`, c.record, c.cpus, budget.TemplateDigest(&template.Template), c.conditions))
			cluster := fake.NewClientBuilder().WithScheme(kinds.Scheme()).WithStatusSubresource(request).WithObjects(request)
			if c.hasTemplate {
				cluster.WithObjects(template.DeepCopy())
			}
			r := &reconciler{client: cluster.Build(), clock: clocktesting.NewFakePassiveClock(request.CreationTimestamp.Add(c.age))}
			r.newPodFactory = func(_ context.Context, namespace string) *pod.Factory {
				return &pod.Factory{Reader: r.client, Namespace: namespace}
			}

			key := client.ObjectKeyFromObject(request)
			if wait, err := r.reconcile(t.Context(), key); err != nil || (wait > 0) != c.waits {
				t.Fatalf("got %s, %v", wait, err)
			}
			if err := r.client.Get(t.Context(), key, request); err != nil {
				t.Fatal(err)
			}
			var inStatus, inRecord string
			if ending := endingOf(request); ending != nil {
				inStatus = ending.Reason
			}
			if ending := origin.Of(request).Ending; ending != nil {
				inRecord = ending.Reason
			}
			if inStatus != c.reason || inRecord != c.reason || needsWork(request) != c.waits {
				t.Errorf("got the status %+v and the annotations %v", request.Status, request.Annotations)
			}
		})
	}
}
