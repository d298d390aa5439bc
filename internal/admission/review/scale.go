package review

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// +kubebuilder:rbac:roleName=usher-webhooks,groups="",resources=replicationcontrollers,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=apps,resources=deployments;replicasets;statefulsets,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=leaderworkerset.x-k8s.io,resources=leaderworkersets,verbs=get

// ErrWorkloadForbidden means that a write to /scale cannot be judged until Usher has another right.
var ErrWorkloadForbidden = errors.New("Usher may not read the workload; grant get on it in the chart's webhooks.extraRules") //nolint:staticcheck // A name.

// autoscalers are the names under which the HorizontalPodAutoscaler controller writes.
var autoscalers = []string{serviceaccount.MakeUsername(metav1.NamespaceSystem, "horizontal-pod-autoscaler"), user.KubeControllerManager}

// applyPoliciesToScaled judges a write to /scale as the update of the workload that it amounts to.
func (r *Review) applyPoliciesToScaled(ctx context.Context) {
	if r.SubResource != kinds.ScaleSubresource || r.OldObject == nil {
		return
	}
	update := r.Request
	update.SubResource, update.RequestSubResource = "", ""
	update.Incidental = slices.Contains(autoscalers, r.UserInfo.Username)
	implied := r.Implies(update)
	policies := slices.DeleteFunc(r.validating.Candidates(ctx, implied), func(p *policy.Policy) bool { return !p.JudgesScaling(ctx, implied) })
	if len(policies) == 0 {
		return
	}
	switch err := r.fillInWorkload(ctx, &implied.Request); {
	case err == nil:
		r.applyEach(ctx, policies, implied)
	case !apierrors.IsNotFound(err): // The write to a workload that is gone fails by itself.
		r.reportUnjudgedScale(ctx, policies, err)
	}
}

// fillInWorkload puts the workload, before and after, in place of the request's Scales. If it changes
// before the write is stored, the API server asks again.
func (r *Review) fillInWorkload(ctx context.Context, update *policy.Request) error {
	workload, err := readWorkload(ctx, r.View, r.GetResource(), client.ObjectKey{Namespace: r.Namespace, Name: r.Name})
	if err != nil {
		return err
	}
	path, err := view.ReplicasPath(ctx, r.View, r.GetResource())
	if err != nil {
		return err
	}
	count, _ := kinds.ReplicasField.Get(update.Object).(int64)
	update.Kind = metav1.GroupVersionKind(workload.GroupVersionKind())
	update.RequestKind, update.OldObject = new(update.Kind), workload.Object
	update.Object, err = path.Set(workload.Object, count)
	return err
}

func readWorkload(ctx context.Context, cluster view.View, resource schema.GroupVersionResource, key client.ObjectKey) (*unstructured.Unstructured, error) {
	kind, err := cluster.RESTMapper().KindFor(resource)
	if err != nil {
		return nil, err
	}
	workload := &unstructured.Unstructured{}
	workload.SetGroupVersionKind(kind)
	return workload, cluster.Get(ctx, key, workload, view.Uncached)
}

// reportUnjudgedScale refuses only for a fault that may pass. A missing right is for an administrator
// to grant, and it is not even known whether a policy selects the workload.
func (r *Review) reportUnjudgedScale(ctx context.Context, policies []*policy.Policy, err error) {
	resource := r.GetResource().GroupResource()
	for _, p := range policies {
		switch {
		case !p.MayRefuseScaling() || r.isWaived(ctx, p, "", p.Blocks(), r.Name):
		case apierrors.IsForbidden(err):
			r.Warn("policy %s was skipped: %v", p.Name, ErrWorkloadForbidden)
			r.Failures = append(r.Failures, Failure{Policy: p, Err: ErrWorkloadForbidden})
		case p.Blocks():
			r.leaveUndecided("policy %s: reading %s %s: %v", p.Name, resource, r.Name, err)
		default:
			r.Warn("policy %s was skipped: reading %s %s: %v", p.Name, resource, r.Name, err)
		}
	}
}

// CheckScaling says which custom resource a policy could refuse to scale, but Usher may not read.
func CheckScaling(ctx context.Context, cluster view.View, p *policy.Policy) error {
	if !p.Validates() {
		return nil
	}
	for _, rule := range policy.ScalingRules(p.Spec.MatchConstraints.ResourceRules) {
		for _, name := range rule.Resources {
			resource := schema.GroupResource{Group: rule.APIGroups[0], Resource: strings.TrimSuffix(name, "/"+kinds.ScaleSubresource)}
			if slices.Contains(kinds.BuiltInGroups, resource.Group) || strings.Contains(resource.String(), "*") || !p.MayRefuseScaling() {
				continue
			}
			// Any other fault shows on the request that meets it.
			versions, _ := view.ScalableVersions(ctx, cluster, resource)
			if len(versions) == 0 {
				continue
			}
			version := slices.Min(slices.Collect(maps.Keys(versions)))
			_, err := readWorkload(ctx, cluster, resource.WithVersion(version), client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "any"})
			if apierrors.IsForbidden(err) {
				return fmt.Errorf("scaling %s is not judged: %w", resource, ErrWorkloadForbidden)
			}
		}
	}
	return nil
}
