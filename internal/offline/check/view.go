package check

import (
	"cmp"
	"context"
	"maps"
	"reflect"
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

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// fileView is the view.View of one scope, laid over a live cluster if there is one.
type fileView struct {
	*run
	server  *apiserver.Server
	own     index
	isPlain bool
	// cluster is shared by the scopes that are known to go to one.
	cluster *cluster
	// versions keeps the results of inInput.
	versions sync.Map
}

var _ view.View = (*fileView)(nil)

func (v *fileView) newItem(source *manifest.Object) *item {
	it := &item{source: source, data: source.JSON, gvk: source.GroupVersionKind(), key: client.ObjectKey{Name: source.Name}}
	it.kind, it.err = v.server.Kind(it.gvk)
	if it.kind.Namespaced || it.err != nil {
		it.key.Namespace = cmp.Or(source.Namespace, source.Target.Namespace, v.DefaultNamespace)
	}
	it.content = sync.OnceValue(func() map[string]any {
		object, _ := v.decode(it, it.data)
		return object
	})
	it.digest = sync.OnceValue(func() digest { return digestOfObject(it.gvk.GroupKind(), it.data) })
	return it
}

func (v *fileView) decode(it *item, data []byte) (map[string]any, apiserver.Findings) {
	object, findings := v.server.Decode(it.kind, data, it.source.Encrypted)
	if object != nil {
		(&unstructured.Unstructured{Object: object}).SetNamespace(it.key.Namespace)
	}
	return object, findings
}

// Get implements view.View. With no cluster, what the files lack is missing. A namespace is merely
// unknown, as it has to exist for anything to be applied to it, and so is what describes a workload's pods.
func (v *fileView) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	gvk, err := apiutil.GVKForObject(into, kinds.Scheme())
	if err != nil {
		return err
	}
	object, err := v.resolve(gvk, identity{gvk.GroupKind(), key}, func() (map[string]any, error) { return v.stored(ctx, gvk, key) })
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
		if s := options.LabelSelector; s == nil || s.Matches(labels.Set(labelsOf(found[key]))) {
			v.secrets.learn(gvk.GroupKind(), found[key])
			items = append(items, found[key])
		}
	}
	return fill(into, map[string]any{"items": items})
}

func fill(into runtime.Object, content map[string]any) error {
	if u, ok := into.(runtime.Unstructured); ok {
		u.SetUnstructuredContent(content)
		return nil
	}
	if err := quantity.FromUnstructured(content, into); err != nil {
		return view.Unknown("a %s that it needs has a value of the wrong type or out of range; correct that one first",
			strings.TrimSuffix(reflect.TypeOf(into).Elem().Name(), "List"))
	}
	return nil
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
	if v.Options.Authorizer != nil {
		return v.Options.Authorizer, nil
	}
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
	if _, err := v.server.RESTMapper().KindFor(resource); !served && err != nil {
		return false, view.Unknown("it names version %s of %s, and only their CRD can tell whether that covers %s; add the CRD, or add %s to the policy",
			version, resource.Resource, resource.Version, resource.Version)
	}
	return served, nil
}
