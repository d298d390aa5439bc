package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const (
	gpu corev1.ResourceName = "nvidia.com/gpu"
	// roomy is a limit that no measurement reaches.
	roomy = 1_000_000
	// budgetRefusal is part of what a Budget says when it refuses.
	budgetRefusal = "would take"
)

// The kinds of limit.
const (
	noLimit = "none"
	quota   = "ResourceQuota"
	budget  = "Budget"
)

// limit caps one resource in a team's namespace, and has the team's name.
type limit struct {
	client.Client
	kind, team string
	resource   corev1.ResourceName
}

func amount(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func newBudget(team string, limits corev1.ResourceList) *v1alpha1.Budget {
	return &v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: team}, Spec: v1alpha1.BudgetSpec{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": team}}, Limits: limits,
	}}
}

// addTeam makes a namespace with a team label, in which the default service account can have pods.
func addTeam(ctx context.Context, c client.Client, team string) error {
	if err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team, Labels: map[string]string{"team": team}}}); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(c.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: "default"}}))
}

func (l limit) object(n int) client.Object {
	limits := corev1.ResourceList{l.resource: amount(n)}
	if l.kind == budget {
		return newBudget(l.team, limits)
	}
	return &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: l.team, Name: l.team}, Spec: corev1.ResourceQuotaSpec{Hard: limits}}
}

func (l limit) refusal() string {
	if l.kind == budget {
		return budgetRefusal
	}
	return "exceeded quota"
}

func (l limit) raise(ctx context.Context, n int) error {
	field := "hard"
	if l.kind == budget {
		field = "limits"
	}
	return l.Patch(ctx, l.object(n), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {%q: {%q: %d}}}`, field, l.resource, n)))
}

// settlesAt waits until the limit is in force, has no work left, and counts so much as used.
func (l limit) settlesAt(ctx context.Context, want int) error {
	return eventuallyEvery(ctx, quickPoll, func() error {
		stored := l.object(0)
		if err := l.Get(ctx, client.ObjectKeyFromObject(stored), stored); err != nil {
			return err
		}
		var used corev1.ResourceList
		var settled bool
		switch stored := stored.(type) {
		case *v1alpha1.Budget:
			used, settled = stored.Status.Used, isReady(stored) && len(stored.Status.PendingCharges) == 0
		case *corev1.ResourceQuota:
			_, counted := stored.Status.Used[l.resource]
			used, settled = stored.Status.Used, counted && stored.Status.Hard[l.resource].Equal(stored.Spec.Hard[l.resource])
		}
		if got := used[l.resource]; !settled || got.CmpInt64(int64(want)) != 0 {
			return fmt.Errorf("%s %s counts %s of %s, want %d; settled is %t", l.kind, l.team, &got, l.resource, want, settled)
		}
		return nil
	})
}

func isReady(b *v1alpha1.Budget) bool {
	ready := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == b.Generation
}

// teamPod is newPod in a team's namespace.
func teamPod(team string, number, gpus int) *corev1.Pod {
	pod := newPod(number, 1)
	pod.Namespace, pod.Spec.ServiceAccountName = team, "default"
	if gpus > 0 {
		resources := &pod.Spec.Containers[0].Resources
		resources.Requests[gpu], resources.Limits[gpu] = amount(gpus), amount(gpus)
	}
	return pod
}
