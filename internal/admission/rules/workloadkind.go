package rules

import (
	"context"
	"fmt"
	"slices"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

var workloadKinds = review.Kind{
	Resource: kinds.WorkloadKinds,
	Type:     v1alpha1.GroupVersion.WithKind("WorkloadKind"),
	Validate: onNewSpec(validateWorkloadKind),
}

// validateWorkloadKind only warns of what does not fit the kind's CRD, which may be installed or upgraded later.
func validateWorkloadKind(ctx context.Context, r *review.Review, source *v1alpha1.WorkloadKind) error {
	kind := pod.NewWorkloadKind(source)
	if errs := kind.Errors(); len(errs) > 0 {
		r.Refuse(errs)
		return nil
	}
	versions, err := policy.ShapesOf(ctx, r.View, kind.GroupResource())
	switch {
	case err != nil:
		r.Warn("field names were not checked: %v", err)
	case len(versions) == 0:
		r.Warn("no resource %q is known in the group %s; check the plural name, or add its CRD", kind.Resource, kind.Group)
	default:
		for _, read := range kind.Reads() {
			if !slices.ContainsFunc(versions, func(root kinds.Shape) bool { return findPath(root, read.Path) == nil }) {
				r.Warn("%s: %v", read.By, findPath(versions[0], read.Path))
			}
		}
	}
	return nil
}

// findPath says where a path leaves a schema. Its [*] is for maps as well as lists.
func findPath(shape kinds.Shape, path fieldpath.Path) error {
	for i, step := range path {
		key, isKey := step.Key()
		switch form := shape.Form(); {
		case form == kinds.Any:
			return nil
		case form == kinds.List && isKey:
			return fmt.Errorf("%s is a list; write %s", path[:i], path[:i].Each().Child(key))
		case form == kinds.Scalar:
			return fmt.Errorf("%s has no fields or elements", path[:i])
		case form != kinds.Struct:
			shape = shape.Element()
		case !isKey:
			// The fields that a [*] reaches here need not be alike.
			return nil
		default:
			child, found := shape.Field(key)
			if !found {
				return fmt.Errorf("the kind has no field %s%s", path[:i+1], suggest.Hint(key, shape.Fields()))
			}
			shape = child
		}
	}
	return nil
}
