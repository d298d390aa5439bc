package gpuclass

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
	"github.com/usher-k8s/usher/test/controlplane"
)

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	os.Exit(controlplane.Main(m, &plane, controlplane.Options{Scheduler: true}))
}

// harness is one test's own Usher, namespace and kind of GPU. Its manager's cache is narrowed by
// label, which hides other tests' classes and would hide every Secret, node and pod.
type harness struct {
	controlplane.Tester
	name        string
	gpu         corev1.ResourceName
	batchPeriod time.Duration
	stop        func()
	// secretsFail makes each read of one Secret fail.
	secretsFail atomic.Bool
	// withoutDRA sends requests for resource.k8s.io to a version that the API server does not serve.
	withoutDRA bool

	mu       sync.Mutex
	requests []string
}

func newHarness(t *testing.T) *harness {
	controlplane.UseShared(t)
	h := &harness{Tester: plane.Tester(t), batchPeriod: 10 * time.Millisecond}
	h.name = h.AddNamespace(nil).Name
	h.gpu = corev1.ResourceName("example.com/" + h.name)
	return h
}

func (h *harness) start() *harness {
	h.Helper()
	narrowed := cache.Options{DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"test": h.name})}
	mgr := plane.NewManager(h, manager.Options{Cache: narrowed}, func(r *http.Request) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.requests = append(h.requests, r.Method+" "+r.URL.Path)
		if h.withoutDRA {
			r.URL.Path = strings.Replace(r.URL.Path, "/resource.k8s.io/v1/", "/resource.k8s.io/v0/", 1)
		}
		if h.secretsFail.Load() && strings.Contains(r.URL.Path, "/secrets/") {
			return errors.New("the connection broke")
		}
		return nil
	})
	pods, err := trimcache.SetupPods(mgr)
	h.Must(err)
	h.Must(Setup(mgr, Options{Namespace: h.name, Pods: pods, batchPeriod: h.batchPeriod}))
	h.stop = controlplane.Run(h, mgr)
	return h
}

// requested counts the manager's requests that have this method and whose path has this end.
func (h *harness) requested(method, suffix string) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.requests {
		if strings.HasPrefix(r, method) && strings.HasSuffix(r, suffix) {
			n++
		}
	}
	return n
}

var serial atomic.Int64

func (h *harness) newName() string { return fmt.Sprintf("%s-%04d", h.name, serial.Add(1)) }

func (h *harness) gpus(n int64) corev1.ResourceList {
	return corev1.ResourceList{h.gpu: *resource.NewQuantity(n, resource.DecimalSI)}
}

func (h *harness) addClass(spec v1alpha1.GPUClassSpec) *v1alpha1.GPUClass {
	h.Helper()
	if spec.ResourceName == "" {
		spec.ResourceName = h.gpu
	}
	class := &v1alpha1.GPUClass{ObjectMeta: metav1.ObjectMeta{Name: h.newName(), Labels: map[string]string{"test": h.name}}, Spec: spec}
	h.Create(class)
	return class
}

func (h *harness) addNode(allocatable corev1.ResourceList, model string) *corev1.Node {
	h.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: h.newName()}}
	h.Must(plane.AddNode(h.Context(), node.Name, allocatable, map[string]string{"model": model}))
	return node
}

func container(name string, limits corev1.ResourceList) corev1.Container {
	return corev1.Container{Name: name, Image: "trainer", Resources: corev1.ResourceRequirements{Limits: limits}}
}

// addPod makes a pod that the scheduler leaves alone.
func (h *harness) addPod(node string, limits corev1.ResourceList, initContainers ...corev1.Container) *corev1.Pod {
	h.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: h.name, Name: h.newName()},
		Spec:       corev1.PodSpec{SchedulerName: "none", NodeName: node, InitContainers: initContainers, Containers: []corev1.Container{container("main", limits)}},
	}
	h.Create(pod)
	return pod
}

// await waits until check accepts a status that describes the current generation.
func (h *harness) await(class *v1alpha1.GPUClass, check func(v1alpha1.GPUClassStatus) error) {
	h.Helper()
	controlplane.Eventually(h, func() error {
		var stored v1alpha1.GPUClass
		h.Must(plane.Client.Get(h.Context(), client.ObjectKeyFromObject(class), &stored))
		if stored.Status.ObservedGeneration != stored.Generation {
			return fmt.Errorf("generation %d is not observed", stored.Generation)
		}
		for _, c := range stored.Status.Conditions {
			if c.ObservedGeneration != stored.Generation {
				h.Fatalf("%s is of generation %d, and the status of %d", c.Type, c.ObservedGeneration, stored.Generation)
			}
		}
		return check(stored.Status)
	})
}

func (h *harness) awaitCounts(class *v1alpha1.GPUClass, total, free, maxFreePerNode int64) {
	h.Helper()
	h.await(class, func(s v1alpha1.GPUClassStatus) error {
		if diff := cmp.Diff([]*int64{&total, &free, &maxFreePerNode}, []*int64{s.Total, s.Free, s.MaxFreePerNode}); diff != "" {
			return fmt.Errorf("total, free and maxFreePerNode (-want +got):\n%s", diff)
		}
		return nil
	})
}

// awaitCondition takes want as "status reason", and a part of the message.
func (h *harness) awaitCondition(class *v1alpha1.GPUClass, conditionType, want, part string) {
	h.Helper()
	h.await(class, func(s v1alpha1.GPUClassStatus) error {
		c := meta.FindStatusCondition(s.Conditions, conditionType)
		if c == nil || string(c.Status)+" "+c.Reason != want || !strings.Contains(c.Message, part) {
			return fmt.Errorf("%s is %v, want %s with %q", conditionType, c, want, part)
		}
		return nil
	})
}

// awaitEvents takes each Event of the class as "type reason", in alphabetical order.
func (h *harness) awaitEvents(class *v1alpha1.GPUClass, want ...string) {
	h.Helper()
	controlplane.Eventually(h, func() error {
		var events eventsv1.EventList
		h.Must(plane.Client.List(h.Context(), &events, client.MatchingFields{"regarding.name": class.Name}))
		var got []string
		for _, e := range events.Items {
			got = append(got, e.Type+" "+e.Reason)
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("the Events (-want +got):\n%s", diff)
		}
		return nil
	})
}
