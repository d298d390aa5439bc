package reservation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/parallel"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// serveUnreserved does what is due to the consumers that a request has no placeholder for, now or ever. cached is nil
// if the cache shows no request of the reserve class. failure is what the pass has met so far.
func (r *reconciler) serveUnreserved(ctx context.Context, key types.NamespacedName, cached *provreqv1.ProvisioningRequest, failure error) (reconcile.Result, error) {
	gated := slices.DeleteFunc(r.consumersOf(key), func(pod *corev1.Pod) bool { return !r.awaitsUsher(pod) })
	stuck := r.unschedulable.ByIndex(byRequest, key.String())
	if len(gated)+len(stuck) == 0 {
		r.notices.forget(key)
		return reconcile.Result{}, failure
	}
	current := cached
	if noReservationMessage(cached) != "" {
		// A pod can reach its cache before its request does.
		var err error
		if current, err = r.readAnyClass(ctx, key); err != nil {
			return reconcile.Result{}, errors.Join(failure, err)
		}
	}
	p := &pass{request: current, now: r.clock.Now()}
	waiting, ungateErr := r.ungateUnreserved(ctx, key, current, gated)
	r.notify(p, key, waiting)
	if err := errors.Join(failure, ungateErr, r.allowScaleUp(ctx, p, key, stuck)); err != nil || p.wake.IsZero() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.wake.Sub(p.now)}, nil
}

// readAnyClass asks the API server, and returns nil if there is no such request.
func (r *reconciler) readAnyClass(ctx context.Context, key types.NamespacedName) (*provreqv1.ProvisioningRequest, error) {
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return nil, nil
	}
	var pr provreqv1.ProvisioningRequest
	if err := r.live.Get(ctx, key, &pr); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the ProvisioningRequest: %w", err)
	}
	return &pr, nil
}

// noReservationMessage says why pr, which may be nil, will never give a pod a placeholder. It
// returns "" if it still may.
func noReservationMessage(pr *provreqv1.ProvisioningRequest) string {
	switch {
	case pr == nil:
		return "does not exist"
	case !isReserveClass(pr):
		return "is not of class " + v1alpha1.ReserveClass
	case phaseOf(pr) != phaseOver:
		return ""
	case meta.IsStatusConditionTrue(pr.Status.Conditions, provreqv1.Failed):
		return "has failed"
	case meta.IsStatusConditionTrue(pr.Status.Conditions, provreqv1.BookingExpired):
		return "has expired"
	}
	return "has given up its capacity"
}

// ungateUnreserved ungates the pods that go on without a placeholder, and returns those that wait.
func (r *reconciler) ungateUnreserved(ctx context.Context, key types.NamespacedName, pr *provreqv1.ProvisioningRequest, pods []*corev1.Pod) ([]*corev1.Pod, error) {
	why := noReservationMessage(pr)
	if why == "" {
		return pods, nil
	}
	free, held := pods, []*corev1.Pod(nil)
	var err error
	if key.Name != "" && (pr == nil || isReserveClass(pr) && !reserve.WasProvisioned(pr)) {
		free, held, err = r.splitHeld(ctx, key, pr == nil, pods)
	}
	return held, errors.Join(err, parallel.WriteAll(firstWrites(free), func(pod *corev1.Pod) error { return r.ungateWithWarning(ctx, pod, reasonNoReservation, why) }))
}

// splitHeld holds the pods that run to completion, since they would start in part. If their request is missing, it
// frees those whose workload is older than the deletion of a provisioned one. After an error, some are in neither list.
func (r *reconciler) splitHeld(ctx context.Context, key types.NamespacedName, missing bool, pods []*corev1.Pod) (free, held []*corev1.Pod, err error) {
	var deleted time.Time
	if missing && slices.ContainsFunc(pods, runsToCompletion) {
		deleted, err = r.history.deletedAt(ctx, key)
	}
	for _, pod := range pods {
		created := pod.CreationTimestamp.Time
		if runsToCompletion(pod) && err == nil && !deleted.IsZero() && !created.Before(deleted) {
			created, err = r.workloadCreated(ctx, pod)
		}
		if !runsToCompletion(pod) || err == nil && created.Before(deleted) {
			free = append(free, pod)
		} else if err == nil {
			held = append(held, pod)
		}
	}
	return free, held, err
}

func runsToCompletion(pod *corev1.Pod) bool { return reserve.RunsToCompletion(&pod.Spec) }

// +kubebuilder:rbac:roleName=usher-reservations,groups=batch,resources=jobs,verbs=get
// +kubebuilder:rbac:roleName=usher-reservations,groups=jobset.x-k8s.io,resources=jobsets,verbs=get
// +kubebuilder:rbac:roleName=usher-reservations,groups=kubeflow.org,resources=mpijobs;pytorchjobs,verbs=get
// +kubebuilder:rbac:roleName=usher-reservations,groups=ray.io,resources=rayjobs,verbs=get
// +kubebuilder:rbac:roleName=usher-reservations,groups=trainer.kubeflow.org,resources=trainjobs,verbs=get

// jobKinds are the controllers whose pods belong to one run. A CronJob is none, as each of its Jobs starts afresh.
var jobKinds = []schema.GroupKind{
	{Group: "batch", Kind: "Job"}, {Group: "jobset.x-k8s.io", Kind: "JobSet"}, {Group: "kubeflow.org", Kind: "MPIJob"},
	{Group: "kubeflow.org", Kind: "PyTorchJob"}, {Group: "ray.io", Kind: "RayJob"}, {Group: kinds.TrainerGroup, Kind: "TrainJob"},
}

func isJob(owner *metav1.OwnerReference) bool {
	return owner != nil && slices.Contains(jobKinds, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
}

// workloadCreated is when the outermost job that controls pod was created, or else the pod itself. It is
// zero for a controller of another kind, which may be of any age.
func (r *reconciler) workloadCreated(ctx context.Context, pod *corev1.Pod) (time.Time, error) {
	first := metav1.GetControllerOfNoCopy(pod)
	if first == nil {
		return pod.CreationTimestamp.Time, nil
	} else if !isJob(first) {
		return time.Time{}, nil
	}
	key := [2]string{pod.Namespace, string(first.UID)}
	if known, ok := r.workloadAges.Get(key); ok {
		return known.(time.Time), nil
	}
	const maxDepth = 4
	created := pod.CreationTimestamp.Time
	for owner, depth := first, 0; isJob(owner) && depth < maxDepth; depth++ {
		job := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: owner.APIVersion, Kind: owner.Kind}}
		err := r.live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, job)
		if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return created, fmt.Errorf("reading %s %s: %w", owner.Kind, owner.Name, err)
		} else if job.UID != owner.UID {
			break
		}
		created, owner = job.CreationTimestamp.Time, metav1.GetControllerOfNoCopy(job)
	}
	r.workloadAges.Add(key, created)
	return created, nil
}

// noteDeletions dates, at start-up, the provisioned requests that were deleted in the meantime. What it
// cannot do is done when a pod names the request.
func (r *reconciler) noteDeletions(ctx context.Context) {
	keys, err := r.history.keys(ctx)
	for i := 0; i < len(keys) && err == nil; i++ {
		var pr *provreqv1.ProvisioningRequest
		if pr, err = r.readAnyClass(ctx, keys[i]); pr == nil && err == nil {
			err = r.history.note(ctx, keys[i], nil, false)
		}
	}
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot tell which provisioned requests were deleted while Usher was down")
	}
}
