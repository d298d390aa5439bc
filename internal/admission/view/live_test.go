package view_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/fixture"
)

// informers is a cache of fixed objects.
type informers struct {
	cache.Informers
	client.Reader
}

func (informers) GetInformer(context.Context, client.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	return nil, nil
}

func newWatchingLive(t *testing.T, server *apiServer, cached client.Reader) *view.Live {
	t.Helper()
	live := newLive(t, server)
	if err := live.Watch(t.Context(), informers{Reader: cached}); err != nil {
		t.Fatal(err)
	}
	return live
}

func TestWhichReadsReachTheAPIServer(t *testing.T) {
	type read func(context.Context, view.View) error
	get := func(object client.Object, namespace, name string) read {
		return func(ctx context.Context, v view.View) error {
			return v.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
		}
	}
	list := func(list client.ObjectList, opts ...client.ListOption) read {
		return func(ctx context.Context, v view.View) error { return v.List(ctx, list, opts...) }
	}
	const usher, requests = "/apis/usher.dev/v1alpha1/", "/apis/autoscaling.x-k8s.io/v1/namespaces/team/provisioningrequests"
	cached := fixture.Store(t,
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: x}}", "{apiVersion: v1, kind: PodTemplate, metadata: {name: x}}",
		"{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: x}}", "{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: x}}")

	for name, tc := range map[string]struct {
		read read
		path string
		// spared means that a view with informers does not ask.
		spared bool
	}{
		"a namespace":            {get(&corev1.Namespace{}, "", "team"), "/api/v1/namespaces/team", true},
		"one that may be new":    {get(&corev1.Namespace{}, "", "new"), "/api/v1/namespaces/new", false},
		"a RuntimeClass":         {get(&nodev1.RuntimeClass{}, "", "x"), "/apis/node.k8s.io/v1/runtimeclasses/x", true},
		"a template":             {get(&corev1.PodTemplate{}, "team", "x"), "/api/v1/namespaces/team/podtemplates/x", false},
		"a request":              {get(&provreqv1.ProvisioningRequest{}, "team", "x"), requests + "/x", false},
		"a GPU class":            {get(&v1alpha1.GPUClass{}, "", "x"), usher + "gpuclasses/x", false},
		"LimitRanges":            {list(&corev1.LimitRangeList{}, client.InNamespace("team")), "/api/v1/namespaces/team/limitranges", true},
		"exceptions":             {list(&v1alpha1.PolicyExceptionList{}), usher + "policyexceptions", true},
		"fresh exceptions":       {list(&v1alpha1.PolicyExceptionList{}, view.Fresh), usher + "policyexceptions", false},
		"member clusters":        {list(&v1alpha1.MemberClusterList{}), usher + "memberclusters", true},
		"providers":              {list(&v1alpha1.ProxyProviderList{}), usher + "proxyproviders", false},
		"a namespace's requests": {list(&provreqv1.ProvisioningRequestList{}, client.InNamespace("team")), requests, false},
		"some GPU classes":       {list(&v1alpha1.GPUClassList{}, client.MatchingLabels{"a": "b"}), usher + "gpuclasses a=b", false},
	} {
		t.Run(name, func(t *testing.T) {
			server := &apiServer{}
			if err := tc.read(t.Context(), newLive(t, server)); err != nil {
				t.Fatal(err)
			}
			server.requireRequests(t, "GET "+tc.path)
			if err := tc.read(t.Context(), newWatchingLive(t, server, cached)); err != nil {
				t.Fatal(err)
			}
			if tc.spared {
				server.requireRequests(t)
			} else {
				server.requireRequests(t, "GET "+tc.path)
			}
		})
	}
}

func TestOnlyTheVersionsOfARequestAreEquivalent(t *testing.T) {
	live := newLive(t, &apiServer{})
	for version, want := range map[string]bool{"v1": true, "v1beta1": true, "v2": false} {
		ofRequest, _ := live.IsEquivalentVersion(kinds.ProvisioningRequests.WithVersion("v1"), version)
		ofPod, _ := live.IsEquivalentVersion(kinds.Pods.WithVersion("v1"), version)
		if ofRequest != want || ofPod {
			t.Errorf("%s: got %t for a request and %t for a pod", version, ofRequest, ofPod)
		}
	}
}
