package review

import (
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// PodSubresources change a pod's containers, so a policy on Pods judges them too.
var PodSubresources = []string{"ephemeralcontainers", "resize"}

var nodeNameField = fieldpath.MustParse("spec.nodeName")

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
