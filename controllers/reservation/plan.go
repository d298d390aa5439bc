package reservation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/capacity/reserve/resourcequota"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// terminalError is a fault in a request that no retry will fix.
type terminalError struct {
	reason  string
	message string
}

func (r *terminalError) Error() string { return r.message }

// shape is what the pods of one pod set are like.
type shape struct {
	// pod is an unnamed placeholder.
	pod *corev1.Pod
	// labels are the template's.
	labels map[string]string
	quota  resourcequota.Pod
}

// plan is what a request's placeholders are made from.
type plan struct {
	// shapes and replicas have an entry for each pod set. That in replicas is nil unless its pods have claims of their own.
	shapes        []shape
	replicas      []*placeholder.Replicas
	volumes       *placeholder.Volumes
	templateHash  string
	unboundClaims []string
	// missingClaims are those of them that do not exist.
	missingClaims []string
}

// rememberedShapes is the number of requests whose shapes are kept in memory.
const rememberedShapes = 4096

// shapesOf returns those of the request's latest plan. They are shared, not copies.
func (r *reconciler) shapesOf(ctx context.Context, pr *provreqv1.ProvisioningRequest) ([]shape, error) {
	if known, ok := r.shapes.Get(pr.UID); ok {
		return known.([]shape), nil
	}
	plan, err := r.plan(ctx, pr)
	if err != nil {
		return nil, err
	}
	return plan.shapes, nil
}

// plan reads from the API server. It is needed only to accept a request and to create
// placeholders, which is too seldom to cache every template and volume for.
func (r *reconciler) plan(ctx context.Context, pr *provreqv1.ProvisioningRequest) (*plan, error) {
	sets, missing, err := r.newPodFactory(ctx, pr.Namespace).SetsOf(ctx, pr)
	if err != nil {
		return nil, err
	}
	plan := &plan{templateHash: pod.HashSpecs(sets), volumes: placeholder.NewVolumes(ctx, r.live, pr.Namespace)}
	if err := r.validate(pr, sets, missing, plan.templateHash); err != nil {
		return nil, err
	}
	request := placeholder.Request{Owner: ownerFor(pr), Namespace: &corev1.Namespace{}, Sets: sets, HandedOver: handOverRecordOf(pr).handedOverSets(pr)}
	if err := r.live.Get(ctx, client.ObjectKey{Name: pr.Namespace}, request.Namespace); err != nil {
		return nil, fmt.Errorf("reading namespace %s: %w", pr.Namespace, err)
	}
	owner, err := placeholder.StatefulSetOf(ctx, r.live, pr)
	if err != nil {
		return nil, err
	}
	for i, set := range sets {
		sets[i].Template = set.Pod.Template()
	}
	for i, set := range sets {
		reach, err := plan.addVolumes(ctx, set.Template.Spec.Volumes, owner)
		if err != nil {
			return nil, err
		}
		pod, err := request.Pod(i, r.pods)
		if err == nil {
			err = reach.Restrict(pod)
		}
		if err != nil {
			return nil, &terminalError{reasonInvalid, fmt.Sprintf("in PodTemplate %q, %v", set.TemplateName, err)}
		}
		plan.shapes = append(plan.shapes, shape{pod: pod, labels: set.Template.Labels, quota: resourcequota.PodOf(&set.Template.Spec)})
	}
	r.shapes.Add(pr.UID, plan.shapes)
	return plan, nil
}

// addVolumes notes the volumes of the next pod set, and returns the reach of those that all its pods have.
func (p *plan) addVolumes(ctx context.Context, volumes []corev1.Volume, owner *appsv1.StatefulSet) (placeholder.Reach, error) {
	common, replicas := placeholder.SplitVolumes(volumes, owner)
	reach, err := p.volumes.Of(ctx, common, nil)
	var first placeholder.Reach
	if err == nil && replicas != nil {
		first, err = replicas.Reach(ctx, p.volumes, 0)
	}
	p.replicas = append(p.replicas, replicas)
	p.missingClaims = append(p.missingClaims, reach.Missing...)
	p.unboundClaims = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.unboundClaims, reach.Unsure, first.Unsure))))
	return reach, err
}

// placeholder returns that of a slot.
func (p *plan) placeholder(ctx context.Context, slot slot) (*corev1.Pod, error) {
	pod := p.shapes[slot.podSet].pod.DeepCopy()
	pod.Name = slot.name
	if replicas := p.replicas[slot.podSet]; replicas != nil {
		return pod, replicas.Dedicate(ctx, p.volumes, pod, slot.ordinal)
	}
	return pod, nil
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
