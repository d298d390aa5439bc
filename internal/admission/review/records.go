package review

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// guardedFinalizers are those that only an administrator may remove. An object stops counting against
// budgets when it is gone, so without its finalizer a tenant could leave behind what it was charged for.
var guardedFinalizers = []guardedFinalizer{
	{kinds.Proxies, v1alpha1.ProxyFinalizer},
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

// removesGuardedFinalizer is CEL that is true if someone other than an administrator removes one. The API
// server asks its own authorizer, so an administrator can also do it while Usher is down.
func removesGuardedFinalizer() string {
	terms := make([]string, len(guardedFinalizers))
	for i, f := range guardedFinalizers {
		terms[i] = fmt.Sprintf(`request.resource.resource == %[2]q && request.?resource.group.orValue('') == %[1]q
 && %[3]q in oldObject.?metadata.finalizers.orValue([]) && !(%[3]q in object.?metadata.finalizers.orValue([]))
 && !authorizer.group(%[1]q).resource(%[2]q).subresource('status').check('update').allowed()`, f.resource.Group, f.resource.Resource, f.name)
	}
	return strings.Join(terms, "\n || ")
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

// startWithRecords is Start for the request as it is with what its author may not remove. An update that
// does more than remove a finalizer is taken for a kubectl replace, whose file never had it.
func (rv *Reviewer) startWithRecords(ctx context.Context, request policy.Request) (*Review, error) {
	r, finalizer := rv.Start(request), removedFinalizer(&request)
	if finalizer == "" || onlyBookkeeping(&request) {
		return r, nil
	}
	if allowed, err := r.RequesterIsAdministrator(ctx); allowed || view.IsUnknown(err) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	request.Object = finalizersField.With(request.Object, append(slices.Clip(finalizersOf(request.Object)), finalizer))
	r = rv.Start(request)
	r.Warn("%s: %s is kept, since only an administrator may remove it", finalizersField, finalizer)
	return r, nil
}

// guardRecords refuses what only an administrator may do. Offline nobody's rights are known, and as with
// all of RBAC that is left to the cluster.
func (r *Review) guardRecords(ctx context.Context) {
	finalizer := removedFinalizer(&r.Request)
	if finalizer == "" {
		return
	}
	switch allowed, err := r.RequesterIsAdministrator(ctx); {
	case allowed || view.IsUnknown(err):
	case err != nil:
		r.leaveUndecided("the rights of %s: %v", r.UserInfo.Username, err)
	default:
		r.Deny(finalizersField, "only an administrator may remove %s; delete the %s, and Usher removes it once nothing is left to clean up",
			finalizer, r.Kind.Kind)
	}
}
