package work

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/multicluster/kubeconfig"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
	"github.com/usher-k8s/usher/internal/text/clip"
)

const (
	probeAttempts = 2
	maxVersion    = 64
)

// clusterReconciler keeps a member's link and its Ready condition, and holds one that is in use. The
// link stays up while the member answers, whatever rights are missing.
type clusterReconciler struct {
	hub
	fleet   *fleet
	options Options
	devices *deviceReconciler
}

func (r *clusterReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cluster := &v1alpha1.MemberCluster{}
	if err := r.client.Get(ctx, request.NamespacedName, cluster); err != nil {
		if apierrors.IsNotFound(err) {
			r.fleet.setLink(request.Name, link{})
			r.devices.forget(request.Name)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	switch err := r.reconcile(ctx, cluster); {
	case errors.Is(err, commit.ErrStale):
		// Not every update starts a pass.
		return reconcile.Result{RequeueAfter: firstPause}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: r.options.ProbeInterval}, nil
}

func (r *clusterReconciler) reconcile(ctx context.Context, cluster *v1alpha1.MemberCluster) error {
	var inUse bool
	if cluster.DeletionTimestamp != nil {
		var err error
		inUse, err = r.isInUse(ctx, cluster.Name)
		if err != nil {
			return err
		} else if !inUse {
			return commit.Finalizer(ctx, r.client, cluster, controllerutil.RemoveFinalizer, v1alpha1.MemberClusterFinalizer)
		}
	} else if err := commit.Finalizer(ctx, r.client, cluster, controllerutil.AddFinalizer, v1alpha1.MemberClusterFinalizer); err != nil {
		return err
	}
	before := cluster.Status.DeepCopy()
	next, ready, err := r.connect(ctx, cluster)
	if err != nil {
		return err
	}
	next.reason = ready.reason
	r.fleet.setLink(cluster.Name, next)
	if next.connection == nil {
		r.devices.follow(cluster.Name, nil)
		setCounts(&cluster.Status, nil)
	} else if ready, err = r.checkRights(ctx, cluster, next.connection, ready); err != nil {
		return err
	}
	if inUse {
		// Tenants may read this status, so it names no Work.
		ready = findingf(v1alpha1.ReasonInUse, "deletion waits for the Works on this cluster; delete those that "+
			"`kubectl get works.usher.dev -A --field-selector status.cluster=%s` lists (%s)", cluster.Name, ready.message)
	}
	if err := r.report(ctx, cluster, before, ready); err != nil {
		return err
	}
	return r.takeOver(ctx, cluster)
}

// isInUse reports whether a Work is on a cluster. The cache can prove that one is, but only
// the API server can prove that none is.
func (r *clusterReconciler) isInUse(ctx context.Context, cluster string) (bool, error) {
	if len(r.works(ctx, client.MatchingFields{byCluster: cluster})) > 0 {
		return true, nil
	}
	works, err := r.storedWorksOn(ctx, cluster)
	return len(works) > 0, err
}

// connect probes the member, over the present connection unless the kubeconfig has changed. It
// reads the Secret each time, since that can change after admission has judged it.
func (r *clusterReconciler) connect(ctx context.Context, cluster *v1alpha1.MemberCluster) (link, finding, error) {
	if errs := rules.ValidateCluster(cluster); len(errs) > 0 {
		return link{}, fromErrors(v1alpha1.ReasonInvalidSpec, errs), nil
	}
	ref, secret := cluster.Spec.KubeconfigSecretRef, &corev1.Secret{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: r.options.Namespace, Name: ref.Name}, secret); apierrors.IsNotFound(err) {
		return link{}, findingf(v1alpha1.ReasonCredentialsUnavailable,
			"the Secret %q does not exist in %s; create it, with a kubeconfig under the key %q", ref.Name, r.options.Namespace, ref.Key), nil
	} else if err != nil {
		return link{}, finding{}, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	present := r.fleet.link(cluster.Name)
	next := link{connection: present.connection, kubeconfig: sha256.Sum256(secret.Data[ref.Key])}
	if next.kubeconfig != present.kubeconfig {
		config, err := kubeconfig.FromSecret(secret, ref)
		if err == nil {
			config.UserAgent = "usher"
			next.connection, err = member.Connect(config, r.fleet.wake)
		}
		if err != nil {
			return link{}, finding{v1alpha1.ReasonInvalidKubeconfig, err.Error()}, nil
		}
	}
	version, ready := r.probe(ctx, next.connection)
	if ready.reason != v1alpha1.ReasonReachable {
		if next.connection != present.connection {
			next.connection.Close()
		}
		return link{}, ready, ctx.Err()
	}
	cluster.Status.KubernetesVersion = clip.Middle(maxVersion, version)
	ready.message = "the member answers, " + kubeconfig.InUse(secret)
	return next, ready, nil
}

func (r *clusterReconciler) probe(ctx context.Context, c *member.Connection) (version string, ready finding) {
	var err error
	for range probeAttempts {
		attempt, cancel := context.WithTimeout(ctx, r.options.ProbeTimeout)
		version, err = c.Probe(attempt)
		cancel()
		if err == nil {
			return version, finding{reason: v1alpha1.ReasonReachable}
		}
	}
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return "", finding{v1alpha1.ReasonCredentialsRefused, "the member refuses the kubeconfig's credentials; run usher join again, or put new ones in the Secret"}
	}
	return "", finding{v1alpha1.ReasonUnreachable, member.Describe(err)}
}

func (r *clusterReconciler) report(ctx context.Context, cluster *v1alpha1.MemberCluster, before *v1alpha1.MemberClusterStatus, ready finding) error {
	status, eventType := metav1.ConditionFalse, corev1.EventTypeWarning
	switch ready.reason {
	case v1alpha1.ReasonReachable:
		status, eventType = metav1.ConditionTrue, corev1.EventTypeNormal
	case reasonRightsUnknown:
		status = metav1.ConditionUnknown
	}
	cluster.Status.ObservedGeneration = cluster.Generation
	setterFor(&cluster.Status.Conditions, cluster.Generation).Set(v1alpha1.ConditionReady, status, ready.reason, ready.message)
	if equality.Semantic.DeepEqual(&cluster.Status, before) {
		return nil
	}
	if err := commit.Status(ctx, r.client, cluster); err != nil {
		return err
	}
	if ready.reason != condition.Get(before.Conditions, v1alpha1.ConditionReady).Reason {
		r.events.Eventf(cluster, nil, eventType, ready.reason, "Probe", "%s", clip.Middle(condition.MaxMessage, ready.message))
	}
	return nil
}

// usersOf lists the clusters whose kubeconfig is in a Secret.
func (r *clusterReconciler) usersOf(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
	var list v1alpha1.MemberClusterList
	if err := r.client.List(ctx, &list); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot list the MemberClusters that a Secret affects")
	}
	for i := range list.Items {
		if cluster := &list.Items[i]; cluster.Spec.KubeconfigSecretRef.Name == secret.GetName() {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(cluster)})
		}
	}
	return requests
}

// workDeleted wakes a cluster whose deletion may have been waiting for the Work.
func (r *clusterReconciler) workDeleted(ctx context.Context, e event.DeleteEvent, q queue) {
	key, cluster := client.ObjectKey{Name: rules.ClusterOf(e.Object.(*v1alpha1.Work))}, &v1alpha1.MemberCluster{}
	if r.client.Get(ctx, key, cluster) == nil && cluster.DeletionTimestamp != nil {
		q.Add(reconcile.Request{NamespacedName: key})
	}
}
