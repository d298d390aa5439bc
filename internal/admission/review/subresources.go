package review

import (
	"context"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// DebugSubresource is the one by which kubectl debug adds a container.
const DebugSubresource = "ephemeralcontainers"

// PodSubresources change a pod's containers, so a policy on Pods judges them too.
var PodSubresources = []string{DebugSubresource, "resize"}

var (
	nodeNameField        = fieldpath.MustParse("spec.nodeName")
	debugContainersField = fieldpath.MustParse("spec.ephemeralContainers")
)

// impliedPodWrites are the requests that a write to one of the PodSubresources stands for. The
// create is for the policies that match no update, which a debug container must not get round.
func (r *Review) impliedPodWrites() []*policy.Input {
	if r.GetResource().GroupResource() != kinds.Pods || !slices.Contains(PodSubresources, r.SubResource) {
		return nil
	}
	update := r.Request
	update.SubResource, update.RequestSubResource = "", ""
	create := update
	create.Operation, create.OldObject, create.Incidental = admissionv1.Create, nil, true
	// The scheduler set this after the pod was created.
	create.Object, create.Predecessor = nodeNameField.With(update.Object, nil), nodeNameField.With(update.OldObject, nil)
	return []*policy.Input{r.Implies(update), r.Implies(create)}
}

// settleRequest runs the mutating policies of the request, and of the pod writes that it stands for.
func (r *Review) settleRequest(ctx context.Context, object map[string]any) (mutated map[string]any, changed bool) {
	submitted := r.With(object)
	settled, implied := r.settle(ctx, submitted), r.impliedPodWrites()
	if implied == nil {
		return settled.Object, settled != submitted
	}
	update, create := implied[0], implied[1]
	mutated = r.settle(ctx, update.With(settled.Object)).Object
	if r.SubResource == DebugSubresource {
		// A debug container is as new as those of a new pod. Nothing else about a create applies, not even its failures.
		verdict := r.Verdict
		created := r.settle(ctx, create.With(nodeNameField.With(mutated, nil))).Object
		r.Verdict, mutated = verdict, debugContainersField.With(mutated, debugContainersField.Get(created))
	}
	return mutated, !reflect.DeepEqual(mutated, object)
}
