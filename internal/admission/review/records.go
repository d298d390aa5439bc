package review

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// guardedFinalizers are those of Usher's own kinds that only an administrator may remove. An object stops counting against
// budgets when it is gone, so without its finalizer a tenant could leave behind what it was charged for.
// A Work's is guarded only while a Deny budget charges it.
var guardedFinalizers = []guardedFinalizer{
	{kinds.Proxies, v1alpha1.ProxyFinalizer},
	{kinds.ProxyPools, v1alpha1.ProxyPoolFinalizer},
	{kinds.Works, v1alpha1.WorkFinalizer},
}

type guardedFinalizer struct {
	resource schema.GroupResource
	name     string
}

var finalizersField = fieldpath.MustParse("metadata.finalizers")

// RequesterIsAdministrator reports whether the requester may update the resource's status in every
// namespace, as Usher's controllers may. Whoever can do that can rewrite Usher's records anyway.
func (r *Review) RequesterIsAdministrator(ctx context.Context) (bool, error) {
	authz, err := r.View.Authorizer()
	if err != nil {
		return false, err
	}
	decision, _, err := authz.Authorize(ctx, authorizer.AttributesRecord{
		User: r.User(), ResourceRequest: true, Verb: "update", APIGroup: r.Resource.Group, Resource: r.Resource.Resource, Subresource: "status",
	})
	if decision == authorizer.DecisionAllow {
		return true, nil
	}
	return false, err
}

// GuardCharged lets only an administrator do what would end a charge, in a Deny budget, on something that goes on running.
func (r *Review) GuardCharged(ctx context.Context, charge budget.Charge, at fieldpath.Path, what string) error {
	if r.Ledger == nil {
		return nil
	} else if _, err := r.View.Authorizer(); view.IsUnknown(err) {
		return nil
	}
	budgets, err := r.Ledger.Selecting(ctx, r.Namespace, func(b *v1alpha1.Budget) bool { return budget.Denies(b) && charge.MayCountIn(b) })
	if err == nil && len(budgets) == 0 {
		return nil
	}
	if allowed, unasked := r.RequesterIsAdministrator(ctx); allowed || unasked != nil {
		return unasked
	} else if err != nil {
		return err
	}
	r.AddObjections([]budget.Objection{{Budget: budgets[0], Message: "under a Deny budget only an administrator may " + what}}, at)
	return nil
}

// removesGuardedFinalizer is CEL that is true if someone other than an administrator removes one. The API
// server asks its own authorizer, so an administrator can also do it while Usher is down.
func removesGuardedFinalizer() string {
	pairs := make([]string, len(guardedFinalizers))
	for i, f := range guardedFinalizers {
		pairs[i] = f.resource.Resource + " " + f.name
	}
	// Every webhook repeats this, so it is kept short.
	return fmt.Sprintf(`request.?resource.group.orValue('') == %[1]q
 && oldObject.?metadata.finalizers.orValue([]).exists(f, request.resource.resource + ' ' + f in %[2]s && !(f in object.?metadata.finalizers.orValue([])))
 && !authorizer.group(%[1]q).resource(request.resource.resource).subresource('status').check('update').allowed()`, v1alpha1.GroupName, CELList(pairs))
}

// removedFinalizer names the guarded finalizer that a request removes, if there is one.
func removedFinalizer(r *policy.Request) string {
	for _, f := range guardedFinalizers {
		if r.Operation == admissionv1.Update && r.Is(f.resource) && slices.Contains(finalizersOf(r.OldObject), any(f.name)) &&
			!slices.Contains(finalizersOf(r.Object), any(f.name)) {
			return f.name
		}
	}
	return ""
}

func finalizersOf(object map[string]any) []any {
	finalizers, _ := finalizersField.Get(object).([]any)
	return finalizers
}

// startWithRecords is Start for the request as it is once Usher's records are put right. An update that
// leaves some out is taken for a kubectl replace, whose file never had them, unless all it does is remove
// a finalizer. A new object's origin is dropped unless an administrator vouches for it, as in a restore.
func (rv *Reviewer) startWithRecords(ctx context.Context, request policy.Request) (*Review, error) {
	finalizer := removedFinalizer(&request)
	lacksFinalizer, claimsOrigin := finalizer != "" && !onlyBookkeeping(&request), changesOrigin(&request) && request.Operation == admissionv1.Create
	if changesOrigin(&request) && OriginField.Get(request.Object) == nil {
		request.Object = OriginField.With(request.Object, OriginField.Get(request.OldObject))
	}
	r := rv.Start(request)
	if !lacksFinalizer && !claimsOrigin {
		return r, nil
	}
	switch allowed, err := r.RequesterIsAdministrator(ctx); {
	case allowed || lacksFinalizer && view.IsUnknown(err):
	case err != nil && !view.IsUnknown(err):
		return r, err
	case claimsOrigin:
		request.Object = OriginField.With(request.Object, nil)
		r = rv.Start(request)
		r.Warn("%s: is left out, since only an administrator may restore it", OriginField)
	default:
		request.Object = finalizersField.With(request.Object, append(slices.Clip(finalizersOf(request.Object)), finalizer))
		r = rv.Start(request)
		r.Warn("%s: %s is kept, since only an administrator may remove it", finalizersField, finalizer)
	}
	return r, nil
}

// guardRecords refuses what only an administrator may do. Offline nobody's rights are known, and as with
// all of RBAC that is left to the cluster.
func (r *Review) guardRecords(ctx context.Context) {
	finalizer, origin := removedFinalizer(&r.Request), changesOrigin(&r.Request)
	if finalizer == v1alpha1.WorkFinalizer {
		r.guardWorkFinalizer(ctx)
		finalizer = ""
	}
	if finalizer == "" && !origin {
		return
	}
	if allowed, err := r.RequesterIsAdministrator(ctx); allowed || view.IsUnknown(err) {
		return
	} else if err != nil {
		r.leaveUndecided("the rights of %s: %v", r.UserInfo.Username, err)
		return
	}
	if finalizer != "" {
		r.Deny(finalizersField, "only an administrator may remove %s; delete the %s, and Usher removes it once nothing is left to clean up",
			finalizer, r.Kind.Kind)
	}
	if origin {
		r.Deny(OriginField, "is Usher's record for backups, which only an administrator may change; leave it out")
	}
}

func (r *Review) guardWorkFinalizer(ctx context.Context) {
	w := &v1alpha1.Work{}
	err := quantity.FromUnstructured(r.OldObject, w)
	if err == nil {
		err = r.GuardCharged(ctx, budget.WorkCharge(ctx, w), finalizersField,
			"remove "+v1alpha1.WorkFinalizer+"; delete the Work, and Usher removes it once the member has let go")
	}
	if err != nil {
		r.leaveUndecided("the finalizer %s: %v", v1alpha1.WorkFinalizer, err)
	}
}
