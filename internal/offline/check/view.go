package check

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// fileView is the view.View of the files, laid over a live cluster if there is one.
type fileView struct {
	server  *apiserver.Server
	release apiserver.Release
	live    *liveReader
	// items has every object of the files, and context those that get no result.
	items, context index
	secrets        secretValues
	// referable is what the governed kinds read.
	referable []schema.GroupResource
}

var _ view.View = (*fileView)(nil)

func newFileView(ctx context.Context, entries []manifest.Entry, live view.View, governed []review.Kind) *fileView {
	v := &fileView{items: index{}, context: index{}, referable: readBy(governed, func(review.Kind) bool { return true })}
	var options apiserver.Options
	for _, entry := range entries {
		if o := entry.Object; o != nil && schema.FromAPIVersionAndKind(o.APIVersion, o.Kind) == crdKind {
			options.CRDs = append(options.CRDs, o.JSON)
		}
	}
	if live != nil {
		v.live, v.release = newLiveReader(ctx, live), live.Release(ctx)
		options.Release = v.release
		options.Fetch = func(kind schema.GroupKind) ([]byte, error) { return v.live.crd(ctx, kind) }
	}
	v.server = apiserver.New(options)
	return v
}

func (v *fileView) newItem(source *manifest.Object, defaultNamespace string) *item {
	it := &item{source: source, gvk: schema.FromAPIVersionAndKind(source.APIVersion, source.Kind), key: client.ObjectKey{Name: source.Name}}
	it.kind, it.err = v.server.Kind(it.gvk)
	if it.kind.Namespaced || it.err != nil {
		it.key.Namespace = cmp.Or(source.Namespace, defaultNamespace)
	}
	it.content = sync.OnceValue(func() map[string]any {
		object, _ := v.decode(it, source.JSON)
		return object
	})
	return it
}

func (v *fileView) decode(it *item, data []byte) (map[string]any, apiserver.Findings) {
	object, findings := v.server.Decode(it.kind, data, it.source.Encrypted)
	if object != nil {
		(&unstructured.Unstructured{Object: object}).SetNamespace(it.key.Namespace)
	}
	return object, findings
}

func (v *fileView) read(it *item) (map[string]any, error) {
	object := it.content()
	if object == nil {
		return nil, view.Unknown("%s at %s has a variable or an error, and cannot be used", it, report.Position(it.source.Location))
	}
	if it.source.Encrypted {
		object = withoutCiphertext(object)
	}
	return object, nil
}

// Get implements view.View. With no cluster, what the files lack is missing. A namespace is merely
// unknown, as it has to exist for anything to be applied to it, and so is what describes a workload's pods.
func (v *fileView) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	gvk, err := apiutil.GVKForObject(into, kinds.Scheme())
	if err != nil {
		return err
	}
	var object map[string]any
	if it := cmp.Or(v.items[gvk.GroupKind()][key], v.unscoped(gvk.GroupKind(), key.Name)); it != nil {
		object, err = v.read(it)
	} else if v.live != nil {
		object, err = v.live.get(ctx, gvk, key)
	}
	switch {
	case err != nil:
		return err
	case object == nil && gvk.GroupKind() == namespaceKind:
		return view.Unknown("it needs the labels or annotations of namespace %s; add that Namespace to the input, or use --cluster", key.Name)
	case object == nil && v.live == nil && isPlatformKind(into):
		return notInInput{view.Unknown("the input has no %s %q; add it, or use --cluster", gvk.Kind, key.Name)}
	case object == nil && v.live == nil && (gvk == workloadKindKind || gvk.Group == kinds.TrainerGroup):
		return view.Unknown("it is not in the input; add it with --policies, or use --cluster")
	case object == nil:
		return apierrors.NewNotFound(schema.GroupResource{Group: gvk.Group, Resource: gvk.Kind}, key.Name)
	}
	v.secrets.learn(gvk.GroupKind(), object)
	return fill(into, object)
}

// isPlatformKind is for what a pod names, and what is usually applied apart from it.
func isPlatformKind(object client.Object) bool {
	switch object.(type) {
	case *corev1.ServiceAccount, *schedulingv1.PriorityClass, *nodev1.RuntimeClass,
		*resourcev1.DeviceClass, *resourcev1.ResourceClaim, *resourcev1.ResourceClaimTemplate:
		return true
	}
	return false
}

// notInInput is for an object that was not found, and that a cluster may well have.
type notInInput struct{ error }

func (e notInInput) Unwrap() error       { return e.error }
func (notInInput) Status() metav1.Status { return metav1.Status{Reason: metav1.StatusReasonNotFound} }

// unscoped finds an object that names no namespace and whose kind has no CRD, and so may well
// be cluster-scoped.
func (v *fileView) unscoped(kind schema.GroupKind, name string) *item {
	for _, it := range v.items[kind] {
		if it.kind.Known {
			break
		}
		if it.key.Name == name && it.source.Namespace == "" {
			return it
		}
	}
	return nil
}

// List implements view.View.
func (v *fileView) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	gvk, err := apiutil.GVKForObject(into, kinds.Scheme())
	if err != nil {
		return err
	}
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	options := new(client.ListOptions).ApplyOptions(opts)
	find := v.find
	if gvk == requestKind {
		find = v.existing // Only a request that is already stored freezes its templates.
	}
	found, err := find(ctx, gvk, options.Namespace)
	if err != nil {
		return err
	}
	// What is cluster-scoped belongs to the platform, so an input with none at all says nothing about it.
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	if len(found) == 0 && v.live == nil && options.Namespace == "" && slices.Contains(v.referable, resource.GroupResource()) {
		return view.Unknown("the input has none; add them with --policies, or use --cluster")
	}

	items := []any{}
	for _, key := range slices.SortedFunc(maps.Keys(found), func(a, b client.ObjectKey) int { return cmp.Compare(a.String(), b.String()) }) {
		if s := options.LabelSelector; s == nil || s.Matches(labels.Set((&unstructured.Unstructured{Object: found[key]}).GetLabels())) {
			v.secrets.learn(gvk.GroupKind(), found[key])
			items = append(items, found[key])
		}
	}
	return fill(into, map[string]any{"items": items})
}

type objects map[client.ObjectKey]map[string]any

// find returns the objects of a kind, as they will be once the input is applied.
func (v *fileView) find(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (objects, error) {
	return v.overlay(ctx, gvk, namespace, v.items)
}

// existing returns the objects of a kind that there are before that.
func (v *fileView) existing(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (objects, error) {
	return v.overlay(ctx, gvk, namespace, v.context)
}

func (v *fileView) overlay(ctx context.Context, gvk schema.GroupVersionKind, namespace string, files index) (objects, error) {
	found := objects{}
	if v.live != nil {
		stored, err := v.live.list(ctx, gvk, namespace)
		if err != nil {
			return nil, err
		}
		for i := range stored {
			found[client.ObjectKeyFromObject(&stored[i])] = stored[i].Object
		}
	}
	for key, it := range files[gvk.GroupKind()] {
		if namespace == "" || key.Namespace == namespace || !it.kind.Known && it.source.Namespace == "" {
			object, err := v.read(it)
			if err != nil {
				return nil, view.Unknown("a %s in the input has a variable or an error, and cannot be used", gvk.Kind)
			}
			found[key] = object
		}
	}
	return found, nil
}

func fill(into runtime.Object, content map[string]any) error {
	if u, ok := into.(runtime.Unstructured); ok {
		u.SetUnstructuredContent(content)
		return nil
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, into); err != nil {
		return view.Unknown("an object that it refers to cannot be read as a %T", into)
	}
	return nil
}

// RESTMapper implements view.View.
func (v *fileView) RESTMapper() meta.RESTMapper { return guessingMapper{v.server.RESTMapper(), v} }

// guessingMapper also maps the kinds whose CRD is not at hand.
type guessingMapper struct {
	meta.RESTMapper
	files *fileView
}

func (m guessingMapper) KindsFor(resource schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	found, err := m.RESTMapper.KindsFor(resource)
	if meta.IsNoMatchError(err) && m.files.live != nil {
		return m.files.live.view.RESTMapper().KindsFor(resource)
	}
	return found, err
}

func (m guessingMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	mapping, err := m.RESTMapper.RESTMapping(kind, versions...)
	if !meta.IsNoMatchError(err) {
		return mapping, err
	}
	for _, it := range m.files.items[kind] {
		return &meta.RESTMapping{Resource: it.kind.Resource, GroupVersionKind: it.gvk, Scope: meta.RESTScopeNamespace}, nil
	}
	if m.files.live != nil {
		return m.files.live.view.RESTMapper().RESTMapping(kind, versions...)
	}
	return nil, view.Unknown("the input has no %s and no CRD for it; add them, or use --cluster", kind)
}

// Schema implements view.View.
func (v *fileView) Schema(_ context.Context, kind schema.GroupVersionKind) (*kinds.Schema, error) {
	s, err := v.server.Schema(kind)
	if s == nil && err == nil {
		return nil, view.Unknown("it needs the schema of %s; add its CRD to the input, or use --cluster", kind.Kind)
	}
	return s, err
}

// Release implements view.View.
func (v *fileView) Release(context.Context) apiserver.Release { return v.release }

// Authorizer implements view.View.
func (v *fileView) Authorizer() (authorizer.UnconditionalAuthorizer, error) {
	if v.live == nil {
		return nil, view.Unknown("it asks the authorizer, which only a cluster has; use --cluster")
	}
	return v.live.authorizer()
}

// IsEquivalentVersion implements view.View.
func (v *fileView) IsEquivalentVersion(resource schema.GroupVersionResource, version string) (bool, error) {
	served, sameShape := v.server.Convertible(resource, version)
	if served && !sameShape {
		return false, view.Unknown("it names version %s of %s, to which only a cluster can convert %s; add %s to the policy",
			version, resource.Resource, resource.Version, resource.Version)
	}
	return served, nil
}

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
