package hours

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/fixture"
)

var morning = at("2027-01-12T06:00:00Z")

// team returns a world with the namespace a, its Budget, and a leader.
func team(t testing.TB, hours *v1alpha1.BudgetHours) *world {
	w := newWorld(t, morning, 15*time.Minute)
	w.setTeam("a", "a")
	w.addBudget("a", hours)
	w.startLeader()
	return w
}

func ownedBy(kind, name string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}}
	}
}

func consuming(request string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Annotations = map[string]string{provreqv1.ProvisioningRequestPodAnnotationKey: request}
	}
}

func asPlaceholder(p *corev1.Pod) {
	p.Labels, p.Annotations = map[string]string{"usher.dev/request-uid": "r"}, map[string]string{"usher.dev/request": "a/r"}
}

func TestWhatIsMetered(t *testing.T) {
	for name, test := range map[string]struct {
		run  func(*world)
		want []string
	}{
		"a workload's pods, each in its node's class": {func(w *world) {
			w.bind("a", "p", "h100", 2, ownedBy("Job", "j"))
			w.bind("a", "q", "a100", 1, ownedBy("Job", "j"))
			w.bind("a", "unbound", "", 8)
			w.pass(2 * time.Hour)
		}, []string{"a Job j: a100=2 h100=4 gpu=6"}},
		"a class is kept when the node goes": {func(w *world) {
			w.bind("a", "p", "h100", 1)
			w.usage.Delete(budget.NewHolder(budget.Nodes, &metav1.ObjectMeta{Name: "h100"}), morning)
			w.pass(time.Hour)
		}, []string{"a Pod p: h100=1 gpu=1"}},
		"and not guessed for a node that was never seen": {func(w *world) {
			w.bind("a", "p", "gone", 1)
			w.pass(time.Hour)
		}, []string{"a Pod p: gpu=1"}},
		"a resize, from when it is seen": {func(w *world) {
			p := w.bind("a", "p", "h100", 1)
			w.pass(time.Hour)
			p.Spec.Containers[0].Resources.Requests = amounts(gpu, 3)
			w.update(p)
			w.pass(time.Hour)
		}, []string{"a Pod p: h100=4 gpu=4"}},
		"a hand-over counts each second once": {func(w *world) {
			held := w.bind(placeholders, "r-0", "h100", 8, asPlaceholder)
			w.pass(time.Hour)
			w.delete(held)
			w.bind("a", "p", "h100", 8, consuming("r"))
			w.pass(30 * time.Minute)
		}, []string{"a Pod p: h100=4 gpu=4", "a ProvisioningRequest r: idle h100=8 idle gpu=8"}},
		"a tenant's pod is no placeholder": {func(w *world) {
			w.setTeam("b", "b")
			w.bind("b", "p", "h100", 8, asPlaceholder)
			w.pass(time.Hour)
		}, nil},
		"an autoscaler's booking, less its pods": {func(w *world) {
			request := &provreqv1.ProvisioningRequest{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "r", UID: "r", Annotations: map[string]string{
				v1alpha1.AnnotationDemand: (&budget.Record{Resources: amounts(gpu, 4)}).String(),
			}}}
			become := func(conditionType string) {
				request.Status.Conditions = append(request.Status.Conditions, metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.clock.Now())})
				w.must(w.leaders[0].Meter.Requests().Update(request))
				w.pass(time.Hour)
			}
			become(provreqv1.Accepted)
			become(provreqv1.Provisioned)
			w.bind("a", "p", "h100", 1, consuming("r"))
			w.pass(time.Hour)
			become(provreqv1.BookingExpired)
		}, []string{"a Pod p: h100=2 gpu=2", "a ProvisioningRequest r: idle gpu=7"}},
		"a claim that pods share, once": {func(w *world) {
			w.put(budget.ClaimKind, &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "c"}, Spec: resourcev1.ResourceClaimSpec{
				Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "tpu", Count: 2}}}},
			}})
			for _, name := range []string{"p", "q"} {
				w.bind("a", name, "h100", 0, func(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: new("c")}} })
				w.pass(time.Hour)
			}
		}, []string{"a ResourceClaim c: tpu=4"}},
		"a Managed proxy": {func(w *world) {
			for _, mode := range []v1alpha1.ProxyMode{v1alpha1.ProxyModeManaged, v1alpha1.ProxyModeExternal} {
				p := &v1alpha1.Proxy{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: string(mode), UID: "p", CreationTimestamp: metav1.NewTime(w.clock.Now())}}
				p.Spec.Mode = mode
				w.must(w.leaders[0].Meter.Proxies().Update(p))
				w.pass(time.Hour)
				w.must(w.leaders[0].Meter.Proxies().Delete(p))
			}
		}, []string{"a Proxy Managed: proxies=1"}},
		"a Work, while its Job has pods, in each class that it could be of": {func(w *world) {
			work := fixture.Typed[v1alpha1.Work](t, `{metadata: {namespace: a, name: w, uid: w}, spec: {manifests: [{apiVersion: batch/v1, kind: Job, metadata: {name: j},
				spec: {parallelism: 2, template: {spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: 4}}}]}}}}]},
				status: {inventory: [{group: batch, kind: Job, namespace: a, name: j}]}}`)
			work.CreationTimestamp = metav1.NewTime(w.clock.Now())
			for _, active := range []bool{false, true, false, true, false} {
				work.Status.Inventory[0].ActiveSince = nil
				if active {
					work.Status.Inventory[0].ActiveSince = new(metav1.NewTime(w.clock.Now()))
				}
				w.must(w.leaders[0].Meter.Works().Update(work))
				w.pass(time.Hour)
			}
		}, []string{"a Work w: a100=16 h100=16 gpu=16"}},
		"memory only once the budget names it": {func(w *world) {
			w.bind("a", "p", "h100", 0, func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests["memory"] = resource.MustParse("100Ti") })
			w.pass(time.Hour)
			b := w.budgetA()
			b.Spec.Limits["memory"], b.Generation = resource.MustParse("1Pi"), 2
			w.must(w.client.Update(context.Background(), b))
			w.pass(time.Hour)
		}, []string{"a Pod p: memory=109951162777600"}},
		"a namespace that is deleted keeps its hours": {func(w *world) {
			p := w.bind("a", "p", "h100", 1)
			w.pass(time.Hour)
			w.delete(p)
			w.usage.Delete(budget.NewHolder(budget.Namespaces, &metav1.ObjectMeta{Name: "a", ResourceVersion: "1000"}), morning)
			w.pass(time.Hour)
		}, []string{"a Pod p: h100=1 gpu=1"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := team(t, nil)
			test.run(w)
			if diff := cmp.Diff(test.want, w.flushed("a")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAWiderBudgetsRowsAreShared(t *testing.T) {
	w := team(t, nil)
	w.setTeam("b", "b")
	w.addBudget("all", nil)
	w.bind("a", "p", "h100", 1)
	w.bind("b", "q", "h100", 2)
	w.pass(time.Hour)
	if diff := cmp.Diff([]string{"a Pod p: h100=1 gpu=1 shared", "b Pod q: h100=2 gpu=2"}, w.flushed("all")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestHoursOutliveTheirBudget(t *testing.T) {
	hours := &v1alpha1.BudgetHours{Limits: amounts(h100, 100)}
	w := team(t, hours)
	wantUsed := func(when, want string) {
		t.Helper()
		w.pass(2 * time.Hour)
		if used := w.budgetA().Status.Hours.Used[h100]; used.String() != want {
			t.Errorf("%s, %s hours are used; want %s", when, &used, want)
		}
	}
	p := w.bind("a", "p", "h100", 1)
	w.pass(time.Hour)
	w.must(w.client.Delete(t.Context(), w.budgetA()))
	w.addBudget("a", hours)
	w.pass(time.Hour)
	w.delete(p)
	wantUsed("once it has been created again", "2")

	backup := w.records("a")
	w = team(t, hours)
	w.clock.SetTime(morning.Add(24 * time.Hour))
	w.must(w.client.Delete(t.Context(), w.budgetA()))
	w.version += 100
	w.addBudget("a", hours)
	wantUsed("in a new cluster", "0")
	for _, record := range backup {
		record.ResourceVersion = ""
		w.must(w.client.Create(t.Context(), &record))
	}
	wantUsed("after a restore", "2")

	for _, step := range []struct {
		date string
		kept bool
	}{{"2028-02-28T00:00:00Z", true}, {"2028-03-02T00:00:00Z", false}} {
		w.clock.SetTime(at(step.date))
		w.must(w.step())
		if err := w.client.Get(t.Context(), client.ObjectKeyFromObject(&backup[0]), &v1alpha1.ClusterUsageRecord{}); (err == nil) != step.kept {
			t.Errorf("on %s, reading the record of January 2027 gives %v", step.date, err)
		}
	}
}

func TestAReCreatedBudgetsFirstStatusHasEveryHour(t *testing.T) {
	hours := &v1alpha1.BudgetHours{Limits: amounts(gpu, 8)}
	w := team(t, hours)
	w.bind("a", "p", "h100", 8)
	w.pass(63 * time.Minute)
	w.must(w.client.Delete(t.Context(), w.budgetA()))
	w.addBudget("a", hours)
	w.must(w.step())
	if used := budget.HoursUsed(w.budgetA(), w.clock.Now())[gpu]; used.String() != "8400m" {
		t.Errorf("%s hours are used, want 8400m", &used)
	}
}

func TestAShutdownCountsNothingAfterABudgetsDeletion(t *testing.T) {
	w := team(t, nil)
	w.bind("a", "p", "h100", 1)
	w.pass(time.Hour)
	w.must(w.client.Delete(t.Context(), w.budgetA()))
	w.pass(6 * time.Minute)
	if diff := cmp.Diff([]string{"a Pod p: h100=1 gpu=1"}, w.flushed("a")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestABudgetGetsOneWriteInAnInterval(t *testing.T) {
	w := newWorld(t, morning, time.Minute)
	w.addBudget("a", &v1alpha1.BudgetHours{Limits: amounts(gpu, 10)})
	for i := range 3 {
		w.setTeam(fmt.Sprint("n", i), "a")
		w.bind(fmt.Sprint("n", i), fmt.Sprint("p", i), "h100", 8)
	}
	var last time.Time
	writes := map[string]int{}
	note := func(object client.Object) {
		if writes[fmt.Sprintf("%T", object)]++; w.clock.Now().Sub(last) < time.Minute {
			t.Errorf("a %T was written %s after the last write", object, w.clock.Now().Sub(last))
		}
		last = w.clock.Now()
	}
	w.client = interceptor.NewClient(w.client, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, _ ...client.CreateOption) error {
			note(o)
			return c.Create(ctx, o)
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, _ ...client.UpdateOption) error {
			note(o)
			return c.Update(ctx, o)
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, o client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
			note(o)
			return c.Status().Patch(ctx, o, patch)
		},
	})
	w.startLeader()
	for range 120 {
		w.must(w.step())
		w.clock.SetTime(w.clock.Now().Add(20 * time.Second))
	}
	if writes["*v1alpha1.Budget"] < 18 || writes["*v1alpha1.ClusterUsageRecord"] < 9 || writes["*v1alpha1.UsageRecord"] < 8 {
		t.Errorf("in 40 intervals the writes were %v", writes)
	}
}

// A team that starts a pod whenever it may overshoots by no more than its limit, for the life of a pod and two intervals.
func TestTheOvershootIsBounded(t *testing.T) {
	const limit, allowance, longest = 16, 20, 30 * time.Minute
	for seed := range uint64(3) {
		w, random := newWorld(t, morning, time.Minute), rand.New(rand.NewPCG(seed, 2))
		w.setTeam("a", "a")
		w.addBudget("a", &v1alpha1.BudgetHours{Limits: amounts(gpu, allowance)})
		w.startLeader()
		ends, spent := map[*corev1.Pod]time.Time{}, 0.0
		for i := range 240 {
			w.must(w.step())
			for p, end := range ends {
				if !end.After(w.clock.Now()) {
					w.delete(p)
					delete(ends, p)
				}
			}
			next := &budget.Workload{Namespace: "a", Now: w.clock.Now(), Pods: []budget.PodSet{{Charge: budget.Charge{Resources: amounts(gpu, 4)}, Count: 1}}}
			if w.usage.Queue([]*v1alpha1.Budget{w.budgetA()}, []*budget.Workload{next})[0] == (budget.Wait{}) {
				length := longest - time.Duration(random.IntN(10))*time.Minute
				ends[w.bind("a", fmt.Sprint("p", i), "h100", 4)], spent = w.clock.Now().Add(length), spent+4*length.Hours()
			}
			w.clock.SetTime(w.clock.Now().Add(30 * time.Second))
		}
		if most := allowance + limit*(longest+2*time.Minute).Hours(); spent <= allowance || spent > most || len(ends) > 0 {
			t.Errorf("seed %d: %.1f hours were spent, and %d pods run; want more than %d, at most %.1f, and none", seed, spent, len(ends), allowance, most)
		}
	}
}

func TestADayIsBoundedAndKeepsItsTotal(t *testing.T) {
	var record v1alpha1.UsageRecordSpec
	for batch := range 3 {
		more := rows{}
		more.add(v1alpha1.UsageRow{UsageOwner: v1alpha1.UsageOwner{Namespace: "a", Kind: "Job", Name: "large"}, Used: amounts(gpu, 1000)})
		for i := range 1000 {
			owner := v1alpha1.UsageOwner{Namespace: fmt.Sprint("n", i%(1+batch*400)), Kind: "Pod", Name: fmt.Sprint(strings.Repeat("p", 200), batch, i)}
			more.add(v1alpha1.UsageRow{UsageOwner: owner, Used: amounts(gpu, 1), Idle: amounts(corev1.ResourceName(fmt.Sprint("example.com/", batch, i)), 1)})
		}
		addDay(&record, "2027-01-12", more, []corev1.ResourceName{gpu})
		// Once the namespaces alone are too many, they come before any workload.
		if want := []string{"a Job large: gpu=277m", "a: gpu=555m", "a: gpu=833m"}[batch]; !slices.Contains(lines(&record), want) {
			t.Errorf("after batch %d, the day lacks %q", batch, want)
		}
	}
	encoded, _ := json.Marshal(record.Days[0].Rows)
	total := totalOf(&record, "2027-01-12", "2027-01-13")
	if len(encoded) > maxDayBytes+2 || new(total[gpu]).Value() != 6000 || len(total) != 1+maxOtherResources {
		t.Errorf("the day has %d bytes, %d resources and %s GPU-seconds", len(encoded), len(total), new(total[gpu]))
	}

	for i := range int64(100) {
		addGap(&record, interval{100 * i, 100*i + 1})
	}
	if first, last := record.Gaps[0], record.Gaps[len(record.Gaps)-1]; len(record.Gaps) != v1alpha1.MaxUsageGaps || first.From.Unix() != 0 || last.To.Unix() != 9901 {
		t.Errorf("%d gaps, from %v to %v", len(record.Gaps), first, last)
	}
}

// BenchmarkMeterMemory is the heap that a leader keeps for 200 budgets over 50,000 pods, each of a Job of its
// own and with a GPU, on 6,250 nodes.
func BenchmarkMeterMemory(b *testing.B) {
	w := newWorld(b, morning, time.Minute)
	for i := range 200 {
		w.setTeam(fmt.Sprint("team-", i), fmt.Sprint("team-", i))
		w.addBudget(fmt.Sprint("team-", i), &v1alpha1.BudgetHours{Limits: amounts(h100, 5000)})
	}
	for i := range 50_000 {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i/8), Labels: map[string]string{"model": "h100"}}}
		w.put(budget.NodeKind, node)
		w.bind(fmt.Sprint("team-", i%200), fmt.Sprintf("%036d", i), node.Name, 1, ownedBy("Job", fmt.Sprint("training-run-", i)))
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / 1e6
	}
	// The fake client encodes every record for each list. These lists look for a predecessor's, and there is none.
	w.client = interceptor.NewClient(w.client, interceptor.Funcs{List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, o ...client.ListOption) error {
		if _, ofRecords := list.(*metav1.PartialObjectMetadataList); ofRecords {
			return nil
		}
		return c.List(ctx, list, o...)
	}})
	w.startLeader()
	began := time.Now()
	w.pass(8 * time.Minute)
	b.ReportMetric(time.Since(began).Seconds()/9, "s/interval")
	with := heap()
	w.leaders = nil
	b.ReportMetric(with-heap(), "MB")
	b.ReportMetric(0, "ns/op")
	runtime.KeepAlive(w)
}
