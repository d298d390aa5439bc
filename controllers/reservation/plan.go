package reservation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// terminalError is a fault in a request that no retry will fix.
type terminalError struct {
	reason  string
	message string
}

func (r *terminalError) Error() string { return r.message }

// plan is what a request's placeholders are made from.
type plan struct {
	// pods has an unnamed placeholder for each pod set.
	pods []*corev1.Pod
	// labels has those of each pod set's template.
	labels        []map[string]string
	templateHash  string
	unboundClaims []string
}

// plan reads from the API server. It is needed only to accept a request, to create
// placeholders and to choose between pod sets, which is too seldom to cache every
// template and volume for.
func (r *reconciler) plan(ctx context.Context, pr *provreqv1.ProvisioningRequest) (*plan, error) {
	sets, missing, err := r.newPodFactory(ctx, pr.Namespace).SetsOf(ctx, pr)
	if err != nil {
		return nil, err
	}
	plan := &plan{templateHash: pod.HashSpecs(sets)}
	if err := r.validate(pr, sets, missing, plan.templateHash); err != nil {
		return nil, err
	}
	request := placeholder.Request{Owner: ownerFor(pr), Namespace: &corev1.Namespace{}, Sets: sets, HandedOver: handOverRecordOf(pr).handedOverSets(pr)}
	if err := r.live.Get(ctx, client.ObjectKey{Name: pr.Namespace}, request.Namespace); err != nil {
		return nil, fmt.Errorf("reading namespace %s: %w", pr.Namespace, err)
	}
	var claims []string
	for i, set := range sets {
		sets[i].Template = set.Pod.Template()
		claims = append(claims, placeholder.Claims(&set.Pod.Typed.Spec)...)
	}
	slices.Sort(claims)
	request.VolumeAffinity, plan.unboundClaims, err = r.volumes(ctx, pr.Namespace, slices.Compact(claims))
	if err != nil {
		return nil, err
	}
	for i, set := range sets {
		pod, err := request.Pod(i, r.pods)
		if err != nil {
			return nil, &terminalError{reasonInvalid, fmt.Sprintf("in PodTemplate %q, %v", set.TemplateName, err)}
		}
		plan.pods, plan.labels = append(plan.pods, pod), append(plan.labels, set.Template.Labels)
	}
	return plan, nil
}

// validate checks a new request against the rules of the class, and an accepted one
// against the templates that it was accepted with.
func (r *reconciler) validate(pr *provreqv1.ProvisioningRequest, sets []pod.Set, missing []int, hash string) error {
	var problems []string
	for _, i := range missing {
		problems = append(problems, fmt.Sprintf("spec.podSets[%d].podTemplateRef.name: PodTemplate %q does not exist; "+
			"create it, then create the request again", i, sets[i].TemplateName))
	}
	if len(problems) > 0 {
		return &terminalError{reasonTemplateMissing, strings.Join(problems, "; ")}
	}
	if accepted := pr.Status.ProvisioningClassDetails[detailTemplateHash]; accepted != "" {
		if string(accepted) != hash {
			return &terminalError{reasonTemplateChanged, "a PodTemplate changed after the request was accepted; create the request again"}
		}
		return nil
	}
	if record := budget.RecordOf(pr); record != nil {
		for _, set := range sets {
			if record.Templates[set.TemplateName] != budget.TemplateDigest(set.Template) {
				return &terminalError{reasonTemplateChanged, fmt.Sprintf(
					"PodTemplate %q is not the one that the request was admitted with; create the request again", set.TemplateName)}
			}
		}
	}
	errs, _ := reserve.ValidateRequest(pr, sets, r.caps)
	problems = append(problems, fieldpath.Describe(errs)...)
	if len(problems) > 0 {
		return &terminalError{reasonInvalid, strings.Join(problems, "; ")}
	}
	return nil
}

// volumes returns the nodes that can reach each bound claim, and the other claims.
func (r *reconciler) volumes(ctx context.Context, namespace string, claims []string) (map[string]*corev1.NodeSelector, []string, error) {
	affinity := map[string]*corev1.NodeSelector{}
	var unbound []string
	for _, name := range claims {
		var claim corev1.PersistentVolumeClaim
		if err := r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &claim); client.IgnoreNotFound(err) != nil {
			return nil, nil, fmt.Errorf("reading PersistentVolumeClaim %s: %w", name, err)
		}
		if claim.Status.Phase != corev1.ClaimBound || claim.Spec.VolumeName == "" {
			unbound = append(unbound, name)
			continue
		}
		var volume corev1.PersistentVolume
		if err := r.live.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &volume); client.IgnoreNotFound(err) != nil {
			return nil, nil, fmt.Errorf("reading the volume of PersistentVolumeClaim %s: %w", name, err)
		}
		if volume.Spec.NodeAffinity != nil {
			affinity[name] = volume.Spec.NodeAffinity.Required
		}
	}
	return affinity, unbound, nil
}
