package gpuclass

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	goruntime "runtime"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	resourcev1client "k8s.io/client-go/kubernetes/typed/resource/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/inventory"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
	"github.com/usher-k8s/usher/test/controlplane"
)

func (h *harness) eventually(what string, done func() bool) {
	h.Helper()
	controlplane.Eventually(h, func() error {
		if !done() {
			return errors.New("still waiting for " + what)
		}
		return nil
	})
}

// draCaches returns caches that are not running.
func (h *harness) draCaches() inventory.DRACaches {
	resources, err := resourcev1client.NewForConfig(plane.Config)
	h.Must(err)
	return inventory.NewDRACaches(resources)
}

func TestNodesAndPodsAreWatchedOnlyOnceAClassExists(t *testing.T) {
	t.Parallel()
	h := newHarness(t).start()
	watches := func() int { return h.requested(http.MethodGet, "/nodes") + h.requested(http.MethodGet, "/pods") }
	h.eventually("the controller", func() bool {
		return h.requested(http.MethodGet, "/secrets") > 0 && h.requested(http.MethodGet, "/gpuclasses") > 0
	})
	h.addPod(h.addNode(h.gpus(8), "h100").Name, h.gpus(1))
	if n := watches(); n != 0 {
		t.Errorf("%d requests for nodes and pods with no class", n)
	}
	h.awaitCounts(h.addClass(v1alpha1.GPUClassSpec{}), 8, 7, 7)
	if watches() == 0 {
		t.Error("the test does not see the watches")
	}
	if n := h.requested(http.MethodGet, "/resourceslices") + h.requested(http.MethodGet, "/resourceclaims"); n != 0 {
		t.Errorf("%d requests for slices and claims with no DeviceClass for the class", n)
	}
}

// olderServer makes up a list as a server would that cannot stream one.
type olderServer[L runtime.Object] struct {
	items int
	page  func(from, to int, position metav1.ListMeta) L
}

func (s olderServer[L]) List(_ context.Context, o metav1.ListOptions) (L, error) {
	from, _ := strconv.Atoi(o.Continue)
	to, position := s.items, metav1.ListMeta{ResourceVersion: "1"}
	if o.Limit > 0 && o.ResourceVersion != "0" && from+int(o.Limit) < to {
		to = from + int(o.Limit)
		position.Continue = strconv.Itoa(to)
	}
	return s.page(from, to, position), nil
}

func (olderServer[L]) Watch(_ context.Context, o metav1.ListOptions) (watch.Interface, error) {
	if o.SendInitialEvents != nil {
		return nil, errors.New("sendInitialEvents is forbidden")
	}
	return watch.NewFake(), nil
}

func liveHeap() int64 {
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func (h *harness) largeNode(n int) corev1.Node {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", n), Labels: map[string]string{}}}
	for feature := range 100 {
		node.Labels["feature.node.kubernetes.io/cpu-cpuid."+strconv.Itoa(feature)] = "true"
	}
	node.Labels[corev1.LabelHostname] = node.Name
	node.Status.Allocatable = h.gpus(8)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return node
}

func (h *harness) largePod(n, node int) corev1.Pod {
	c := corev1.Container{Args: []string{strings.Repeat("x", 4096)}, Resources: corev1.ResourceRequirements{Requests: h.gpus(1)}}
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: h.name, Name: fmt.Sprint("pod-", n)},
		Spec:       corev1.PodSpec{NodeName: fmt.Sprint("node-", node), Containers: []corev1.Container{c}},
	}
}

func largeSlice(n int) resourcev1.ResourceSlice {
	node := fmt.Sprint("node-", n)
	slice := resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: resourcev1.ResourceSliceSpec{
		Driver: "gpu.example.com", NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1},
	}}
	for index := range int64(8) {
		attributes := map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"index": {IntValue: &index}}
		for _, name := range []resourcev1.QualifiedName{"uuid", "pciBusID", "productName", "brand", "architecture", "driverVersion", "type"} {
			attributes[name] = resourcev1.DeviceAttribute{StringValue: new(fmt.Sprintf("%036d", n))}
		}
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", index), Attributes: attributes})
	}
	return slice
}

// This test is not parallel, because it measures the process's heap.
func TestALargeClusterTakesLittleMemory(t *testing.T) {
	const nodes, withDriver, pods, limit = 5000, 2000, 20000, 32 << 20
	h, baseline := newHarness(t), liveHeap()
	measure := func(when string) {
		used := liveHeap() - baseline
		t.Logf("%s: %d MiB", when, used>>20)
		if used > limit {
			t.Errorf("that is more than %d MiB", limit>>20)
		}
	}
	podCache := trimcache.New[corev1.Pod](olderServer[*corev1.PodList]{pods, func(from, to int, position metav1.ListMeta) *corev1.PodList {
		list := &corev1.PodList{ListMeta: position}
		for n := from; n < to; n++ {
			list.Items = append(list.Items, h.largePod(n, n%nodes))
		}
		if to == pods {
			measure("at the last page of pods")
		}
		return list
	}})
	nodeCache := trimcache.New[corev1.Node](olderServer[*corev1.NodeList]{nodes, func(from, to int, position metav1.ListMeta) *corev1.NodeList {
		list := &corev1.NodeList{ListMeta: position}
		for n := from; n < to; n++ {
			list.Items = append(list.Items, h.largeNode(n))
		}
		return list
	}})
	dra := h.draCaches()
	dra.Slices = trimcache.New[resourcev1.ResourceSlice](olderServer[*resourcev1.ResourceSliceList]{withDriver, func(from, to int, position metav1.ListMeta) *resourcev1.ResourceSliceList {
		list := &resourcev1.ResourceSliceList{ListMeta: position}
		for n := from; n < to; n++ {
			list.Items = append(list.Items, largeSlice(n))
		}
		return list
	}})
	deviceClass := h.addDeviceClass(nil, "device.attributes['gpu.example.com'].index < 4")
	classes := []v1alpha1.GPUClass{
		{Spec: v1alpha1.GPUClassSpec{ResourceName: h.gpu}},
		{Spec: v1alpha1.GPUClassSpec{ResourceName: corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + deviceClass.Name)}},
	}
	i := inventory.New(inventory.Caches{Nodes: nodeCache, Pods: podCache, DRA: dra}, func() {})
	controlplane.Run(h, dra.Classes)
	controlplane.Run(h, dra.Slices)
	controlplane.Run(h, dra.Claims)
	controlplane.Run(h, dra.TaintRules)
	controlplane.Run(h, podCache)
	controlplane.Run(h, nodeCache)
	var counts []inventory.Counts
	h.eventually("the first list", func() (listed bool) {
		counts, listed = i.Count(classes)
		return listed
	})
	measure("when all is listed")
	if got := counts[1]; got.Total != 4*withDriver {
		t.Errorf("%d DRA devices, want %d", got.Total, 4*withDriver)
	}
	if got := counts[0]; got.Total != 8*nodes || got.Free != 8*nodes-pods {
		t.Errorf("%d of %d are free, want %d of %d", got.Free, got.Total, 8*nodes-pods, 8*nodes)
	}
}
