package reservation_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
)

func TestHoldsRequestsToTheirResourceQuota(t *testing.T) {
	f := newFixture(t)
	f.addNodes("a", "1", "2", "3", "4")
	f.addTemplate("worker", wholeNode)
	var quota corev1.ResourceQuota
	f.parse(`{metadata: {name: gpus, namespace: `+f.name+`}, spec: {hard: {requests.nvidia.com/gpu: 16}}}`, &quota)
	f.Create(&quota)
	// The API server adds to this from here on. No controller runs to subtract.
	f.patchStatus(&quota, `{"hard": {"requests.nvidia.com/gpu": 16}, "used": {"requests.nvidia.com/gpu": 0}}`)

	// All are seen at once, and only one can have the quota.
	var all []*request
	for i := range 4 {
		all = append(all, f.addRequest(fmt.Sprint("train-", i), "worker", 2))
	}
	f.start()
	f.await(f.addRequest("too-large", "worker", 3), "Failed=True ExceedsQuota", "ResourceQuota gpus allows 16 of requests.nvidia.com/gpu, and the request needs 24")
	var winner *request
	var waiting []*request
	controlplane.Eventually(t, func() error {
		for _, winner = range all {
			if f.refresh(winner); meta.IsStatusConditionTrue(winner.Status.Conditions, provreqv1.Provisioned) {
				return nil
			}
		}
		return fmt.Errorf("none is provisioned: %+v", winner.Status)
	})
	for _, pr := range all {
		if pr != winner {
			f.await(pr, "Provisioned=False WaitingForQuota", "pods use 0 and other requests hold 16, and this one needs 16 more")
			waiting = append(waiting, pr)
		}
	}
	if created := f.countWrites("POST /api/v1/namespaces/" + f.options.Namespace + "/pods"); created != 2 {
		t.Errorf("created %d placeholders, want 2", created)
	}

	// The youngest has the quota in its gated pods, and does not need it a second time.
	last := waiting[2]
	consumers := []*corev1.Pod{f.addPod("a", wholeNode, consuming(last.Name)), f.addPod("b", wholeNode, consuming(last.Name))}
	f.await(last, "Provisioned=False WaitingForQuota", "pods use 16 and other requests hold 16, and this one needs 0 more")
	f.Must(plane.Client.Delete(t.Context(), winner))
	for _, consumer := range consumers {
		f.awaitPod(consumer, bound)
	}
	f.await(waiting[0], "Provisioned=False WaitingForQuota", "pods use 16 and other requests hold 0")
	for _, consumer := range consumers {
		f.remove(consumer)
	}
	f.patchStatus(&quota, `{"used": {"requests.nvidia.com/gpu": 0}}`)
	f.await(waiting[0], "Provisioned=True")
	f.await(waiting[1], "Provisioned=False WaitingForQuota", "other requests hold 16")
}

// ofGang makes a request one that Usher has derived, with a gang.Record.
func ofGang(record string) func(*request) {
	return func(pr *request) {
		pr.Labels, pr.Annotations = map[string]string{v1alpha1.LabelGangUID: pr.Name}, map[string]string{gang.AnnotationRecord: record}
	}
}

func TestASmallGangDoesNotOvertakeALargeOneUnderAQuota(t *testing.T) {
	f := newFixture(t)
	f.addNodes("a", "1")
	f.addTemplate("worker", gpus(1))
	var quota corev1.ResourceQuota
	f.parse(`{metadata: {name: gpus, namespace: `+f.name+`}, spec: {hard: {requests.nvidia.com/gpu: 4}}}`, &quota)
	f.Create(&quota)
	f.patchStatus(&quota, `{"hard": {"requests.nvidia.com/gpu": 4}, "used": {"requests.nvidia.com/gpu": 1}}`)
	f.start()
	large := f.addRequest("large", "worker", 4, ofGang("{}"))
	f.await(large, "Provisioned=False WaitingForQuota")
	small := f.addRequest("small", "worker", 1, ofGang("{}"))
	f.await(small, "Provisioned=False WaitingForQuota", "the older gang of ProvisioningRequest large goes first")

	// A gang that runs may need its retry in order to finish, and what is of no gang does not queue.
	for _, passing := range []*request{f.addRequest("retry", "worker", 1, ofGang(`{"further": true}`)), f.addRequest("written", "worker", 1)} {
		f.await(passing, "Provisioned=True")
		f.Must(plane.Client.Delete(t.Context(), passing))
	}
	f.patchStatus(&quota, `{"used": {"requests.nvidia.com/gpu": 0}}`)
	f.await(large, "Provisioned=True")
	f.Must(plane.Client.Delete(t.Context(), large))
	f.await(small, "Provisioned=True")
}
