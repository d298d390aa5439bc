package rules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/kueue"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

var (
	// labelledGangs also matches the update that takes the label away.
	labelledGangs = review.Match{Workloads: true, Objects: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1alpha1.LabelGang, Operator: metav1.LabelSelectorOpExists}},
	}}
	// trainJobSets are the JobSets that Kubeflow Trainer makes. They have a TrainJob's templates, but not its labels.
	trainJobSets = review.Match{
		Resources:  []schema.GroupResource{{Group: gang.JobSet.Group, Resource: "jobsets"}},
		Conditions: []string{fmt.Sprintf("object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == %q)", gang.TrainJob.Kind)},
	}
)

// gangs gates the pod templates of a workload that asks to start whole, and judges the request that
// Usher will derive from it. While Usher is down such a workload is refused, since it would start in part.
var gangs = review.Kind{
	Mutating: []review.Match{labelledGangs, trainJobSets},
	// Only the second finds a CronJob's gangs, and a label in the wrong place.
	Validating: []review.Match{labelledGangs, {Workloads: true, Optional: true, Conditions: []string{"!" + isControlled}}},
	Reads:      []schema.GroupResource{kinds.GPUClasses},
	Mutate:     gateTemplates,
	Validate:   checkGang,
}

var gangsOff = review.Kind{
	Validating: []review.Match{labelledGangs},
	Validate: func(_ context.Context, r *review.Review) error {
		if kind := r.Workload(); kind != nil && gang.AskedBy(kind, r.Object) && !gang.AskedBy(kind, r.OldObject) {
			r.Deny(gang.LabelField(kind), "this installation has reservations switched off, so the pods would start one by one; remove the label, or ask for reservations.enabled")
		}
		return nil
	},
}

// gangKind is Review.Workload, also for a workload that a controller owns, such as a CronJob's Job.
func gangKind(r *review.Review) *pod.WorkloadKind {
	if r.Exempt || r.Object == nil {
		return nil
	}
	return r.Workloads.For(r.GetResource().GroupResource(), r.Kind.Kind)
}

// ownTemplates leaves out the templates that the object does not have itself.
func ownTemplates(ctx context.Context, r *review.Review, kind *pod.WorkloadKind, object map[string]any) []pod.Template {
	if kind.GroupKind == gang.TrainJob {
		return nil
	}
	// Validation says so if they cannot be found.
	templates, _ := kind.Templates(ctx, r.View, r.Namespace, object)
	return slices.DeleteFunc(templates, func(t pod.Template) bool { return t.Path.Get(object) == nil })
}

// gateTemplates makes the gates follow the label. The templates of a kind that finishes cannot change,
// so an update of one keeps the gates that are stored.
func gateTemplates(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
	kind := gangKind(r)
	if kind == nil || !gang.CanBe(kind) || r.PodsAreExempt() {
		return object, nil
	}
	asked, err := asksForGates(ctx, r, kind, object)
	if err != nil {
		return nil, err
	}
	metadata, labelField := &unstructured.Unstructured{Object: object}, gang.LabelField(kind)
	// An owned workload may have the gates of a gang above it.
	givenUp := metav1.GetControllerOfNoCopy(metadata) == nil && (labelField.Get(object) != nil || labelField.Get(r.OldObject) != nil)
	for _, t := range ownTemplates(ctx, r, kind, object) {
		switch frozen := r.OldObject != nil && kind.CanFinish(); {
		case frozen && gang.HasGates(r.OldObject, t.Path), !frozen && asked:
			object = gang.WithGates(object, t.Path)
		case !frozen && givenUp:
			object = gang.WithoutGates(object, t.Path)
		}
	}
	return object, nil
}

func asksForGates(ctx context.Context, r *review.Review, kind *pod.WorkloadKind, object map[string]any) (bool, error) {
	metadata := &unstructured.Unstructured{Object: object}
	owner := gang.ControllerOf(metadata)
	if gang.Is(metadata) || r.OldObject != nil || kind.GroupKind != gang.JobSet || owner.GroupKind() != gang.TrainJob {
		return gang.Is(metadata), nil
	}
	owner.Namespace = r.Namespace
	trainJob := &metav1.PartialObjectMetadata{}
	err := ownersIn(r).Get(ctx, owner, trainJob)
	if errors.Is(err, gang.ErrGone) || view.IsUnknown(err) {
		return false, nil
	}
	return err == nil && gang.Is(trainJob), err
}

func ownersIn(r *review.Review) gang.Owners {
	return gang.Owners{Reader: r.View, Mapper: r.View.RESTMapper(), Workloads: r.Workloads}
}

func checkGang(ctx context.Context, r *review.Review) error {
	kind := gangKind(r)
	if kind == nil || r.Is(kinds.PodTemplates) {
		return nil
	}
	asked := gang.AskedBy(kind, r.Object)
	if asked && kind.GroupKind != gang.CronJob && !r.PodsAreExempt() {
		checkGates(ctx, r, kind)
	}
	// The owner of any other was judged itself, and its controller could do nothing about a refusal.
	if r.Workload() == nil {
		return nil
	}
	checkGangLabel(ctx, r, kind)
	if !asked || r.Denied() {
		return nil
	}
	return judgeGangRequest(ctx, r, kind)
}

// checkGates refuses a gang whose pods would not wait.
func checkGates(ctx context.Context, r *review.Review, kind *pod.WorkloadKind) {
	templates := ownTemplates(ctx, r, kind, r.Object)
	switch isNew := !gang.AskedBy(kind, r.OldObject); {
	case r.OldObject == nil:
	case !kind.CanFinish() && isNew && !pod.IsSuspended(r.OldObject) && kinds.ReplicasField.Get(r.OldObject) != int64(0):
		r.Deny(gang.LabelField(kind), "cannot be added to a %s that runs, whose pods have started one by one; first suspend it or scale it to zero", kind.Kind)
		return
	case kind.CanFinish():
		if isNew && (len(templates) == 0 || !gang.HasGates(r.Object, templates[0].Path)) {
			r.Deny(gang.LabelField(kind), "cannot be added to a %s that exists, whose pods can no longer be held back; delete it, and create it with the label", kind.Kind)
		}
		return
	}
	for _, t := range templates {
		if !gang.HasGates(r.Object, t.Path) {
			r.Deny(slices.Concat(t.Path, gatesField), "has lost the gates that hold a gang's pods back; the kind's CRD must have this field, and no other webhook may remove it")
		}
		if name := consumedName(t.Content); name != "" {
			r.Deny(slices.Concat(t.Path, annotationsField), "names ProvisioningRequest %.63q, but Usher makes a gang's request itself; remove the annotation, or the label %s", name, v1alpha1.LabelGang)
		}
	}
}

// checkGangLabel refuses a new label that would do nothing.
func checkGangLabel(ctx context.Context, r *review.Review, kind *pod.WorkloadKind) {
	at, own := gang.LabelField(kind), labelsField.Child(v1alpha1.LabelGang)
	value, isNew := at.Get(r.Object), !r.Unchanged(at)
	switch {
	case value == nil:
		misplaced := []pod.Template{{}}
		for _, t := range append(misplaced, ownTemplates(ctx, r, kind, r.Object)...) {
			if field := slices.Concat(t.Path, own); field.Get(r.Object) == "true" && !r.Unchanged(field) {
				r.Deny(field, "does nothing here; move it to %s", at[:len(at)-1])
			}
		}
	case !isNew || value == "false":
	case value != "true":
		r.Deny(at, `is %.63q; write "true" to start all of the pods or none, or "false"`, value)
	case !gang.CanBe(kind) && kind.GroupKind != gang.CronJob:
		r.Deny(at, "a %s cannot be a gang; remove the label, or use one of these kinds: %s", kind.Kind, strings.Join(gang.BuiltInKinds, ", "))
	case r.PodsAreExempt():
		r.Deny(at, "Usher leaves alone the pods of namespace %s; remove the label, or use another namespace", r.Namespace)
	case !gang.AskedBy(kind, r.Object):
		r.Warn("the label %s does nothing beside %s: the %s is left to Kueue", v1alpha1.LabelGang, kueue.LabelQueue, kind.Kind)
	}
}

// gangPods keeps a gang's pods from being created under a ResourceQuota until the gang has places. If
// Usher is down they are created, and wait behind their gates.
var gangPods = review.Kind{
	Resource: kinds.Pods,
	Validating: []review.Match{{Operations: creates, Optional: true, Conditions: []string{
		fmt.Sprintf("object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == %q)", v1alpha1.GateGang),
	}}},
	Validate: awaitPlaces,
}

// awaitPlaces admits a pod of which anything cannot be read, for the same reason.
func awaitPlaces(ctx context.Context, r *review.Review) error {
	if !gang.HasGates(r.Object, nil) {
		return nil
	}
	quota, _ := gang.QuotaIn(ctx, r.View, r.Namespace)
	if quota == "" {
		return nil
	}
	member, err := decode[corev1.Pod](r.Object)
	if err != nil {
		return err
	}
	member.Namespace = r.Namespace
	workload, _ := ownersIn(r).GangOf(ctx, gang.ControllerOf(member))
	var requests provreqv1.ProvisioningRequestList
	if workload.UID == "" ||
		r.View.List(ctx, &requests, client.InNamespace(r.Namespace), client.MatchingLabels{v1alpha1.LabelGangUID: string(workload.UID)}, gang.FromWatchCache()) != nil {
		return nil
	}
	if !slices.ContainsFunc(requests.Items, func(request provreqv1.ProvisioningRequest) bool {
		return gang.HasPlaces(&request) && gang.RecordOf(&request).Group == gang.GroupOf(workload.GroupKind(), member.Labels)
	}) {
		r.Deny(gatesField, "%s is a gang that has no places yet, and its pods would hold some of ResourceQuota %s while they wait; they are created when its turn comes", workload, quota)
	}
	return nil
}
