package reservation_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/controllers/reservation"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
	"github.com/usher-k8s/usher/test/controlplane"
	shared "github.com/usher-k8s/usher/test/fixture"
)

// wholeNode is the spec of a pod that takes all of one node's GPUs.
const wholeNode = `containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]`

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	os.Exit(controlplane.Main(m, &plane, controlplane.Options{Scheduler: true}))
}

// fixture gives a test a namespace, a pool of nodes, a clock and a controller.
// A controller serves every namespace, so tests run one at a time.
type fixture struct {
	controlplane.Tester
	name    string
	clock   *clocktesting.FakeClock
	options reservation.Options

	mu     sync.Mutex
	writes []string
	// intercept may fail a write, given as its method and path, before it is sent.
	intercept func(write string) error
}

var fixtures int

func newFixture(t *testing.T) *fixture {
	t.Helper()
	controlplane.UseShared(t)
	fixtures++
	f := &fixture{Tester: plane.Tester(t), name: fmt.Sprintf("team-%d", fixtures), clock: clocktesting.NewFakeClock(time.Now())}
	f.options = reservation.Options{Namespace: f.name + "-held", PriorityClass: f.name, Clock: f.clock, StrayPodInterval: 200 * time.Millisecond}
	f.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:        f.name,
		Annotations: map[string]string{"scheduler.alpha.kubernetes.io/node-selector": "pool=" + f.name},
	}})
	t.Cleanup(func() {
		f.Must(plane.Client.DeleteAllOf(context.Background(), &provreqv1.ProvisioningRequest{}, client.InNamespace(f.name)))
	})
	return f
}

// start runs the controller until stop is called or the test ends.
func (f *fixture) start() (stop func()) {
	f.Helper()
	mgr := plane.NewManager(f, manager.Options{}, func(r *http.Request) error {
		if r.Method == http.MethodGet || strings.Contains(r.URL.Path, "/events") {
			return nil
		}
		return f.noteWrite(r.Method + " " + r.URL.Path)
	})
	pods, err := trimcache.SetupPods(mgr)
	f.Must(err)
	f.options.Pods, f.options.NewPodFactory = pods, shared.PodFactory(mgr.GetAPIReader())
	f.Must(reservation.Setup(mgr, f.options))
	stop = controlplane.Run(f, mgr)
	<-mgr.Elected()
	return stop
}

func (f *fixture) noteWrite(write string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.intercept != nil {
		if err := f.intercept(write); err != nil {
			return err
		}
	}
	f.writes = append(f.writes, write)
	return nil
}

func (f *fixture) setIntercept(intercept func(write string) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.intercept = intercept
}

// countWrites counts the controller's writes whose method and path contain part.
func (f *fixture) countWrites(part string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	count := 0
	for _, write := range f.writes {
		if strings.Contains(write, part) {
			count++
		}
	}
	return count
}

func (f *fixture) parse(text string, into any) {
	f.Helper()
	f.Must(yaml.UnmarshalStrict([]byte(text), into))
}

func (f *fixture) addNodes(zone string, names ...string) {
	f.Helper()
	room := corev1.ResourceList{"cpu": resource.MustParse("64"), "nvidia.com/gpu": resource.MustParse("8")}
	for _, name := range names {
		f.Must(plane.AddNode(f.Context(), f.node(name).Name, room, map[string]string{"pool": f.name, "zone": zone}))
	}
}

func (f *fixture) node(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: f.name + "-" + name}}
}

func (f *fixture) setReady(node string, status corev1.ConditionStatus) {
	f.Helper()
	f.patchStatus(f.node(node), `{"conditions": [{"type": "Ready", "status": "`+string(status)+`"}]}`)
}

func (f *fixture) patchStatus(object client.Object, status string) {
	f.Helper()
	f.Patch(object, `{"status": %s}`, status)
}

func (f *fixture) addTemplate(name, spec string) *corev1.PodTemplate {
	f.Helper()
	template := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: f.name, Name: name}}
	template.Template.Labels = map[string]string{"app": name}
	f.parse(spec, &template.Template.Spec)
	f.Create(template)
	return template
}

type request = provreqv1.ProvisioningRequest

func (f *fixture) addRequest(name, template string, count int32, changes ...func(*request)) *request {
	f.Helper()
	pr := &request{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.name, Name: name},
		Spec: provreqv1.ProvisioningRequestSpec{
			ProvisioningClassName: v1alpha1.ReserveClass,
			PodSets:               []provreqv1.PodSet{{PodTemplateRef: provreqv1.Reference{Name: template}, Count: count}},
		},
	}
	for _, change := range changes {
		change(pr)
	}
	f.Create(pr)
	return pr
}

func parameter(key string, value provreqv1.Parameter) func(*request) {
	return func(pr *request) { pr.Spec.Parameters = map[string]provreqv1.Parameter{key: value} }
}

// await refreshes pr until one of its conditions, written as
// "Type=Status Reason: message", starts with prefix and contains each of parts.
func (f *fixture) await(pr *request, prefix string, parts ...string) {
	f.Helper()
	kind, _, _ := strings.Cut(prefix, "=")
	controlplane.Eventually(f, func() error {
		f.refresh(pr)
		c := ptr.Deref(meta.FindStatusCondition(pr.Status.Conditions, kind), metav1.Condition{})
		line := fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message)
		ok := strings.HasPrefix(line, prefix) && c.ObservedGeneration == pr.Generation
		for _, part := range parts {
			ok = ok && strings.Contains(line, part)
		}
		if !ok {
			return fmt.Errorf("want %s %q, have %+v", prefix, parts, pr.Status)
		}
		return nil
	})
}

func (f *fixture) refresh(pr *request) {
	f.Helper()
	var current request
	f.Must(plane.Client.Get(f.Context(), client.ObjectKeyFromObject(pr), &current))
	*pr = current
}

func (f *fixture) pods(pr *request) []corev1.Pod {
	f.Helper()
	var list corev1.PodList
	f.Must(plane.Client.List(f.Context(), &list,
		client.InNamespace(f.options.Namespace), client.MatchingLabels{"usher.dev/request-uid": string(pr.UID)}))
	return list.Items
}

func (f *fixture) awaitPods(pr *request, want int) {
	f.Helper()
	controlplane.Eventually(f, func() error {
		if got := len(f.pods(pr)); got != want {
			return fmt.Errorf("%s has %d placeholders, want %d", pr.Name, got, want)
		}
		return nil
	})
}

func (f *fixture) awaitEvent(object client.Object, kind, reason string, part ...string) {
	f.Helper()
	controlplane.Eventually(f, func() error {
		var list eventsv1.EventList
		f.Must(plane.Client.List(f.Context(), &list, client.InNamespace(f.name)))
		for _, event := range list.Items {
			if event.Regarding.UID == object.GetUID() && event.Type == kind && event.Reason == reason &&
				strings.Contains(event.Note, strings.Join(part, "")) {
				return nil
			}
		}
		return fmt.Errorf("%s has no %s Event %s %q", object.GetName(), kind, reason, part)
	})
}

// drain has the controller refuse two new requests in turn, by when it has
// handled the events that came before them.
func (f *fixture) drain() {
	f.Helper()
	for _, name := range []string{"drain-1", "drain-2"} {
		pr := f.addRequest(name, "absent", 1)
		f.await(pr, "Failed=True")
		f.Must(plane.Client.Delete(f.Context(), pr))
	}
}
