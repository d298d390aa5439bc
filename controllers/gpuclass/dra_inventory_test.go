package gpuclass

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func (h *harness) driver() string { return h.name + ".example.com" }

func (h *harness) addDeviceClass(extendedResourceName *string, expression string) *resourcev1.DeviceClass {
	h.Helper()
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: h.newName()}, Spec: resourcev1.DeviceClassSpec{
		ExtendedResourceName: extendedResourceName,
		Selectors:            []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}},
	}}
	h.Create(class)
	return class
}

// publish adds a node whose devices come from the test's driver alone, and a DeviceClass for them.
func (h *harness) publish(devices int64) (*corev1.Node, *resourcev1.DeviceClass) {
	h.Helper()
	node := h.addNode(nil, "h100")
	slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: resourcev1.ResourceSliceSpec{
		Driver: h.driver(), NodeName: &node.Name, Pool: resourcev1.ResourcePool{Name: node.Name, ResourceSliceCount: 1},
	}}
	for index := range devices {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
			Name: fmt.Sprint("gpu-", index), Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"index": {IntValue: &index}},
		})
	}
	h.Create(slice)
	return node, h.addDeviceClass(new(string(h.gpu)), fmt.Sprintf("device.driver == %q", h.driver()))
}

// schedule makes a pod, and waits for the scheduler to bind it.
func (h *harness) schedule(limits corev1.ResourceList, claims ...corev1.PodResourceClaim) *corev1.Pod {
	h.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: h.name, Name: h.newName()},
		Spec:       corev1.PodSpec{ResourceClaims: claims, Containers: []corev1.Container{container("main", limits)}},
	}
	h.Create(pod)
	h.eventually("the scheduler", func() bool {
		h.Must(plane.Client.Get(h.Context(), client.ObjectKeyFromObject(pod), pod))
		return pod.Spec.NodeName != ""
	})
	return pod
}

func TestWhatTheSchedulerAllocatesIsNotFree(t *testing.T) {
	t.Parallel()
	h := newHarness(t).start()
	class := h.addClass(v1alpha1.GPUClassSpec{})
	h.awaitCounts(class, 0, 0, 0)
	node, deviceClass := h.publish(8)
	h.awaitCounts(class, 8, 8, 8)

	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: h.name, Name: "three"}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpus", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: deviceClass.Name, Count: 3}}}
	h.Create(claim)
	h.schedule(nil, corev1.PodResourceClaim{Name: "gpus", ResourceClaimName: &claim.Name})
	h.awaitCounts(class, 8, 5, 5)
	if pod := h.schedule(h.gpus(2)); pod.Status.ExtendedResourceClaimStatus == nil {
		t.Fatal("the scheduler made no claim for the extended resource")
	}
	h.awaitCounts(class, 8, 3, 3)

	// The scheduler took the first five.
	h.Patch(deviceClass, `{"spec":{"selectors":[{"cel":{"expression":"device.driver == '%[1]s' && device.attributes['%[1]s'].index < 7"}}]}}`, h.driver())
	h.awaitCounts(class, 7, 2, 2)
	h.Create(&resourcev1.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: h.name}, Spec: resourcev1.DeviceTaintRuleSpec{
		DeviceSelector: &resourcev1.DeviceTaintSelector{Pool: &node.Name, Device: new("gpu-6")},
		Taint:          resourcev1.DeviceTaint{Key: "repair", Effect: resourcev1.DeviceTaintEffectNoSchedule},
	}})
	h.awaitCounts(class, 6, 1, 1)
	h.Patch(claim, `{"status":{"allocation":null,"reservedFor":null}}`)
	h.awaitCounts(class, 6, 4, 4)
	h.Patch(node, `{"spec":{"unschedulable":true}}`)
	h.awaitCounts(class, 0, 0, 0)
	h.Patch(node, `{"spec":{"unschedulable":false}}`)
	h.awaitCounts(class, 6, 4, 4)
	h.Delete(deviceClass)
	h.awaitCounts(class, 0, 0, 0)
}

func TestAClusterWithoutDRAIsCounted(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.withoutDRA = true
	h.publish(8)
	h.addNode(h.gpus(2), "h100")
	h.start().awaitCounts(h.addClass(v1alpha1.GPUClassSpec{}), 2, 2, 2)
	if h.requested(http.MethodGet, "/deviceclasses") == 0 {
		t.Error("the test does not see the request for DeviceClasses")
	}
}
