package webhooks

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// A policy that gives pods a default may read a ConfigMap for it.
//
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch

// SetupPodFactory lets the controllers work out the pod that a template becomes, with the defaults
// that the webhooks will give it.
func SetupPodFactory(ctx context.Context, mgr manager.Manager, settings review.Settings) (pod.NewFactory, error) {
	cluster, err := view.NewLive(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return nil, err
	}
	var policies policy.Store
	lookups := cluster.WatchLookups(ctx)
	remove := func(name string) {
		policies.Delete(name)
		lookups.Keep(name, nil)
	}
	registration, err := follow(ctx, mgr, &v1alpha1.Policy{}, func(p *v1alpha1.Policy) {
		if outline := policy.Outline(p); outline.Mutates() && outline.CoversPodWrites() {
			lookups.Keep(p.Name, outline.Queries())
			policies.Put(p)
		} else {
			remove(p.Name)
		}
	}, remove)
	reviewer := &review.Reviewer{Settings: settings, View: cluster, Policies: policies.Snapshot}
	return func(ctx context.Context, namespace string) *pod.Factory {
		listed(ctx, registration) // If ctx ends first, so does whatever the factory is asked.
		return reviewer.PodFactory(namespace)
	}, err
}
