package device_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestClaimed(t *testing.T) {
	const a, b = "deviceclass.resource.kubernetes.io/a", "deviceclass.resource.kubernetes.io/b"
	for requests, want := range map[string]string{
		"{exactly: {deviceClassName: a}}": a + "=1 []",
		"{exactly: {deviceClassName: a, count: 2}}, {exactly: {deviceClassName: a, count: 3}}":                     a + "=5 []",
		"{firstAvailable: [{deviceClassName: a, count: 2}, {deviceClassName: a, count: 4}, {deviceClassName: b}]}": a + "=4 " + b + "=1 []",
		"{exactly: {deviceClassName: a, allocationMode: All}}":                                                     a + "=32 [" + a + "]",
		"{firstAvailable: [{deviceClassName: a}, {deviceClassName: b, allocationMode: All}]}":                      a + "=1 " + b + "=32 [" + b + "]",
		"{exactly: {deviceClassName: a, allocationMode: All, adminAccess: true}}":                                  " []",
	} {
		devices, unbounded := device.Claimed(fixture.Typed[resourcev1.DeviceClaim](t, "requests: ["+requests+"]"), nil)
		if got := fmt.Sprint(fixture.Resources(devices), " ", unbounded); got != want {
			t.Errorf("%s: got %q, want %q", requests, got, want)
		}
	}
	allocated, _ := device.Claimed(
		fixture.Typed[resourcev1.DeviceClaim](t, "requests: [{name: r, firstAvailable: [{name: s, deviceClassName: a, allocationMode: All}]}]"),
		fixture.Typed[resourcev1.AllocationResult](t, "devices: {results: [{request: r/s}, {request: r/s}, {request: other}]}"))
	if got := fixture.Resources(allocated); got != a+"=2" {
		t.Errorf("once it is allocated, got %q", got)
	}
}

func newCatalog(t *testing.T) *device.Catalog {
	c := &device.Catalog{}
	for _, model := range []string{"a100", "h100"} {
		device.SetGPUClass(fixture.Typed[v1alpha1.GPUClass](t, fmt.Sprintf(
			"{metadata: {name: %[1]s}, spec: {resourceName: nvidia.com/gpu, nodeSelector: {model: %[1]s, memory: '80'}}}", model)))(c)
		device.SetNode(fixture.Typed[corev1.Node](t, fmt.Sprintf(
			"metadata: {name: %[1]s-1, labels: {model: %[1]s, memory: '80', pool: %[1]s, kubernetes.io/hostname: %[1]s-1}}", model)))(c)
	}
	device.SetNode(fixture.Typed[corev1.Node](t, "metadata: {name: renamed, labels: {model: a100, memory: '80', kubernetes.io/hostname: other}}"))(c)
	return c
}

func TestTheClassesThatAPodCouldLandOn(t *testing.T) {
	const h100, a100 = "gpuclass.usher.dev/h100=1 ", "gpuclass.usher.dev/a100=1 "
	terms := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	term := func(expressions string) string { return "{matchExpressions: [" + expressions + "]}" }
	for spec, want := range map[string]string{
		"":                            a100 + h100,
		"nodeSelector: {model: h100}": h100,
		"nodeSelector: {model: l4}":   "",
		// An autoscaler may add any node to the pool.
		"nodeSelector: {pool: a100}":                      a100 + h100,
		"nodeSelector: {kubernetes.io/hostname: a100-1}":  a100,
		"nodeSelector: {kubernetes.io/hostname: renamed}": a100 + h100,
		"nodeName: h100-1":                                h100,
		"nodeName: h100-1, nodeSelector: {model: a100}":   h100,
		"nodeName: unknown":                               a100 + h100,

		terms(term("{key: model, operator: In, values: [h100, l4]}")):                                                h100,
		terms(term("{key: model, operator: NotIn, values: [h100]}")):                                                 a100,
		terms(term("{key: model, operator: DoesNotExist}")):                                                          "",
		terms(term("{key: memory, operator: Lt, values: ['40']}")):                                                   "",
		terms(term("{key: memory, operator: Gt, values: ['40']}, {key: zone, operator: Exists}")):                    a100 + h100,
		terms(term("{key: model, operator: In, values: [a100]}") + ", " + term("{key: zone, operator: Exists}")):     a100 + h100,
		terms(term("{key: model, operator: Near}")):                                                                  a100 + h100,
		terms(term("{key: kubernetes.io/hostname, operator: In, values: [h100-1]}")):                                 h100,
		terms("{matchFields: [{key: metadata.name, operator: In, values: [renamed]}]}"):                              a100,
		terms("{matchFields: [{key: metadata.name, operator: NotIn, values: [h100-1]}]}"):                            a100 + h100,
		"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}": a100 + h100,
	} {
		asked := *fixture.Typed[corev1.ResourceList](t, "nvidia.com/gpu: 1")
		resolved := newCatalog(t).Resolve(asked, device.PlacementOf(fixture.Typed[corev1.PodSpec](t, "{"+spec+"}")))
		if got := fixture.Resources(resolved); got != want+"nvidia.com/gpu=1" {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestEveryNameOfADevice(t *testing.T) {
	const prefix = "deviceclass.resource.kubernetes.io/"
	c := &device.Catalog{}
	for _, class := range []string{
		"{metadata: {name: old, creationTimestamp: '2026-01-01T00:00:00Z'}, spec: {extendedResourceName: example.com/gpu}}",
		"{metadata: {name: new, creationTimestamp: '2026-02-01T00:00:00Z'}, spec: {extendedResourceName: example.com/gpu}}",
		"{metadata: {name: nic}}",
	} {
		device.SetDeviceClass(fixture.Typed[resourcev1.DeviceClass](t, class))(c)
	}
	for name, resource := range map[string]string{"any": "example.com/gpu", "slice": "nvidia.com/mig-1g.10gb"} {
		device.SetGPUClass(fixture.Typed[v1alpha1.GPUClass](t, "{metadata: {name: "+name+"}, spec: {resourceName: "+resource+"}}"))(c)
	}
	for asked, want := range map[string]string{
		"example.com/gpu: 2":                       prefix + "new=2 example.com/gpu=2 gpuclass.usher.dev/any=2",
		prefix + "old: 2":                          prefix + "old=2 example.com/gpu=2 gpuclass.usher.dev/any=2",
		prefix + "new: 2, example.com/gpu: 1":      prefix + "new=3 example.com/gpu=3 gpuclass.usher.dev/any=3",
		prefix + "nic: 1, cpu: 1":                  "cpu=1 " + prefix + "nic=1",
		"nvidia.com/mig-1g.10gb: 3, other.io/a: 1": "gpuclass.usher.dev/slice=3 nvidia.com/mig-1g.10gb=3 other.io/a=1",
	} {
		if got := fixture.Resources(c.Resolve(*fixture.Typed[corev1.ResourceList](t, "{"+asked+"}"), nil)); got != want {
			t.Errorf("%s: got %q, want %q", asked, got, want)
		}
	}
}
