package hours

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

const (
	gpu          corev1.ResourceName = "nvidia.com/gpu"
	h100         corev1.ResourceName = "gpuclass.usher.dev/h100"
	placeholders                     = "usher-reservations"
)

// world is a cluster in memory, on a clock of its own. It has the nodes h100 and a100, each of its GPUClass.
type world struct {
	testing.TB
	clock   *testingclock.FakePassiveClock
	usage   *budget.Usage
	client  client.WithWatch
	version int
	pods    map[string]*corev1.Pod
	// leaders are the recorders that run.
	leaders  []*Recorder
	interval time.Duration
}

func (w *world) With(use func(*budget.Usage)) { use(w.usage) }
func (*world) Want()                          {}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func at(text string) time.Time {
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func newWorld(t testing.TB, start time.Time, interval time.Duration) *world {
	w := &world{TB: t, clock: testingclock.NewFakePassiveClock(start), usage: budget.NewUsage(placeholders), pods: map[string]*corev1.Pod{}, interval: interval}
	scheme := runtime.NewScheme()
	w.must(v1alpha1.AddToScheme(scheme))
	w.client = fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&v1alpha1.Budget{}).
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).Build()
	for _, kind := range budget.Watched {
		w.usage.Replace(kind.Resource, nil, "1", start)
	}
	for _, model := range []string{"h100", "a100"} {
		labels := map[string]string{"model": model}
		w.put(budget.GPUClassKind, &v1alpha1.GPUClass{ObjectMeta: metav1.ObjectMeta{Name: model}, Spec: v1alpha1.GPUClassSpec{ResourceName: gpu, NodeSelector: labels}})
		w.put(budget.NodeKind, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: model, Labels: labels}})
	}
	return w
}

func (w *world) put(kind budget.Kind, object client.Object) {
	w.version++
	object.SetResourceVersion(strconv.Itoa(w.version + 1))
	h, err := kind.HolderOf(context.Background(), object)
	w.must(err)
	w.usage.Put(h)
}

func (w *world) setTeam(namespace, team string) {
	w.put(budget.NamespaceKind, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: map[string]string{"team": team}}})
}

func amounts(name corev1.ResourceName, n int64) corev1.ResourceList {
	return corev1.ResourceList{name: *resource.NewQuantity(n, resource.DecimalSI)}
}

// addBudget selects the team of its name, or with "all", every namespace. hours may be nil.
func (w *world) addBudget(name string, hours *v1alpha1.BudgetHours) {
	w.version++
	b := &v1alpha1.Budget{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(fmt.Sprint(name, w.version)), Generation: 1, CreationTimestamp: metav1.NewTime(w.clock.Now())},
		Spec:       v1alpha1.BudgetSpec{Limits: amounts(gpu, 16), Hours: hours}, Status: v1alpha1.BudgetStatus{ObservedGeneration: 1},
	}
	if name != "all" {
		b.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": name}}
	}
	w.must(w.client.Create(context.Background(), b))
}

func (w *world) budgetA() *v1alpha1.Budget {
	b := &v1alpha1.Budget{}
	w.must(w.client.Get(context.Background(), client.ObjectKey{Name: "a"}, b))
	return b
}

func list[O any](s trimcache.Subscriber[O], objects ...*O) error {
	var listing []any
	for _, object := range objects {
		if trimmed := s.Trim(object); trimmed != nil {
			listing = append(listing, trimmed)
		}
	}
	return s.Replace(listing, "")
}

// startLeader starts a process that knows nothing but what is stored.
func (w *world) startLeader() {
	meter := NewMeter(w, w.clock, placeholders)
	var pods []*corev1.Pod
	for _, p := range w.pods {
		pods = append(pods, p)
	}
	w.must(list(meter.Pods(), pods...))
	w.must(list(meter.Requests()))
	w.must(list(meter.Proxies()))
	w.must(list(meter.Works()))
	w.leaders = append(w.leaders, &Recorder{Client: w.client, Meter: meter, Interval: w.interval})
}

// step returns the last leader's error.
func (w *world) step() (err error) {
	for _, leader := range w.leaders {
		var budgets v1alpha1.BudgetList
		w.must(w.client.List(context.Background(), &budgets))
		err = leader.Step(context.Background(), budgets.Items)
	}
	return err
}

// pass lets time go by, with a step at the start of each interval and at the end.
func (w *world) pass(d time.Duration) {
	w.must(w.step())
	for end := w.clock.Now().Add(d); w.clock.Now().Before(end); {
		w.clock.SetTime(w.clock.Now().Add(min(w.interval, end.Sub(w.clock.Now()))))
		w.must(w.step())
	}
}

// bind starts a pod now, which was created an hour ago.
func (w *world) bind(namespace, name, node string, gpus int64, edits ...func(*corev1.Pod)) *corev1.Pod {
	now := w.clock.Now()
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(now.Add(-time.Hour))},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "a", Resources: corev1.ResourceRequirements{Requests: amounts(gpu, gpus)}}}},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now)}}},
	}
	for _, edit := range edits {
		edit(p)
	}
	w.update(p)
	return p
}

func (w *world) update(p *corev1.Pod) {
	w.pods[p.Name] = p
	w.put(budget.PodKind, p)
	for _, leader := range w.leaders {
		w.must(leader.Meter.Pods().Update(p))
	}
}

func (w *world) finish(p *corev1.Pod, at time.Time) {
	p.Status.Phase = corev1.PodSucceeded
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(at)}}}}
	w.update(p)
}

func (w *world) delete(p *corev1.Pod) {
	delete(w.pods, p.Name)
	w.usage.Delete(budget.NewHolder(budget.Pods, p), w.clock.Now())
	for _, leader := range w.leaders {
		w.must(leader.Meter.Pods().Delete(p))
	}
}

func (w *world) records(budget string) []v1alpha1.ClusterUsageRecord {
	var records v1alpha1.ClusterUsageRecordList
	w.must(w.client.List(context.Background(), &records, client.MatchingLabels{v1alpha1.LabelUsageBudget: BudgetLabel(budget)}))
	return records.Items
}

// lines has a line for each row of a record, in hours.
func lines(record *v1alpha1.UsageRecordSpec) (all []string) {
	for _, day := range record.Days {
		for _, row := range day.Rows {
			line := strings.TrimSpace(fmt.Sprint(row.Namespace, " ", row.Kind, " ", row.Name)) + ":"
			for i, list := range []corev1.ResourceList{row.Used, row.Idle} {
				for _, name := range budget.Limited(&v1alpha1.Budget{Spec: v1alpha1.BudgetSpec{Limits: list}}) {
					line += fmt.Sprintf(" %s%s=%s", []string{"", "idle "}[i], name[strings.LastIndex(string(name), "/")+1:], new(InHours(list[name])))
				}
			}
			all = append(all, line+map[bool]string{true: " shared"}[row.Shared])
		}
	}
	return all
}

// flushed is the lines of all of a budget's records, once they are complete.
func (w *world) flushed(budget string) (all []string) {
	w.must(w.leaders[0].Flush(context.Background()))
	for _, record := range w.records(budget) {
		all = append(all, lines(&record.Spec)...)
	}
	return all
}
