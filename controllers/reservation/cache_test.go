package reservation

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
)

func TestOnlyWhatAHandOverNeedsOfAConsumerIsKept(t *testing.T) {
	const pod = `
metadata: {name: p, labels: {app: a}, annotations: {note: long, autoscaling.x-k8s.io/consume-provisioning-request: train}}
spec:
  volumes: [{name: shm}]
  initContainers: [{name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 1}}}]
  containers: [{name: main, env: [{name: A}], resources: {requests: {cpu: 2}}}]
`
	const kept = `
metadata: {name: p, labels: {app: a}, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}
spec:
  containers: [{resources: {requests: {cpu: 3}}}]
`
	const gate, nominated = "  schedulingGates: [{name: usher.dev/reservation}]", "status: {nominatedNodeName: a}"
	for name, c := range map[string]struct{ pod, want string }{
		"with no gate": {pod, "null"},
		"gated":        {pod + gate, kept + gate},
		"nominated":    {pod + nominated, kept + nominated},
		"bound":        {pod + "  nodeName: a\n" + nominated, "null"},
	} {
		t.Run(name, func(t *testing.T) {
			var whole, want *corev1.Pod
			if err := errors.Join(yaml.UnmarshalStrict([]byte(c.pod), &whole), yaml.UnmarshalStrict([]byte(c.want), &want)); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, trimConsumer(whole)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAPlaceholderHasAnOwnerAndIsInTheirNamespace(t *testing.T) {
	store := newPlaceholderStore("held")
	store.OnChange = func(_, _ *corev1.Pod) {}
	for _, pod := range []struct{ namespace, name, uid string }{{"held", "real", "1"}, {"tenant", "elsewhere", "1"}, {"held", "unowned", ""}} {
		if err := store.Update(&corev1.Pod{Spec: corev1.PodSpec{NodeName: "a"}, ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.namespace, Name: pod.name,
			Labels: map[string]string{"usher.dev/request-uid": pod.uid}, Annotations: map[string]string{"usher.dev/request": "tenant/train"},
		}}); err != nil {
			t.Fatal(err)
		}
	}
	for index, value := range map[string]string{byRequest: "tenant/train", byNode: "a"} {
		if found := store.ByIndex(index, value); len(found) != 1 || found[0].Name != "real" {
			t.Errorf("the index %s has %v", index, found)
		}
	}
}

func TestTheFullestRecordOfHandOversFitsTheStatus(t *testing.T) {
	const maxDetail, maxDetails = 32768, 64
	p := &pass{request: keeping(reserve.KeepAlways)}
	record := handOverRecordOf(p.request)
	for index := maxSlots - maxOpenHandOvers; index < maxSlots; index++ {
		record.give(index, types.UID("123e4567-e89b-12d3-a456-426614174000"), "node")
	}
	for index := range reserve.MaxKeptPlaces {
		record.places[index] = place{pod: tokenOf("pod"), node: tokenOf("node"), vacated: time.Unix(4e9, 0)}
	}
	p.setHandOverRecord(record)
	for key, value := range p.request.Status.ProvisioningClassDetails {
		if len(value) > maxDetail {
			t.Errorf("%s has %d characters", key, len(value))
		}
	}
	if n := len(p.request.Status.ProvisioningClassDetails); n > maxDetails/2 {
		t.Errorf("the record takes %d details", n)
	}
	if read := handOverRecordOf(p.request); read.handedOver.Cmp(&record.handedOver) != 0 || !cmp.Equal(record.open, read.open) || !maps.Equal(record.places, read.places) {
		t.Error("the record reads back changed")
	}
}
