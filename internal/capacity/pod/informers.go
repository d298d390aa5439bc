package pod

import (
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core"
	corev1informers "k8s.io/client-go/informers/core/v1"
	nodeinformers "k8s.io/client-go/informers/node"
	nodev1informers "k8s.io/client-go/informers/node/v1"
	schedulinginformers "k8s.io/client-go/informers/scheduling"
	schedulingv1informers "k8s.io/client-go/informers/scheduling/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	nodelisters "k8s.io/client-go/listers/node/v1"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	"k8s.io/client-go/tools/cache"
)

// informerFactory gives the admission plugins their listers. It has only those, filled with what one
// pod needs, so a plugin never turns to its client.
type informerFactory struct {
	informers.SharedInformerFactory
	accounts   serviceAccountInformers
	priorities priorityClassInformers
	runtimes   runtimeClassInformers
}

func (f *informerFactory) Core() coreGroup             { return f.accounts }
func (f *informerFactory) Scheduling() schedulingGroup { return f.priorities }
func (f *informerFactory) Node() nodeGroup             { return f.runtimes }

// These names let one struct embed a group, its version and an informer.
type (
	coreGroup         = coreinformers.Interface
	coreVersion       = corev1informers.Interface
	nodeGroup         = nodeinformers.Interface
	nodeVersion       = nodev1informers.Interface
	schedulingGroup   = schedulinginformers.Interface
	schedulingVersion = schedulingv1informers.Interface
)

// unusedInformer is for a plugin's readiness check, which nothing calls.
type unusedInformer struct{ cache.SharedIndexInformer }

func indexerOf[T any](objects ...T) cache.Indexer {
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for i := range objects {
		utilruntime.Must(indexer.Add(&objects[i]))
	}
	return indexer
}

type serviceAccountInformers struct {
	coreGroup //nolint:unused // It completes the interface.
	coreVersion
	corev1informers.TypedServiceAccountInformer
	object *corev1.ServiceAccount
}

func (i serviceAccountInformers) V1() coreVersion { return i }
func (i serviceAccountInformers) ServiceAccounts() corev1informers.TypedServiceAccountInformer {
	return i
}
func (serviceAccountInformers) Informer() cache.SharedIndexInformer { return unusedInformer{} }
func (i serviceAccountInformers) Lister() corelisters.ServiceAccountLister {
	return corelisters.NewServiceAccountLister(indexerOf(*i.object))
}

type priorityClassInformers struct {
	schedulingGroup
	schedulingVersion //nolint:unused // It completes the interface.
	schedulingv1informers.TypedPriorityClassInformer
	objects []schedulingv1.PriorityClass
}

func (i priorityClassInformers) V1() schedulingVersion { return i }
func (i priorityClassInformers) PriorityClasses() schedulingv1informers.TypedPriorityClassInformer {
	return i
}
func (priorityClassInformers) Informer() cache.SharedIndexInformer { return unusedInformer{} }
func (i priorityClassInformers) Lister() schedulinglisters.PriorityClassLister {
	return schedulinglisters.NewPriorityClassLister(indexerOf(i.objects...))
}

type runtimeClassInformers struct {
	nodeGroup
	nodeVersion //nolint:unused // It completes the interface.
	nodev1informers.TypedRuntimeClassInformer
	object *nodev1.RuntimeClass
}

func (i runtimeClassInformers) V1() nodeVersion                                           { return i }
func (i runtimeClassInformers) RuntimeClasses() nodev1informers.TypedRuntimeClassInformer { return i }
func (runtimeClassInformers) Informer() cache.SharedIndexInformer                         { return unusedInformer{} }
func (i runtimeClassInformers) Lister() nodelisters.RuntimeClassLister {
	return nodelisters.NewRuntimeClassLister(indexerOf(*i.object))
}
