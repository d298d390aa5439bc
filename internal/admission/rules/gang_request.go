package rules

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// judgeGangRequest answers for the request that Usher will derive, so that the author hears at apply
// what the controller would hear later. What the stored workload's request breaks too only warns.
func judgeGangRequest(ctx context.Context, r *review.Review, kind *pod.WorkloadKind) error {
	at := gang.LabelField(kind)
	sets, err := gangSets(ctx, r, kind, r.Object)
	var stored []gang.Set
	if gang.AskedBy(kind, r.OldObject) {
		var storedErr error
		stored, storedErr = gangSets(ctx, r, kind, r.OldObject)
		if err != nil && storedErr != nil || err == nil && equality.Semantic.DeepEqual(sets, stored) && r.Unchanged(at[:len(at)-1]) {
			return nil
		}
	}
	switch {
	case view.IsUnknown(err):
		return err
	case err != nil:
		r.Deny(at, "the gang cannot be sized: %v", err)
		return nil
	case len(sets) > gang.MaxSets:
		r.Deny(at, "the gang has %d pod templates, and a ProvisioningRequest can have %d; merge some, or split the %s", len(sets), gang.MaxSets, kind.Kind)
		return nil
	}
	verdict, err := judgeDerived(ctx, r, kind, r.Object, sets)
	if err != nil {
		return err
	}
	var before review.Verdict
	if verdict.Denied() {
		before, _ = judgeDerived(ctx, r, kind, r.OldObject, stored)
	}
	const subject = "its ProvisioningRequest"
	for i := range verdict.Violations {
		v := &verdict.Violations[i]
		existing := v.Action == review.Deny && slices.Contains(before.Violations, *v)
		v.FieldPath, v.Message = at.String(), strings.TrimSuffix(subject+", at "+v.FieldPath, ", at ")+": "+v.Message
		if existing {
			v.Action, v.Message = review.Warn, review.AlreadyBroken+v.Message
		}
	}
	for i := range verdict.Undecided {
		verdict.Undecided[i] = subject + ": " + verdict.Undecided[i]
	}
	r.Merge(verdict)
	for _, p := range verdict.Matched {
		if !slices.Contains(r.Matched, p) {
			r.Matched = append(r.Matched, p)
		}
	}
	return nil
}

// gangSets leaves out the sets that have no pods.
func gangSets(ctx context.Context, r *review.Review, kind *pod.WorkloadKind, object map[string]any) ([]gang.Set, error) {
	sets, err := gang.Sets(ctx, r.View, kind, r.Namespace, object)
	if err == nil && len(sets) == 0 && kind.Source != nil {
		err = fmt.Errorf("no path of WorkloadKind %s leads to a pod template in this object; correct the object, or those paths", kind.Source.Name)
	}
	return slices.DeleteFunc(sets, func(set gang.Set) bool { return set.Count == 0 }), err
}

func judgeDerived(ctx context.Context, r *review.Review, kind *pod.WorkloadKind, object map[string]any, sets []gang.Set) (review.Verdict, error) {
	if len(sets) == 0 {
		return review.Verdict{}, nil
	}
	// The request will have the labels that are beside the gang's, which in a CronJob are its Jobs'.
	workload, at := &unstructured.Unstructured{Object: object}, gang.LabelField(kind)
	owner := &unstructured.Unstructured{Object: labelsField.With(map[string]any{}, at[:len(at)-1].Get(object))}
	owner.SetGroupVersionKind(workload.GroupVersionKind())
	owner.SetNamespace(r.Namespace)
	owner.SetName(cmp.Or(workload.GetName(), workload.GetGenerateName()))
	owner.Object["spec"] = object["spec"]

	request, templates := gang.NewRequest(kind, owner, gang.RequestName(owner, ""), sets, gang.Record{})
	create := r.Creating(kinds.ProvisioningRequests.WithVersion("v1"), request.Kind, r.Namespace, request.Name)
	var err error
	if create.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(request); err != nil {
		return review.Verdict{}, err
	}
	return r.ValidateDerived(ctx, create, withTemplates{r.View, templates}), nil
}

// withTemplates is a view that also has some PodTemplates.
type withTemplates struct {
	view.View
	templates []*corev1.PodTemplate
}

func (w withTemplates) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	i := slices.IndexFunc(w.templates, func(t *corev1.PodTemplate) bool { return client.ObjectKeyFromObject(t) == key })
	if template, ok := into.(*corev1.PodTemplate); ok && i >= 0 {
		w.templates[i].DeepCopyInto(template)
		return nil
	}
	return w.View.Get(ctx, key, into, opts...)
}
