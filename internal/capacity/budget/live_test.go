package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// cluster is as much of an API server, and of a view, as a LiveLedger needs. No watch runs.
type cluster struct {
	client.Client
	usage *Usage
	// beforeWrite can fail a write, or act while it is on its way.
	beforeWrite func(b *v1alpha1.Budget) error
	listErr     error

	mu      sync.Mutex
	budgets []*v1alpha1.Budget
	// others names the other objects that exist.
	others  []string
	version int
	calls   map[string]int
}

func newCluster(budgets ...*v1alpha1.Budget) (*cluster, *LiveLedger) {
	c := &cluster{usage: listedUsage(), budgets: budgets, version: 10, calls: map[string]int{}}
	return c, NewLiveLedger(c, c, func(_ context.Context, name string) (*corev1.Namespace, error) {
		c.With(func(*Usage) { c.calls["namespace"]++ })
		return namespaceOf(name, "1"), nil
	})
}

func (c *cluster) With(use func(*Usage)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	use(c.usage)
}

func (*cluster) Want() {}

func (c *cluster) find(name string) *v1alpha1.Budget {
	if i := slices.IndexFunc(c.budgets, func(b *v1alpha1.Budget) bool { return b.Name == name }); i >= 0 {
		return c.budgets[i]
	}
	return nil
}

// edit is a write by someone else.
func (c *cluster) edit(name string, change func(*v1alpha1.Budget)) {
	c.With(func(*Usage) {
		change(c.find(name))
		c.version++
		c.find(name).ResourceVersion = strconv.Itoa(c.version)
	})
}

func (c *cluster) pending(name string) (ids []string) {
	c.With(func(*Usage) { ids = pendingIDs(c.find(name)) })
	return ids
}

func (c *cluster) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls["get"]++
	if b, isBudget := into.(*v1alpha1.Budget); !isBudget && slices.Contains(c.others, key.Name) {
		into.SetUID(types.UID(key.Name))
		return nil
	} else if stored := c.find(key.Name); isBudget && stored != nil {
		stored.DeepCopyInto(b)
		return nil
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func (c *cluster) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls["list"]++
	list := into.(*metav1.PartialObjectMetadataList)
	list.ResourceVersion = strconv.Itoa(c.version)
	for _, b := range c.budgets {
		list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: b.ObjectMeta})
	}
	return c.listErr
}

type ledgerWriter struct {
	client.SubResourceWriter
	*cluster
}

func (c *cluster) Status() client.SubResourceWriter { return &ledgerWriter{cluster: c} }

func (w *ledgerWriter) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	b := object.(*v1alpha1.Budget)
	if w.beforeWrite != nil {
		if err := w.beforeWrite(b); err != nil {
			return err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls["write"]++
	switch stored := w.find(b.Name); {
	case stored == nil:
		return apierrors.NewNotFound(schema.GroupResource{}, b.Name)
	case stored.ResourceVersion != b.ResourceVersion:
		return apierrors.NewConflict(schema.GroupResource{}, b.Name, nil)
	default:
		w.version++
		b.ResourceVersion = strconv.Itoa(w.version)
		b.DeepCopyInto(stored)
		return nil
	}
}

func oneGPU(name string) Write { return writeOf(podOf(name, 1)) }

func onlyWarning(b *v1alpha1.Budget) *v1alpha1.Budget {
	b.Spec.ValidationActions = []admissionregistrationv1.ValidationAction{admissionregistrationv1.Warn}
	return b
}

func ofTeam(team string, limit int64) *v1alpha1.Budget {
	b := budgetOf(team, limit)
	b.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": team}}
	return b
}

// says returns the ledger's objections to a write, once its goroutines are idle.
func says(t *testing.T, ledger *LiveLedger, write Write) string {
	t.Helper()
	outcome, err := ledger.Admit(t.Context(), write)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return messagesOf(outcome.Objections)
}

const noRoom = "would take a to 1 of 0 nvidia.com/gpu; 0 are free, with 0 used and 1 asked for"

func TestWhatAWriteCostsTheAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster(budgetOf("a", 2))
		dryRun := oneGPU("dry")
		dryRun.Commit = false
		for _, step := range []struct {
			what  string
			write Write
			want  map[string]int
		}{
			{"the first write", oneGPU("first"), map[string]int{"list": 1, "get": 1, "namespace": 1, "write": 1}},
			{"a pod that asks for nothing limited", writeOf(podOf("cpu", 0)), map[string]int{}},
			{"a dry run", dryRun, map[string]int{"namespace": 1, "get": 1}},
			{"the next write", oneGPU("second"), map[string]int{"namespace": 1, "write": 1}},
			{"a refusal", oneGPU("third"), map[string]int{"namespace": 1, "get": 1}},
		} {
			clear(server.calls)
			if says(t, ledger, step.write); !cmp.Equal(step.want, server.calls) {
				t.Errorf("%s made the calls %v, want %v", step.what, server.calls, step.want)
			}
		}
	})
}

func TestWritesThatArriveDuringARoundShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := make(chan struct{})
		server, ledger := newCluster(budgetOf("a", 10))
		server.beforeWrite = func(*v1alpha1.Budget) error { <-slow; return nil }
		admitted := make(chan string, 50)
		for i := range cap(admitted) {
			go func() {
				if outcome, err := ledger.Admit(t.Context(), oneGPU(fmt.Sprint(i))); err == nil && !refused(outcome.Objections) {
					admitted <- fmt.Sprint(i)
				}
			}()
			synctest.Wait()
		}
		close(slow)
		time.Sleep(maxGathering)
		synctest.Wait()
		if entries := len(server.pending("a")); len(admitted) != 10 || entries != 10 || server.calls["write"] != 2 {
			t.Errorf("%d admitted with %d entries in %d writes, want 10, 10 and 2", len(admitted), entries, server.calls["write"])
		}
	})
}

func TestBudgetsDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		defer close(stuck)
		server, ledger := newCluster(ofTeam("a", 1), ofTeam("b", 1))
		server.beforeWrite = func(b *v1alpha1.Budget) error {
			if b.Name == "a" {
				<-stuck
			}
			return nil
		}
		go func() { _, _ = ledger.Admit(context.Background(), oneGPU("stuck")) }()
		synctest.Wait()
		if got := says(t, ledger, writeOf(podOf("p", 1, "metadata: {namespace: b}"))); got != "" || len(server.pending("b")) != 1 {
			t.Errorf("got %q, and the pending charges %q", got, server.pending("b"))
		}
	})
}

func TestAStaleCopyOfALedgerDecidesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster(budgetOf("a", 2))
		says(t, ledger, oneGPU("first"))
		server.edit("a", func(b *v1alpha1.Budget) {
			b.Status.PendingCharges = append(b.Status.PendingCharges, pendingPod("rival", "rival"))
		})
		if says(t, ledger, oneGPU("second")) == "" {
			t.Error("it missed another replica's pending charge")
		}
		server.edit("a", func(b *v1alpha1.Budget) { b.Status.PendingCharges = nil })
		if got := says(t, ledger, oneGPU("third")); got != "" {
			t.Errorf("it missed that there is room again: %s", got)
		}
		server.budgets = nil
		if got := says(t, ledger, writeOf(podOf("large", 9))); got != "" {
			t.Errorf("it missed that the budget is gone: %s", got)
		}
	})
}

func TestABudgetThatNoWatchDeliversIsEnforcedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster()
		says(t, ledger, oneGPU("first"))
		server.budgets = append(server.budgets, budgetOf("a", 0))
		time.Sleep(MaxStaleness + 1)
		if got := says(t, ledger, oneGPU("second")); got != noRoom {
			t.Errorf("got %q", got)
		}
		// The deletion of an earlier Budget of that name comes late.
		ledger.Forget("a")
		if got := says(t, ledger, oneGPU("third")); got != noRoom {
			t.Errorf("after an old deletion, got %q", got)
		}
		server.listErr = errors.New("away")
		time.Sleep(MaxStaleness + 1)
		if _, err := ledger.Admit(t.Context(), oneGPU("fourth")); !errors.Is(err, server.listErr) {
			t.Errorf("with no list, got %v", err)
		}
		server.edit("a", func(b *v1alpha1.Budget) { onlyWarning(b) })
		ledger.Observe(server.budgets[0].DeepCopy())
		if got := says(t, ledger, oneGPU("fifth")) + says(t, ledger, writeOf(podOf("cpu", 0))); got != "warning: "+noRoom {
			t.Errorf("with no list, and nothing that could refuse, got %q", got)
		}
	})
}

func TestARefusalLeavesNothingInAnotherBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster(budgetOf("a", 10), budgetOf("b", 1), budgetOf("c", 2))
		if says(t, ledger, writeOf(podOf("large", 3))) == "" || server.calls["write"] > 0 {
			t.Errorf("a refusal that could be foreseen made the calls %v", server.calls)
		}
		server.edit("b", func(b *v1alpha1.Budget) {
			b.Status.PendingCharges = []v1alpha1.PendingCharge{pendingPod("rival", "rival")}
		})
		if got := says(t, ledger, oneGPU("p")); got == "" || server.calls["write"] == 0 || len(server.pending("a"))+len(server.pending("c")) > 0 {
			t.Errorf("got %q after the calls %v, with %q and %q left", got, server.calls, server.pending("a"), server.pending("c"))
		}
	})
}

func TestAnAbandonedWriteIsNeverAdmittedAndGivesItsShareBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		server, ledger := newCluster(budgetOf("a", 10))
		server.beforeWrite = func(*v1alpha1.Budget) error { cancel(); return nil }
		for range 2 {
			if _, err := ledger.Admit(ctx, oneGPU("p")); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			if synctest.Wait(); len(server.pending("a")) > 0 {
				t.Errorf("it left %v", server.pending("a"))
			}
		}
	})
}

func TestALedgerThatCannotBeWrittenStopsAWriteUnlessItOnlyWarns(t *testing.T) {
	broken := errors.New("broken")
	for name, test := range map[string]struct {
		budget *v1alpha1.Budget
		hangs  bool
		want   string
		err    error
	}{
		"Deny":              {budget: budgetOf("a", 1), err: broken},
		"Warn":              {budget: onlyWarning(budgetOf("a", 0)), want: "warning: " + noRoom},
		"Warn, if it hangs": {budget: onlyWarning(budgetOf("a", 0)), hangs: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, ledger := newCluster(test.budget)
			server.beforeWrite = func(*v1alpha1.Budget) error {
				if test.hangs {
					time.Sleep(roundTimeout)
				}
				return broken
			}
			start := time.Now()
			outcome, err := ledger.Admit(t.Context(), oneGPU("p"))
			if got := messagesOf(outcome.Objections); got != test.want || !errors.Is(err, test.err) || err == nil && time.Since(start) > warnPatience {
				t.Errorf("%s: got %q and %v after %s", name, got, err, time.Since(start))
			}
			time.Sleep(2 * roundTimeout) // The lane must have ended when the test does.
		})
	}
}

func TestAWriteWaitsForItsBudgetToBeCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budgetOf("a", 1)
		b.Generation = 1
		server, ledger := newCluster(b)
		if got := says(t, ledger, oneGPU("first")); got != "what exists is not counted yet"+checkControllers {
			t.Errorf("got %q", got)
		}
		time.AfterFunc(patience/2, func() { server.edit("a", func(b *v1alpha1.Budget) { MarkCounted(b, "") }) })
		if got := says(t, ledger, oneGPU("second")); got != "" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAboveTheLimitAConsumersRequestIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster(budgetOf("a", 4))
		server.usage.Put(requestOf("job", 8))
		server.others = []string{"job"}
		if got := says(t, ledger, writeOf(podOf("first", 4, consumesJob))); got != "" {
			t.Errorf("got %q", got)
		}
		server.others = nil
		got := says(t, ledger, writeOf(podOf("second", 4, consumesJob)))
		if got != "ProvisioningRequest job does not hold its share any more, and there is no room for this pod without it" || len(server.pending("a")) != 1 {
			t.Errorf("got %q, and the pending charges %q", got, server.pending("a"))
		}
	})
}

func TestAClaimThatExistsGetsNoPendingCharge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster(budgetOf("a", 4))
		claim := Holder{Key: Key{Claims, "a", "shared"}, Charge: Charge{Resources: gpus(1)}}
		server.usage.Put(claim)
		server.others = []string{"shared"}
		if got := says(t, ledger, writeOf(claim)); got != `resourceclaims "shared" already exists` || len(server.pending("a")) > 0 {
			t.Errorf("got %q, and the pending charges %q", got, server.pending("a"))
		}
		server.others = nil
		if got := says(t, ledger, writeOf(claim)); got != "" || len(server.pending("a")) != 1 {
			t.Errorf("once it is gone, got %q, and the pending charges %q", got, server.pending("a"))
		}
	})
}

func TestReleaseTakesBackOnlyItsOwnWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster(budgetOf("a", 10))
		says(t, ledger, oneGPU("kept"))
		says(t, ledger, oneGPU("released"))
		ledger.Release(t.Context(), oneGPU("released"), []*v1alpha1.Budget{budgetOf("a", 10)})
		if diff := cmp.Diff([]string{"write-kept"}, server.pending("a")); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestAForecastIsOfTheNamespacesBudgetsAndWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster(ofTeam("a", 1), ofTeam("c", 1))
		outcome, err := ledger.Forecast(t.Context(), Workload{Namespace: "a", Pods: podSets(1, 2)})
		if got := messagesOf(outcome.Objections); got != "each pod needs 2 nvidia.com/gpu, more than the whole of budget a (1), so none can start" || err != nil || server.calls["write"] > 0 {
			t.Errorf("got %q and %v, after the calls %v", got, err, server.calls)
		}
		for namespace, want := range map[string]bool{"a": true, "b": false, "unseen": true} {
			if ledger.MaySelect(t.Context(), namespace) != want {
				t.Errorf("for namespace %s, want MaySelect to be %t", namespace, want)
			}
		}
	})
}

func TestRetriesOfALostPodHoldOneShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster(budgetOf("a", 2))
		try := func(i int) Write {
			name := ledger.NameForRetry(t.Context(), "a", "web-")
			if name == "" {
				name = fmt.Sprintf("web-%05d", i)
			}
			write := oneGPU(name)
			write.ID = fmt.Sprint(i)
			if got := says(t, ledger, write); got != "" {
				t.Fatalf("try %d: %s", i, got)
			}
			return write
		}
		for i := range 5 {
			try(i)
		}
		if got := says(t, ledger, oneGPU("other")); got != "" || ledger.NameForRetry(t.Context(), "a", "we") != "" || ledger.NameForRetry(t.Context(), "b", "web-") != "" {
			t.Errorf("the retries hold up another pod, or lend it their name: %q", got)
		}

		// Once a pod is stored under that name, the next does not wait for it, or take it.
		stored := try(5)
		time.AfterFunc(presumedLost/10, func() { server.With(func(u *Usage) { u.Put(podOf(stored.Name, 1)) }) })
		start := time.Now()
		if name := ledger.NameForRetry(t.Context(), "a", "web-"); name != "" || time.Since(start) > presumedLost/5 {
			t.Errorf("the next pod got the name %q after %s", name, time.Since(start))
		}
	})
}

func TestAVersionThatEtcdHasLostIsNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ledger := newCluster(budgetOf("a", 0))
		snapshot := server.budgets[0].DeepCopy()
		server.edit("a", func(b *v1alpha1.Budget) {
			b.Generation++
			b.Spec.Limits = corev1.ResourceList{corev1.ResourceCPU: one}
		})
		ledger.Observe(server.budgets[0].DeepCopy())
		if got := says(t, ledger, oneGPU("first")); got != "" {
			t.Errorf("with no limit on GPUs, got %q", got)
		}
		server.With(func(*Usage) { server.budgets[0], server.version = snapshot, server.version+1000 })
		time.Sleep(MaxStaleness + 1)
		if got := says(t, ledger, oneGPU("second")); got != noRoom {
			t.Errorf("after the restore, got %q", got)
		}
	})
}
