package budget

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/fixture"
)

// newPod asks for one CPU, and consumes a request unless that is empty.
func newPod(t *testing.T, name, request, version string, phase corev1.PodPhase) *corev1.Pod {
	return fixture.Typed[corev1.Pod](t, fmt.Sprintf(`
metadata: {namespace: team, name: %[1]s, uid: %[1]s, resourceVersion: %[3]q, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: %[2]q}}
spec: {containers: [{resources: {requests: {cpu: 1}}}]}
status: {phase: %[4]q}`, name, request, version, phase))
}

func TestPodEvents(t *testing.T) {
	const soon, now = "team=a in 100ms", "team=a in 0s"
	plain, consumer := newPod(t, "plain", "", "100", ""), newPod(t, "consumer", "train", "100", "")
	type outcome struct {
		CPU      string
		Kept     []string
		Enqueued []string
	}
	// Each case starts from a view that has the pod "running", and brings it to version 100.
	for name, c := range map[string]struct {
		deliver func(*store) error
		want    outcome
	}{
		"a bookmark":                 {func(s *store) error { return s.Bookmark("100") }, outcome{"1", []string{"running"}, nil}},
		"an uncharged pod comes":     {func(s *store) error { return s.Add(plain) }, outcome{"1", []string{"running"}, nil}},
		"an uncharged pod goes":      {func(s *store) error { return s.Delete(plain) }, outcome{"1", []string{"running"}, nil}},
		"a consumer comes":           {func(s *store) error { return s.Add(consumer) }, outcome{"2", []string{"consumer", "running"}, []string{soon}}},
		"a consumer finishes":        {func(s *store) error { return s.Update(newPod(t, "running", "train", "100", "Failed")) }, outcome{"0", []string{"running"}, []string{now}}},
		"a consumer stops consuming": {func(s *store) error { return s.Update(newPod(t, "running", "", "100", "")) }, outcome{"0", []string{"running"}, []string{now}}},
		"a consumer goes":            {func(s *store) error { return s.Delete(newPod(t, "running", "train", "100", "")) }, outcome{"0", nil, []string{now}}},
		"a new listing":              {func(s *store) error { return s.Replace([]any{s.Trim(consumer)}, "100") }, outcome{"1", []string{"consumer"}, []string{" in 0s"}}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newCountedHarness(t)
			h.must(h.store(budget.Pods).Add(newPod(t, "running", "train", "50", "")))
			var got outcome
			h.reconciler.view.onChange(func(namespace labels.Set, after time.Duration) {
				got.Enqueued = append(got.Enqueued, fmt.Sprintf("%s in %s", namespace, after))
			})
			h.must(c.deliver(h.store(budget.Pods)))

			usage := h.reconciler.view.usage
			got.CPU = new(usage.Used(h.budget())[corev1.ResourceCPU]).String()
			for _, pod := range []string{"consumer", "plain", "running"} {
				if usage.Get(budget.Key{Resource: budget.Pods, Namespace: "team", Name: pod}) != nil {
					got.Kept = append(got.Kept, pod)
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if !usage.Has(budget.Pods, "100") || usage.Has(budget.Pods, "101") {
				t.Error("the view is not at version 100")
			}
		})
	}
}

func TestAListingKeepsOnlyThePodsThatAreCharged(t *testing.T) {
	h := newHarness(t)
	plain := newPod(t, "plain", "", "", "")
	h.create(plain)
	h.create(newPod(t, "consumer", "train", "", ""))
	if trimmed := h.store(budget.Pods).Trim(plain); trimmed != nil {
		t.Errorf("an uncharged pod leaves %+v", trimmed)
	}
	h.listAll()
	h.wantSummary("cpu 1/8, usher.dev/proxies 0/2")
}

func TestANamespaceThatLeavesTakesItsUsageAlong(t *testing.T) {
	for name, leave := range map[string]func(*store, *corev1.Namespace) error{
		"relabelled": func(s *store, namespace *corev1.Namespace) error {
			namespace.Labels = map[string]string{"team": "b"}
			return s.Update(namespace)
		},
		"deleted":             func(s *store, namespace *corev1.Namespace) error { return s.Delete(namespace) },
		"missing from a list": func(s *store, _ *corev1.Namespace) error { return s.Replace(nil, "100") },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			namespace := h.addNamespace("leaving", "a")
			h.addProxy(namespace.Name, "a")
			h.listAll()
			h.wantSummary("cpu 0/8, usher.dev/proxies 1/2")

			enqueued := false
			h.reconciler.view.onChange(func(set labels.Set, _ time.Duration) { enqueued = enqueued || set == nil || set["team"] == "a" })
			h.must(leave(h.store(budget.Namespaces), namespace))
			if !enqueued {
				t.Error("the budget that it left is not enqueued")
			}
			h.wantSummary("cpu 0/8, usher.dev/proxies 0/2")
		})
	}
}

func TestARequestThatIsOlderThanUsherIsCountedAndRecorded(t *testing.T) {
	h := newHarness(t)
	template := fixture.Typed[corev1.PodTemplate](t, `
metadata: {namespace: team, name: worker}
template: {spec: {containers: [{name: main, resources: {requests: {cpu: 2}}}]}}`)
	request := fixture.Typed[provreqv1.ProvisioningRequest](t, `
metadata: {namespace: team, name: train}
spec: {podSets: [{count: 3, podTemplateRef: {name: worker}}]}`)
	h.create(template)
	h.create(request)
	h.listAll()
	recorded := &provreqv1.ProvisioningRequest{}
	h.must(h.stored.Get(t.Context(), client.ObjectKeyFromObject(request), recorded))
	if record := budget.RecordOf(recorded); record == nil || record.Resources.Cpu().String() != "6" {
		t.Errorf("the record is %q", recorded.Annotations[v1alpha1.AnnotationDemand])
	}
	h.must(h.store(budget.Requests).Update(recorded))
	h.wantSummary("cpu 6/8, usher.dev/proxies 0/2")

	// Without its record or its template, it keeps what it was counted with.
	h.must(h.stored.Delete(t.Context(), template))
	recorded.Annotations = nil
	h.must(h.store(budget.Requests).Update(recorded))
	h.wantSummary("cpu 6/8, usher.dev/proxies 0/2")
}
