package rules

import (
	"context"
	"errors"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// budgetedWorkloads says at apply what budgets will make of a workload's pods. Those are charged when
// they are created, so a workload is admitted while Usher is down, and when it cannot be sized.
var budgetedWorkloads = review.Kind{
	Validating: []review.Match{
		{Workloads: true, PerBudget: everyBudget, Optional: true, Conditions: []string{"!" + isControlled}},
		{
			Workloads: true, PerBudget: everyBudget, Optional: true, Subresource: kinds.ScaleSubresource,
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
			Conditions: []string{scalesUp},
		},
	},
	Charge: forecastWorkload,
}

// scalesUp is CEL for a write to /scale that asks for more.
const scalesUp = "object.?spec.replicas.orValue(0) > oldObject.?spec.replicas.orValue(0)"

var (
	deployments  = appsv1.Resource("deployments")
	statefulSets = appsv1.Resource("statefulsets")
)

func forecastWorkload(ctx context.Context, r *review.Review) error {
	scaled := r.SubResource == kinds.ScaleSubresource
	if !scaled && r.Workload() == nil || r.Is(kinds.PodTemplates) || r.PodsAreExempt() || !r.Ledger.MaySelect(ctx, r.Namespace) {
		return nil
	}
	sized, err := r.SizeWorkload(ctx)
	if err == nil {
		var outcome budget.Outcome
		if outcome, err = r.Ledger.Forecast(ctx, describeWorkload(r, sized)); err == nil {
			r.AddObjections(outcome.Objections, specField)
			demand := pod.DemandOf(sized.Sets...)
			return reportGaps(r, outcome.Budgets, demand.Overhead, demand.Claims)
		}
	}
	if view.IsUnknown(err) {
		return err
	} else if !scaled && !errors.Is(err, quantity.ErrOutOfRange) {
		r.Warn("budgets will judge its pods when they are created, and cannot now: %v", err)
	}
	return nil
}

func describeWorkload(r *review.Review, sized *review.SizedWorkload) budget.Workload {
	podSets := func(sets []pod.Set) (all []budget.PodSet) {
		for _, set := range sets {
			all = append(all, budget.PodSet{Charge: budget.PodCharge(set.Pod.Typed), Count: set.Count, Field: set.Path.String()})
		}
		return all
	}
	replicas, found, _ := unstructured.NestedInt64(sized.Object, "spec", "replicas")
	if !found {
		replicas = 1
	}
	resource := sized.Kind.GroupResource()
	w := budget.Workload{
		Reference: budget.Reference{Kind: sized.Kind.Kind, Name: r.Name}, Namespace: r.Namespace,
		Pods: podSets(sized.Sets), Before: podSets(sized.OldSets), Replicas: replicas,
		LongRunning: sized.Kind.IsLongRunning(), MustFit: slices.Contains([]schema.GroupResource{deployments, statefulSets}, resource),
		Scaled: r.SubResource != "", Commit: r.Allowed(), Now: r.Now,
		Seconds: pod.DeadlineOf(sized.Object), Deferred: pod.IsSuspended(sized.Object) || sized.Kind.GroupKind == gang.CronJob,
	}
	if gang.AskedBy(sized.Kind, sized.Object) {
		w.Gangs = gang.Count(sized.Kind, sized.Object)
	}
	if resource == deployments && len(sized.Sets) == 1 && len(sized.OldSets) == 1 && sized.OldSets[0].Count > 0 {
		w.Surges = !equality.Semantic.DeepEqual(sized.Sets[0].Template, sized.OldSets[0].Template) && mustSurge(sized.Object, replicas)
	}
	return w
}

// mustSurge reports whether a Deployment may take no pod down before a new one is available.
func mustSurge(object map[string]any, replicas int64) bool {
	d, err := decode[appsv1.Deployment](object)
	if err != nil || d.Spec.Strategy.RollingUpdate == nil || replicas == 0 {
		return false
	}
	surge, _ := intstr.GetScaledValueFromIntOrPercent(d.Spec.Strategy.RollingUpdate.MaxSurge, int(replicas), true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(d.Spec.Strategy.RollingUpdate.MaxUnavailable, int(replicas), false)
	return surge > 0 && unavailable == 0
}

// misannotatedWorkloads warns of a common mistake: a workload's own annotations never reach its pods.
var misannotatedWorkloads = review.Kind{
	Validating: []review.Match{{Workloads: true, Conditions: []string{hasConsumeAnnotation}, Optional: true}},
	Warn: func(ctx context.Context, r *review.Review) {
		kind := r.Workload()
		if kind == nil || consumedName(r.Object) == "" {
			return
		}
		templates, _ := kind.Templates(ctx, r.View, r.Namespace, r.Object)
		for _, t := range templates {
			if consumedName(t.Content) == "" {
				r.Warn("the consume annotation is on the %s, where it does nothing; move it to %s", kind.Kind, slices.Concat(t.Path, annotationsField))
			}
		}
	},
}
