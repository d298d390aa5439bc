package reservation

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/paged"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

func TestAListIsTrimmedPageByPage(t *testing.T) {
	const common = `
  metadata: {name: p, labels: {app: a}, annotations: {note: long, autoscaling.x-k8s.io/consume-provisioning-request: train}}
  spec:
    volumes: [{name: shm}]
    initContainers: [{name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 1}}}]
    containers: [{name: main, env: [{name: A}], resources: {requests: {cpu: 2}}}]`
	var full, want corev1.PodList
	for list, text := range map[*corev1.PodList]string{
		&full: "metadata: {continue: next}\nitems:\n-" + common + "\n-" + common + "\n    schedulingGates: [{name: usher.dev/reservation}]",
		&want: `
metadata: {continue: next}
items:
- metadata: {name: p}
- metadata: {name: p, labels: {app: a}, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train, usher.dev/request-uid: ""}}
  spec: {containers: [{resources: {requests: {cpu: 3}}}], schedulingGates: [{name: usher.dev/reservation}]}`,
	} {
		if err := yaml.UnmarshalStrict([]byte(text), list); err != nil {
			t.Fatal(err)
		}
	}
	source := &toolscache.ListWatch{ListWithContextFunc: func(_ context.Context, o metav1.ListOptions) (runtime.Object, error) {
		if o.ResourceVersion != "" || o.Limit == 0 {
			t.Errorf("a server would answer %+v in one piece", o)
		}
		return &full, nil
	}}
	// The informer trims each item again.
	for range 2 {
		page, err := paged.Trimmed(source, trimConsumer).ListWithContext(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			t.Fatal(err)
		}
		trimmed := page.(*internalversion.List)
		full = corev1.PodList{ListMeta: trimmed.ListMeta}
		if err := meta.SetList(&full, trimmed.Items); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, full); diff != "" {
			t.Fatalf("(-want +got):\n%s", diff)
		}
	}
}

func TestTheFullestLedgerFitsTheStatus(t *testing.T) {
	const maxDetail = 32768
	p := &pass{request: &provreqv1.ProvisioningRequest{}}
	l := ledgerOf(p.request)
	for index := maxSlots - maxTransfers; index < maxSlots; index++ {
		l.give(index, types.UID("123e4567-e89b-12d3-a456-426614174000"))
	}
	p.setLedger(l)
	for key, value := range p.request.Status.ProvisioningClassDetails {
		if len(value) > maxDetail {
			t.Errorf("%s has %d characters", key, len(value))
		}
	}
	if read := ledgerOf(p.request); read.spent.Cmp(&l.spent) != 0 || !cmp.Equal(l.transfers, read.transfers) {
		t.Error("the ledger reads back changed")
	}
}
