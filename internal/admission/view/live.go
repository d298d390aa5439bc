package view

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/paged"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// Live is the View of a running cluster.
type Live struct {
	direct    client.WithWatch
	discovery discovery.DiscoveryInterface
	schemas   *schemaCache
	shared    coalescer
	release   atomic.Pointer[knownRelease]
	// authorizer is made on first use, since it builds a CEL environment.
	authorizer func() (authorizer.UnconditionalAuthorizer, error)
	// cache and params are nil until Watch is called.
	cache  client.Reader
	params *paramCache
	// lookups is nil until WatchLookups is called.
	lookups *lookup.Watches
}

var _ View = (*Live)(nil)

// NewLive returns a view that asks the API server for every object.
func NewLive(config *rest.Config, options client.Options) (*Live, error) {
	direct, err := client.NewWithWatch(config, options)
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	discoveryClient, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating a discovery client: %w", err)
	}
	return &Live{
		direct: direct, discovery: discoveryClient, schemas: newSchemaCache(discoveryClient.RESTClient()),
		authorizer: sync.OnceValues(func() (authorizer.UnconditionalAuthorizer, error) { return newAuthorizer(config) }),
	}, nil
}

// Watch makes the view answer from informers where a moment's staleness is harmless. Call it
// before informers starts. The watches on policies' parameters last until ctx ends.
func (l *Live) Watch(ctx context.Context, informers cache.Cache) error {
	for _, object := range []client.Object{
		&corev1.Namespace{}, &corev1.LimitRange{}, &nodev1.RuntimeClass{}, &schedulingv1.PriorityClass{},
		&v1alpha1.PolicyException{}, &v1alpha1.MemberCluster{},
	} {
		if _, err := informers.GetInformer(ctx, object); err != nil {
			return fmt.Errorf("watching %T: %w", object, err)
		}
	}
	l.cache, l.params = informers, newParamCache(ctx, l.direct)
	return nil
}

// WatchLookups makes the view answer look-ups from the watches that it returns, which last until ctx ends.
func (l *Live) WatchLookups(ctx context.Context) *lookup.Watches {
	l.lookups = lookup.NewWatches(ctx, l.direct)
	return l.lookups
}

// Lookup implements View.
func (l *Live) Lookup(ctx context.Context, query lookup.Query) (*lookup.Objects, error) {
	if l.lookups == nil {
		return lookup.Read(ctx, l.direct, l.RESTMapper(), query)
	}
	objects, err := l.lookups.Get(ctx, query)
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w; grant Usher list and watch on the kind, with the chart's extraRules", err)
	}
	return objects, err
}

// Get implements View. An object is missing only if the API server says so, since it may
// have been applied a moment ago, in the same file as the one being judged.
func (l *Live) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	switch object.(type) {
	case *corev1.PodTemplate, *provreqv1.ProvisioningRequest, *v1alpha1.GPUClass, *corev1.ServiceAccount:
		// Limits rest on the first three, so they never come from a cache. The accounts would fill one.
		return l.shared.read(ctx, key, object, func(ctx context.Context, into runtime.Object) error {
			return l.direct.Get(ctx, key, into.(client.Object))
		})
	}
	if l.cache != nil && !slices.Contains(opts, Uncached) {
		switch object := object.(type) {
		case *corev1.Namespace, *nodev1.RuntimeClass, *schedulingv1.PriorityClass:
			if err := l.cache.Get(ctx, key, object, opts...); !apierrors.IsNotFound(err) {
				return err
			}
		case *unstructured.Unstructured:
			// Tenants choose the names of runtimes, so those get no watch.
			if object.GroupVersionKind().Group != kinds.TrainerGroup && l.params.get(key, object) {
				return nil
			}
			return l.getShared(ctx, key, object)
		}
	}
	return l.direct.Get(ctx, key, object, opts...)
}

// Namespace reads one from the API server. The result is shared, and must not be changed.
func (l *Live) Namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	key, namespace := client.ObjectKey{Name: name}, &corev1.Namespace{}
	return namespace, l.shared.read(ctx, key, namespace, func(ctx context.Context, into runtime.Object) error {
		return l.direct.Get(ctx, key, into.(client.Object))
	})
}

// List implements View.
func (l *Live) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	switch list.(type) {
	case *v1alpha1.MemberClusterList, *v1alpha1.PolicyExceptionList:
		if l.cache != nil && !slices.Contains(opts, Fresh) {
			return l.cache.List(ctx, list, opts...)
		}
	}
	switch list.(type) {
	case *v1alpha1.GPUClassList, *v1alpha1.MemberClusterList, *v1alpha1.PolicyExceptionList, *provreqv1.ProvisioningRequestList,
		*v1alpha1.ProxyProviderList:
		if options := new(client.ListOptions).ApplyOptions(opts); options.LabelSelector == nil {
			return l.shared.read(ctx, client.ObjectKey{Namespace: options.Namespace}, list, func(ctx context.Context, into runtime.Object) error {
				return l.direct.List(ctx, into.(client.ObjectList), client.InNamespace(options.Namespace))
			})
		}
	}
	if l.cache != nil {
		switch list := list.(type) {
		case *corev1.LimitRangeList, *schedulingv1.PriorityClassList:
			return l.cache.List(ctx, list, opts...)
		case *unstructured.UnstructuredList:
			if l.params.list(list, new(client.ListOptions).ApplyOptions(opts)) {
				return nil
			}
		}
	}
	if list, ok := list.(*unstructured.UnstructuredList); ok && slices.Contains(opts, Parameters) {
		return l.listParams(ctx, list, opts)
	}
	return l.direct.List(ctx, list, opts...)
}

// getShared spares concurrent requests a copy each of an object that no watch has.
func (l *Live) getShared(ctx context.Context, key client.ObjectKey, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	return l.shared.read(ctx, client.ObjectKey{Namespace: key.Namespace, Name: kind.String() + " " + key.Name}, object, func(ctx context.Context, into runtime.Object) error {
		into.GetObjectKind().SetGroupVersionKind(kind)
		return l.direct.Get(ctx, key, into.(client.Object))
	})
}

// listParams is shared too, and gives up as soon as the response passes the limit.
func (l *Live) listParams(ctx context.Context, list *unstructured.UnstructuredList, opts []client.ListOption) error {
	kind, options := list.GroupVersionKind(), new(client.ListOptions).ApplyOptions(opts)
	key := client.ObjectKey{Namespace: options.Namespace, Name: fmt.Sprint(kind, " ", options.LabelSelector)}
	err := l.shared.read(ctx, key, list, func(ctx context.Context, into runtime.Object) error {
		into.GetObjectKind().SetGroupVersionKind(kind)
		return l.direct.List(paged.WithLimit(ctx, maxParamBytes), into.(client.ObjectList), opts...)
	})
	if errors.Is(err, paged.ErrTooLarge) {
		return errParamsTooLarge
	}
	// A caller sorts them.
	list.Items = slices.Clone(list.Items)
	return err
}

// Client has no cache.
func (l *Live) Client() client.Client { return l.direct }

// Discovery has no cache.
func (l *Live) Discovery() discovery.DiscoveryInterface { return l.discovery }

// RESTMapper implements View.
func (l *Live) RESTMapper() meta.RESTMapper { return l.direct.RESTMapper() }

// Schema implements View.
func (l *Live) Schema(ctx context.Context, kind schema.GroupVersionKind) (*kinds.Schema, error) {
	return l.schemas.get(ctx, kind)
}

// Authorizer implements View.
func (l *Live) Authorizer() (authorizer.UnconditionalAuthorizer, error) {
	return l.authorizer()
}

// IsEquivalentVersion implements View. The API server converts an object to the version that each
// webhook asks for, so a rule on another version gets a call of its own. ProvisioningRequests
// are spared that second call, because their versions differ in name only.
func (*Live) IsEquivalentVersion(resource schema.GroupVersionResource, version string) (bool, error) {
	return resource.GroupResource() == kinds.ProvisioningRequests && (version == "v1" || version == "v1beta1"), nil
}
