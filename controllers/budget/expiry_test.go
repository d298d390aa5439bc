package budget

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/test/fixture"
)

// admit stores a pending charge for a Proxy as a webhook would. after is empty for a create.
func (h *harness) admit(proxy, after string) {
	h.Helper()
	b := h.budget()
	b.Status.PendingCharges = append(b.Status.PendingCharges, v1alpha1.PendingCharge{
		ID: proxy, Resource: proxies, Namespace: "team", Name: proxy, UID: types.UID(proxy), After: v1alpha1.ResourceVersion(after),
		Resources: corev1.ResourceList{v1alpha1.ResourceProxies: resource.MustParse("1")},
	})
	h.must(h.stored.Status().Update(h.Context(), b))
}

// wantPendingAfter lets time pass, reconciles, and checks which pending charges are left.
func (h *harness) wantPendingAfter(wait time.Duration, want ...string) {
	h.Helper()
	h.clock.Step(wait)
	requeue := h.reconcile()
	var got []string
	for _, pending := range h.budget().Status.PendingCharges {
		got = append(got, pending.ID)
	}
	if !slices.Equal(got, want) {
		h.Fatalf("the pending charges are %q, want %q", got, want)
	}
	if polls := requeue == expiryInterval; polls != (len(want) > 0) {
		h.Errorf("with the pending charges %q, the next pass is in %s", got, requeue)
	}
}

func TestALostWriteExpiresAndNoSooner(t *testing.T) {
	for name, c := range map[string]struct {
		// arrange returns the version that the write was to replace.
		arrange func(*harness) (after string)
		summary string
	}{
		"a create": {func(*harness) string { return "" }, "cpu 0/8, usher.dev/proxies 0/2"},
		"a create of a name that another object has": {func(h *harness) string {
			h.create(&v1alpha1.Proxy{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "a", UID: "other"}})
			return ""
		}, "cpu 0/8, usher.dev/proxies 1/2"},
		"an update": {func(h *harness) string { return h.addProxy("team", "a").ResourceVersion }, "cpu 0/8, usher.dev/proxies 1/2"},
		"a create of a kind that is no longer served": {func(h *harness) string {
			h.readErr = &meta.NoKindMatchError{}
			return ""
		}, "cpu 0/8, usher.dev/proxies 0/2"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newCountedHarness(t)
			h.admit("a", c.arrange(h))
			h.list(proxies)
			h.wantPendingAfter(0, "a")
			h.wantPendingAfter(budget.LandingTime-time.Nanosecond, "a")
			if h.reads != 0 {
				t.Errorf("the object was read %d times while its write could still land", h.reads)
			}
			h.wantPendingAfter(time.Nanosecond)
			h.wantSummary(c.summary)
		})
	}
}

func TestEachPendingChargeIsTimedFromWhenItWasFirstSeen(t *testing.T) {
	h := newCountedHarness(t)
	h.admit("a", "")
	h.wantPendingAfter(time.Hour, "a")
	h.admit("b", "")
	h.wantPendingAfter(budget.LandingTime/2, "a", "b")
	h.wantPendingAfter(budget.LandingTime/2, "b")
	h.wantPendingAfter(budget.LandingTime / 2)
}

func TestAWriteThatLandedStaysUntilTheViewReachesIt(t *testing.T) {
	for name, reach := range map[string]func(*harness, *v1alpha1.Proxy){
		"by its event": func(h *harness, proxy *v1alpha1.Proxy) { h.must(h.store(proxies).Add(proxy)) },
		"by a listing": func(h *harness, _ *v1alpha1.Proxy) { h.list(proxies) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newCountedHarness(t)
			h.admit("a", "")
			proxy := h.addProxy("team", "a")
			h.wantPendingAfter(0, "a")
			h.wantPendingAfter(budget.LandingTime, "a")
			h.wantPendingAfter(100*budget.LandingTime, "a")

			reach(h, proxy)
			h.writes = 0
			h.wantPendingAfter(0)
			// One write does both, or the share would be free for a moment.
			if summary := h.budget().Status.Summary; h.writes != 1 || summary != "cpu 0/8, usher.dev/proxies 1/2" {
				t.Errorf("after %d writes the summary is %q", h.writes, summary)
			}
		})
	}
}

func TestAWriteThatTheViewHasGoesAtOnce(t *testing.T) {
	h := newCountedHarness(t)
	h.admit("a", "")
	h.must(h.store(proxies).Add(h.addProxy("team", "a")))
	h.wantPendingAfter(0)
}

func TestARestartOnlyMakesAPendingChargeLastLonger(t *testing.T) {
	for name, skew := range map[string]time.Duration{"the same clock": 0, "a clock that is ahead": time.Hour, "a clock that is behind": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			h := newCountedHarness(t)
			h.admit("a", "")
			h.wantPendingAfter(0, "a")
			h.wantPendingAfter(budget.LandingTime-time.Second, "a")

			h.restart()
			h.listAll()
			h.wantPendingAfter(skew, "a")
			h.wantPendingAfter(budget.LandingTime-time.Nanosecond, "a")
			h.wantPendingAfter(time.Nanosecond)
		})
	}
}

func TestNothingExpiresWhileTheObjectCannotBeRead(t *testing.T) {
	h := newCountedHarness(t)
	h.admit("a", "")
	h.wantPendingAfter(0, "a")
	h.clock.Step(budget.LandingTime)
	h.readErr = fixture.ErrAway
	if _, err := h.reconciler.Reconcile(t.Context(), requestFor(budgetName)); !errors.Is(err, fixture.ErrAway) || len(h.budget().Status.PendingCharges) != 1 {
		t.Fatalf("the error is %v, and the status %+v", err, h.budget().Status)
	}
	h.readErr = nil
	h.wantPendingAfter(0)
}

func TestALostWriteIsNotReadAgainAfterAConflict(t *testing.T) {
	h := newCountedHarness(t)
	h.admit("a", "")
	h.wantPendingAfter(0, "a")
	h.clock.Step(budget.LandingTime)
	h.writeErr = apierrors.NewConflict(schema.GroupResource{}, budgetName, errors.New("a webhook wrote first"))
	if requeue := h.reconcile(); requeue != conflictDelay {
		t.Errorf("after a conflict the next pass is in %s", requeue)
	}
	h.writeErr = nil
	h.wantPendingAfter(0)
	if h.reads != 1 {
		t.Errorf("the object was read %d times", h.reads)
	}
}

func TestADeletionIsRememberedForTwiceTheLandingTime(t *testing.T) {
	for age, want := range map[time.Duration][]string{0: nil, 2 * budget.LandingTime: nil, 2*budget.LandingTime + time.Nanosecond: {"a"}} {
		t.Run(age.String(), func(t *testing.T) {
			h := newCountedHarness(t)
			proxy := h.addProxy("team", "a")
			h.must(errors.Join(h.store(proxies).Add(proxy), h.stored.Delete(t.Context(), proxy), h.store(proxies).Delete(proxy)))
			h.clock.Step(age)
			h.reconciler.Usage.ForgetOldDeletions()
			h.admit("a", "")
			h.wantPendingAfter(0, want...)
		})
	}
}
