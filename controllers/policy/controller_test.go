package policy

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

const (
	enforced    = v1alpha1.ReasonEnforced
	registering = v1alpha1.ReasonRegistering
	invalid     = v1alpha1.ReasonInvalid
	noParams    = v1alpha1.ReasonParamsUnavailable
	firstWait   = 10 * time.Millisecond
)

var request = reconcile.Request{NamespacedName: client.ObjectKey{Name: "p"}}

// harness has one Policy, in its second generation.
type harness struct {
	*testing.T
	reconciler *reconciler
	// reason and message are the answer to a probe.
	reason, message string
	switchedOff     bool
	widened         bool
	writeErr        error
	probes, writes  int
}

func newHarness(t *testing.T, p v1alpha1.Policy) *harness {
	h, scheme := &harness{T: t}, runtime.NewScheme()
	h.must(v1alpha1.AddToScheme(scheme))
	p.Name, p.Generation = request.Name, 2
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(&p).WithStatusSubresource(&p).WithInterceptorFuncs(interceptor.Funcs{
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, o client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
			if h.writeErr != nil {
				return h.writeErr
			}
			h.writes++
			return c.Status().Patch(ctx, o, patch)
		},
	}).Build()
	h.reconciler = newReconciler(c, Options{
		Refuses: func(*v1alpha1.Policy) bool { return h.reason == v1alpha1.ReasonRuleRefused },
		MarkWidened: func(_ client.Object, conditions *[]metav1.Condition) {
			if h.widened {
				condition.Setter{Conditions: conditions}.Set(v1alpha1.ConditionWidened, metav1.ConditionTrue, v1alpha1.ReasonConfigurationTooLarge, "")
			}
		},
		MarkScreened: func(*v1alpha1.Policy) {},
		SwitchedOff:  func() bool { return h.switchedOff },
		Readiness: func(context.Context, *v1alpha1.Policy) (string, string) {
			h.probes++
			return h.reason, h.message
		},
	})
	return h
}

func (h *harness) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// reconcile returns the time until the next pass.
func (h *harness) reconcile() time.Duration {
	h.Helper()
	result, err := h.reconciler.Reconcile(h.Context(), request)
	h.must(err)
	return result.RequeueAfter
}

func (h *harness) stored() *v1alpha1.Policy {
	h.Helper()
	p := &v1alpha1.Policy{}
	h.must(h.reconciler.client.Get(h.Context(), request.NamespacedName, p))
	return p
}

func (h *harness) ready() metav1.Condition {
	h.Helper()
	return condition.Get(h.stored().Status.Conditions, v1alpha1.ConditionReady)
}

func withReady(reason string, generation int64) (p v1alpha1.Policy) {
	p.Status.ObservedGeneration = generation
	condition.Setter{Conditions: &p.Status.Conditions, Generation: generation}.Set(v1alpha1.ConditionReady, condition.Status(reason == enforced), reason, "")
	return p
}

func TestReady(t *testing.T) {
	withParams := withReady(enforced, 2)
	withParams.Spec.ParamRef = &v1alpha1.ParamRef{Name: "limits"}
	type outcome struct {
		Status         metav1.ConditionStatus
		Reason         string
		Probes, Writes int
		Requeue        time.Duration
	}
	for name, c := range map[string]struct {
		stored      v1alpha1.Policy
		switchedOff bool
		answer      string
		want        outcome
	}{
		"a new policy is enforced":                   {answer: enforced, want: outcome{"True", enforced, 1, 1, recheckInterval}},
		"a new policy is invalid":                    {answer: invalid, want: outcome{"False", invalid, 1, 1, recheckInterval}},
		"an enforced policy is left alone":           {withReady(enforced, 2), false, invalid, outcome{"True", enforced, 0, 0, 0}},
		"unless the webhooks are switched off":       {withReady(enforced, 2), true, registering, outcome{"False", registering, 1, 1, firstWait}},
		"parameters are polled":                      {withParams, false, enforced, outcome{"True", enforced, 1, 0, recheckInterval}},
		"missing parameters are polled sooner":       {withParams, false, noParams, outcome{"False", noParams, 1, 1, missingParamsInterval}},
		"an unanswered probe keeps a current Ready":  {withParams, false, registering, outcome{"True", enforced, 1, 0, firstWait}},
		"an earlier generation's Ready goes at once": {withReady(enforced, 1), false, registering, outcome{"False", registering, 1, 1, firstWait}},
		"an invalid policy is probed again":          {withReady(invalid, 2), false, enforced, outcome{"True", enforced, 1, 1, recheckInterval}},
		"registering ends":                           {withReady(registering, 2), false, enforced, outcome{"True", enforced, 1, 1, recheckInterval}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, c.stored)
			h.reason, h.switchedOff = c.answer, c.switchedOff
			requeue, ready := h.reconcile(), h.ready()
			if diff := cmp.Diff(c.want, outcome{ready.Status, ready.Reason, h.probes, h.writes, requeue}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if status := h.stored().Status; status.ObservedGeneration != 2 || ready.ObservedGeneration != 2 {
				t.Errorf("the status is not of generation 2: %+v", status)
			}
		})
	}
}

func TestProbesBackOffAndALongWaitShows(t *testing.T) {
	h := newHarness(t, v1alpha1.Policy{})
	h.reason = registering
	for i, milliseconds := range []int64{10, 20, 40, 80, 160, 320, 640, 1000, 1000} {
		wait, shown := h.reconcile(), h.ready().Reason == registering
		if wait != time.Duration(milliseconds)*time.Millisecond || shown != (i >= 5) {
			t.Errorf("after probe %d the wait is %s, and the status shows it: %t", i+1, wait, shown)
		}
	}
	if h.writes != 1 {
		t.Errorf("the status was written %d times", h.writes)
	}
}

func TestTheBackOffStartsOver(t *testing.T) {
	for name, interrupt := range map[string]func(*harness){
		"after an answer": func(h *harness) {
			h.reason = invalid
			h.reconcile()
		},
		"after a deletion": func(h *harness) {
			h.must(h.reconciler.client.Delete(h.Context(), h.stored()))
			h.reconcile()
			h.must(h.reconciler.client.Create(h.Context(), &v1alpha1.Policy{ObjectMeta: metav1.ObjectMeta{Name: request.Name}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, v1alpha1.Policy{})
			h.reason = registering
			h.reconcile()
			interrupt(h)
			h.reason = registering
			if wait := h.reconcile(); wait != firstWait {
				t.Errorf("the wait is %s", wait)
			}
		})
	}
}

func TestOnlyAFailureOfAnEarlierGenerationIsCleared(t *testing.T) {
	for generation, wantKept := range map[int64]bool{1: false, 2: true} {
		h := newHarness(t, v1alpha1.Policy{Status: v1alpha1.PolicyStatus{LastFailure: &v1alpha1.PolicyFailure{Generation: generation}}})
		h.reason = enforced
		h.reconcile()
		if kept := h.stored().Status.LastFailure != nil; kept != wantKept {
			t.Errorf("a failure of generation %d is kept: %t", generation, kept)
		}
	}
}

func TestAMessageIsClipped(t *testing.T) {
	h := newHarness(t, v1alpha1.Policy{})
	h.reason, h.message = invalid, strings.Repeat("x", 5000)
	h.reconcile()
	if got := h.ready().Message; got != h.message[:4093]+"..." {
		t.Errorf("the message has %d bytes", len(got))
	}
}

func TestOnlyALostRaceIsNoError(t *testing.T) {
	away := errors.New("the API server is away")
	for writeErr, want := range map[error]error{
		apierrors.NewConflict(schema.GroupResource{}, "p", away): nil,
		apierrors.NewNotFound(schema.GroupResource{}, "p"):       nil,
		away: away,
	} {
		h := newHarness(t, v1alpha1.Policy{})
		h.reason, h.writeErr = enforced, writeErr
		if _, err := h.reconciler.Reconcile(t.Context(), request); !errors.Is(err, want) {
			t.Errorf("a write that fails with %q gives %v", writeErr, err)
		}
	}
}

func TestSwitchingOffEnqueuesAllPolicies(t *testing.T) {
	h := newHarness(t, v1alpha1.Policy{})
	h.must(h.reconciler.client.Create(t.Context(), &v1alpha1.Policy{ObjectMeta: metav1.ObjectMeta{Name: "q"}}))
	want := []reconcile.Request{request, {NamespacedName: client.ObjectKey{Name: "q"}}}
	if diff := cmp.Diff(want, h.reconciler.allPolicies(t.Context(), nil)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAnEnforcedPolicyHearsOfAChangeToItsRegistration(t *testing.T) {
	h := newHarness(t, withReady(enforced, 2))
	h.widened = true
	h.reconcile()
	if widened := condition.Get(h.stored().Status.Conditions, v1alpha1.ConditionWidened); widened.Status != metav1.ConditionTrue || h.probes > 0 {
		t.Errorf("after %d probes, Widened is %+v", h.probes, widened)
	}
	h.reason = v1alpha1.ReasonRuleRefused
	h.reconcile()
	if ready := h.ready(); ready.Status != metav1.ConditionFalse || ready.Reason != v1alpha1.ReasonRuleRefused {
		t.Errorf("Ready is %+v", ready)
	}
}
