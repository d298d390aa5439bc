package reservation_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
)

func TestLeavesForeignObjectsAlone(t *testing.T) {
	f := newFixture(t)
	preempting := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: f.options.PriorityClass}, Value: 1000}
	f.Create(preempting)
	f.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   f.options.Namespace,
		Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}})
	f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	pr := f.addRequest("train", "worker", 1)
	f.await(pr, "Provisioned=False CreateFailed", "would let placeholders preempt")
	if all, status := f.countWrites(""), f.countWrites("/status"); all > status {
		t.Errorf("made %d writes to other things than a status", all-status)
	}

	f.Must(plane.Client.Delete(t.Context(), preempting))
	f.await(pr, "Provisioned=True")
	f.addTemplate("port", `containers: [{name: main, image: app, ports: [{containerPort: 80, hostPort: 80}]}]`)
	f.await(f.addRequest("port", "port", 1), "Provisioned=False CreateFailed", "violates PodSecurity")
}

func TestStartsWhenTheCRDAppears(t *testing.T) {
	f := newFixture(t)
	var crd apiextensionsv1.CustomResourceDefinition
	f.Must(plane.Client.Get(t.Context(), client.ObjectKey{Name: "provisioningrequests.autoscaling.x-k8s.io"}, &crd))
	api, err := discovery.NewDiscoveryClientForConfig(plane.Config)
	f.Must(err)
	awaitServed := func(want bool) {
		t.Helper()
		controlplane.Eventually(t, func() error {
			_, err := api.ServerResourcesForGroupVersion(provreqv1.SchemeGroupVersion.String())
			if served := err == nil; served != want {
				return fmt.Errorf("the kind is served: %t", served)
			}
			return nil
		})
	}
	f.Must(plane.Client.Delete(t.Context(), &crd))
	awaitServed(false)
	f.start()
	f.awaitUngatedWithWarning(f.addPod("stray", wholeNode, consuming("train")), "NoReservation", "does not exist")
	f.Must(plane.Client.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(f.name)))

	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	controlplane.Eventually(t, func() error {
		return plane.Client.Create(t.Context(), &apiextensionsv1.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: crd.Name, Annotations: crd.Annotations},
			Spec:       crd.Spec,
		})
	})
	awaitServed(true)
	f.await(f.addRequest("train", "worker", 1), "Provisioned=True")
}
