package review

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

var specField = fieldpath.MustParse("spec")

// applyBuiltInRules judges a spec when it is new or has changed.
func (v *review) applyBuiltInRules(ctx context.Context) {
	if v.in.Object == nil {
		return
	}
	var err error
	switch {
	case v.in.Is(kinds.Pods), v.in.Is(kinds.PodTemplates):
		err = v.checkClassMember(ctx)
	case v.unchanged(specField):
	case v.in.Is(kinds.GPUClasses):
		err = v.checkGPUClass(ctx)
	case v.in.Is(kinds.ProvisioningRequests):
		err = v.checkProvisioningRequest(ctx)
	case v.in.Is(kinds.Proxies):
		err = v.checkProxy(ctx)
	case v.in.Is(kinds.ProxyProviders):
		err = v.checkProxyProvider(ctx)
	case v.in.Is(kinds.Works):
		err = v.checkWork(ctx)
	case v.in.Is(kinds.MemberClusters):
		err = v.checkMemberCluster(ctx)
	case v.in.Is(kinds.Budgets):
		var b *v1alpha1.Budget
		if b, err = decode[v1alpha1.Budget](v.in.Object); err == nil {
			enforce(v, b, budget.Validate)
		}
	case v.in.Is(kinds.PolicyExceptions):
		err = v.checkException(ctx)
	case v.in.Is(kinds.Policies):
		err = v.checkPolicy(ctx)
	}
	if err != nil {
		v.verdict.leaveUndecided("built-in rules for %s: %v", v.in.Kind.Kind, err)
	}
}

// unchanged reports whether this is an update that leaves the value at path alone.
func (v *review) unchanged(path fieldpath.Path) bool {
	return v.in.Operation == admissionv1.Update && sameAt(path, v.in.Object, v.in.OldObject)
}

func sameAt(path fieldpath.Path, a, b map[string]any) bool {
	return reflect.DeepEqual(path.Get(a), path.Get(b))
}

// enforce refuses what rules find in the object. What they find in the stored object too, at a
// field that the update leaves alone, is only a warning.
func enforce[T any](v *review, object *T, rules func(*T) field.ErrorList) {
	errs := rules(object)
	var existing field.ErrorList
	if len(errs) > 0 && v.in.Operation == admissionv1.Update {
		if stored, err := decode[T](v.in.OldObject); err == nil {
			existing = rules(stored)
		}
	}
	v.verdict.Refuse(slices.DeleteFunc(errs, func(err *field.Error) bool {
		path, _ := fieldpath.Parse(err.Field)
		if !v.unchanged(path) || !slices.ContainsFunc(existing, func(old *field.Error) bool { return old.Error() == err.Error() }) {
			return false
		}
		v.verdict.warn("%s: %s%s", err.Field, alreadyBroken, err.Detail)
		return true
	}))
}

func (v *review) requireSecret(ctx context.Context, at *field.Path, namespace, name string) error {
	return v.requireAccess(ctx, at, authorizer.AttributesRecord{Verb: "get", Resource: "secrets", Namespace: namespace, Name: name})
}

// requireAccess refuses the request if it would have Usher read what the requester may not.
// Offline nobody's rights are known, and as with all of RBAC that is left to the cluster.
func (v *review) requireAccess(ctx context.Context, at *field.Path, access authorizer.AttributesRecord) error {
	authz, err := v.View.Authorizer()
	if view.IsUnknown(err) {
		return nil
	} else if err != nil {
		return err
	}
	access.User, access.ResourceRequest = v.in.User(), true
	decision, _, err := authz.Authorize(ctx, access)
	if err != nil || decision == authorizer.DecisionAllow {
		return err
	}
	what := access.Resource
	if access.Name != "" {
		what += "/" + access.Name
	}
	if access.Namespace != "" {
		what += " in namespace " + access.Namespace
	}
	v.verdict.Refuse(field.ErrorList{field.Forbidden(at, fmt.Sprintf(
		"%s may not %s %s, and Usher reads only what its requester may; ask for that right", v.in.UserInfo.Username, access.Verb, what))})
	return nil
}
