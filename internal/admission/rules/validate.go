package rules

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

var (
	specField        = fieldpath.MustParse("spec")
	labelsField      = fieldpath.MustParse("metadata.labels")
	annotationsField = fieldpath.MustParse("metadata.annotations")
)

// onNewSpec makes a Kind's Validate from a function that judges a spec when it is new or has changed.
func onNewSpec[T any](validate func(context.Context, *review.Review, *T) error) func(context.Context, *review.Review) error {
	return func(ctx context.Context, r *review.Review) error {
		if r.Unchanged(specField) {
			return nil
		}
		object, err := decode[T](r.Object)
		if err != nil {
			return err
		}
		return validate(ctx, r, object)
	}
}

// switchedOff warns the author of an object that nothing will act on it.
func switchedOff(resource schema.GroupResource, warning string) review.Kind {
	return review.Kind{Resource: resource, Validate: onNewSpec(func(_ context.Context, r *review.Review, _ *struct{}) error {
		r.Warn("%s", warning)
		return nil
	})}
}

// decode gives the typed form of an object, for reading only: it lacks unknown fields.
func decode[T any](object map[string]any) (*T, error) {
	typed := new(T)
	return typed, decodeInto(typed, object)
}

func decodeInto(typed any, object map[string]any) error {
	if err := quantity.FromUnstructured(object, typed); err != nil {
		return fmt.Errorf("the object does not fit its kind: %w", err)
	}
	return nil
}

// enforce refuses what rules find in the object. What they find in the stored object too, at a
// field that the update leaves alone, is only a warning.
func enforce[T any](r *review.Review, object *T, rules func(*T) field.ErrorList) {
	errs := rules(object)
	var existing field.ErrorList
	if len(errs) > 0 && r.Operation == admissionv1.Update {
		if stored, err := decode[T](r.OldObject); err == nil {
			existing = rules(stored)
		}
	}
	r.Refuse(slices.DeleteFunc(errs, func(err *field.Error) bool {
		path, _ := fieldpath.Parse(err.Field)
		if !r.Unchanged(path) || !slices.ContainsFunc(existing, func(old *field.Error) bool { return reflect.DeepEqual(old, err) }) {
			return false
		}
		r.Warn("%s: %s%s", err.Field, review.AlreadyBroken, err.Detail)
		return true
	}))
}

// requireSecret is requireAccess for a Secret.
func requireSecret(ctx context.Context, r *review.Review, at *field.Path, namespace, name string) error {
	return requireAccess(ctx, r, at, authorizer.AttributesRecord{Verb: "get", Resource: "secrets", Namespace: namespace, Name: name})
}

// requireAccess refuses the request if it would have Usher read what the requester may not.
// Offline nobody's rights are known, and as with all of RBAC that is left to the cluster.
func requireAccess(ctx context.Context, r *review.Review, at *field.Path, access authorizer.AttributesRecord) error {
	authz, err := r.View.Authorizer()
	if view.IsUnknown(err) {
		return nil
	} else if err != nil {
		return err
	}
	access.User, access.ResourceRequest = r.User(), true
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
	r.Refuse(field.ErrorList{field.Forbidden(at, fmt.Sprintf(
		"%s may not %s %s, and Usher reads only what its requester may; ask for that right", r.UserInfo.Username, access.Verb, what))})
	return nil
}
