package check

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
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

// item is an object from a file.
type item struct {
	source *manifest.Object
	gvk    schema.GroupVersionKind
	kind   apiserver.Kind
	// err says why no server would serve the kind.
	err error
	key client.ObjectKey
	// content is what a reference to the object gets, or nil if it cannot be decoded.
	content func() map[string]any
	// result is nil for context.
	result   *report.Result
	position int
}

func (it *item) String() string { return it.gvk.Kind + " " + it.key.Name }

// world is the view.View of the files, laid over a live cluster if there is one.
type world struct {
	server *apiserver.Server
	live   *liveReader
	// items has every object of the files, and context those that get no result.
	items, context index
	secrets        secretValues
	// referable is what the governed kinds read.
	referable []schema.GroupResource
}

var _ view.View = (*world)(nil)

func newWorld(ctx context.Context, entries []manifest.Entry, live view.View, governed []review.Kind) *world {
	w := &world{items: index{}, context: index{}, referable: readBy(governed, func(review.Kind) bool { return true })}
	var options apiserver.Options
	for _, entry := range entries {
		if o := entry.Object; o != nil && schema.FromAPIVersionAndKind(o.APIVersion, o.Kind) == crdKind {
			options.CRDs = append(options.CRDs, o.JSON)
		}
	}
	if live != nil {
		w.live = newLiveReader(ctx, live)
		options.Fetch = func(kind schema.GroupKind) ([]byte, error) { return w.live.crd(ctx, kind) }
	}
	w.server = apiserver.New(options)
	return w
}

func (w *world) newItem(source *manifest.Object, defaultNamespace string) *item {
	it := &item{source: source, gvk: schema.FromAPIVersionAndKind(source.APIVersion, source.Kind), key: client.ObjectKey{Name: source.Name}}
	if it.kind, it.err = w.server.Kind(it.gvk); it.kind.Namespaced || it.err != nil {
		it.key.Namespace = cmp.Or(source.Namespace, defaultNamespace)
	}
	it.content = sync.OnceValue(func() map[string]any {
		object, _ := w.decode(it, source.JSON)
		return object
	})
	return it
}

// index finds items by kind and name.
type index map[schema.GroupKind]map[client.ObjectKey]*item

// add makes an item the one that its name refers to.
func (x index) add(it *item) {
	if kind := it.gvk.GroupKind(); it.err == nil && it.key.Name != "" {
		if x[kind] == nil {
			x[kind] = map[client.ObjectKey]*item{}
		}
		x[kind][it.key] = it
	}
}

func (w *world) decode(it *item, data []byte) (map[string]any, apiserver.Findings) {
	object, findings := w.server.Decode(it.kind, data, it.source.Encrypted)
	if object != nil {
		(&unstructured.Unstructured{Object: object}).SetNamespace(it.key.Namespace)
	}
	return object, findings
}

func (w *world) read(it *item) (map[string]any, error) {
	object := it.content()
	if object == nil {
		return nil, view.Unknown("%s at %s has a variable or an error, and cannot be used", it, report.Position(it.source.Location))
	}
	if it.source.Encrypted {
		object, _ = withoutCiphertext(object).(map[string]any)
	}
	return object, nil
}

// Get implements view.View. With no cluster, what the files lack is missing. Only a
// namespace is merely unknown, as it has to exist for anything to be applied to it.
func (w *world) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	gvk, err := apiutil.GVKForObject(into, kinds.Scheme())
	if err != nil {
		return err
	}
	var object map[string]any
	if it := cmp.Or(w.items[gvk.GroupKind()][key], w.unscoped(gvk.GroupKind(), key.Name)); it != nil {
		object, err = w.read(it)
	} else if w.live != nil {
		object, err = w.live.get(ctx, gvk, key)
	}
	switch {
	case err != nil:
		return err
	case object == nil && gvk.GroupKind() == namespaceKind:
		return view.Unknown("it needs the labels or annotations of namespace %s; add that Namespace to the input, or use --cluster", key.Name)
	case object == nil:
		return apierrors.NewNotFound(schema.GroupResource{Group: gvk.Group, Resource: gvk.Kind}, key.Name)
	}
	w.secrets.learn(gvk.GroupKind(), object)
	return fill(into, object)
}

// unscoped finds an object that names no namespace and whose kind has no CRD, and so may well
// be cluster-scoped.
func (w *world) unscoped(kind schema.GroupKind, name string) *item {
	for _, it := range w.items[kind] {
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
func (w *world) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	gvk, err := apiutil.GVKForObject(into, kinds.Scheme())
	if err != nil {
		return err
	}
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	options := new(client.ListOptions).ApplyOptions(opts)
	find := w.find
	if gvk == requestKind {
		find = w.existing // Only a request that is already stored freezes its templates.
	}
	found, err := find(ctx, gvk, options.Namespace)
	if err != nil {
		return err
	}
	// What is cluster-scoped belongs to the platform, so an input with none at all says nothing about it.
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	if len(found) == 0 && w.live == nil && options.Namespace == "" && slices.Contains(w.referable, resource.GroupResource()) {
		return view.Unknown("the input has none; add them with --policies, or use --cluster")
	}

	items := []any{}
	for _, key := range slices.SortedFunc(maps.Keys(found), func(a, b client.ObjectKey) int { return cmp.Compare(a.String(), b.String()) }) {
		if s := options.LabelSelector; s == nil || s.Matches(labels.Set((&unstructured.Unstructured{Object: found[key]}).GetLabels())) {
			w.secrets.learn(gvk.GroupKind(), found[key])
			items = append(items, found[key])
		}
	}
	return fill(into, map[string]any{"items": items})
}

type objects map[client.ObjectKey]map[string]any

// find returns the objects of a kind, as they will be once the input is applied.
func (w *world) find(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (objects, error) {
	return w.overlay(ctx, gvk, namespace, w.items)
}

// existing returns the objects of a kind that there are before that.
func (w *world) existing(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (objects, error) {
	return w.overlay(ctx, gvk, namespace, w.context)
}

func (w *world) overlay(ctx context.Context, gvk schema.GroupVersionKind, namespace string, files index) (objects, error) {
	found := objects{}
	if w.live != nil {
		stored, err := w.live.list(ctx, gvk, namespace)
		if err != nil {
			return nil, err
		}
		for i := range stored {
			found[client.ObjectKeyFromObject(&stored[i])] = stored[i].Object
		}
	}
	for key, it := range files[gvk.GroupKind()] {
		if namespace == "" || key.Namespace == namespace || !it.kind.Known && it.source.Namespace == "" {
			object, err := w.read(it)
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
func (w *world) RESTMapper() meta.RESTMapper { return guessingMapper{w.server.RESTMapper(), w} }

// guessingMapper also maps the kinds whose CRD is not at hand.
type guessingMapper struct {
	meta.RESTMapper
	world *world
}

func (m guessingMapper) KindsFor(resource schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	found, err := m.RESTMapper.KindsFor(resource)
	if meta.IsNoMatchError(err) && m.world.live != nil {
		return m.world.live.view.RESTMapper().KindsFor(resource)
	}
	return found, err
}

func (m guessingMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	mapping, err := m.RESTMapper.RESTMapping(kind, versions...)
	if !meta.IsNoMatchError(err) {
		return mapping, err
	}
	for _, it := range m.world.items[kind] {
		return &meta.RESTMapping{Resource: it.kind.Resource, GroupVersionKind: it.gvk, Scope: meta.RESTScopeNamespace}, nil
	}
	if m.world.live != nil {
		return m.world.live.view.RESTMapper().RESTMapping(kind, versions...)
	}
	return nil, view.Unknown("the input has no %s and no CRD for it; add them, or use --cluster", kind)
}

// Schema implements view.View.
func (w *world) Schema(_ context.Context, kind schema.GroupVersionKind) (*kinds.Schema, error) {
	s, err := w.server.Schema(kind)
	if s == nil && err == nil {
		return nil, view.Unknown("it needs the schema of %s; add its CRD to the input, or use --cluster", kind.Kind)
	}
	return s, err
}

// Authorizer implements view.View.
func (w *world) Authorizer() (authorizer.UnconditionalAuthorizer, error) {
	if w.live == nil {
		return nil, view.Unknown("it asks the authorizer, which only a cluster has; use --cluster")
	}
	return w.live.authorizer()
}

// IsEquivalentVersion implements view.View.
func (w *world) IsEquivalentVersion(resource schema.GroupVersionResource, version string) (bool, error) {
	served, sameShape := w.server.Convertible(resource, version)
	if served && !sameShape {
		return false, view.Unknown("it names version %s of %s, to which only a cluster can convert %s; add %s to the policy",
			version, resource.Resource, resource.Version, resource.Version)
	}
	return served, nil
}

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
