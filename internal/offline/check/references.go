package check

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// stored returns the cluster's object, or nil if it has none or there is no cluster.
func (r *run) stored(ctx context.Context, gvk schema.GroupVersionKind, key client.ObjectKey) (map[string]any, error) {
	if r.live == nil {
		return nil, nil
	}
	return r.live.get(ctx, gvk, key)
}

// resolve returns the object that a name refers to in the scope, or nil. It is the scope's own, the
// context's, the cluster's or another scope's, in that order. Where it is protected, the scope's own
// comes after the cluster's.
func (v *fileView) resolve(gvk schema.GroupVersionKind, id identity, stored func() (map[string]any, error)) (map[string]any, error) {
	if v.own.get(id) != nil && !v.isProtected(id) {
		return v.readOne(gvk, v.inInput(id))
	}
	var held map[string]any
	var err error
	if versions := v.inContext(id); versions != nil {
		held, err = v.readOne(gvk, versions)
	} else {
		held, err = stored()
	}
	if err != nil || held != nil && id.kind != namespaceKind {
		return held, err
	}
	versions := v.inInput(id)
	switch {
	case id.kind == exceptionKind.GroupKind():
		versions = distinct(slices.DeleteFunc(slices.Clone(v.input.get(id)), func(it *item) bool {
			return !v.mayWaive(it) || it.scope.files != v && (v.own.get(id) != nil || v.isAlternativeTo(it.scope.files))
		}))
	case held != nil && (len(versions) != 1 || !keepsLabels(versions[0].content(), held)):
		// Another scope may add labels to the authority's Namespace, and no more.
		return held, nil
	}
	return v.readOne(gvk, versions)
}

// readOne returns nil if there are no versions.
func (v *fileView) readOne(gvk schema.GroupVersionKind, versions []*item) (map[string]any, error) {
	if len(versions) == 0 {
		return nil, nil
	} else if len(versions) > 1 {
		return nil, ambiguous(versions)
	}
	it := versions[0]
	object := it.content()
	if object == nil {
		cause := view.Unknown("%s at %s has a variable or an error, and cannot be used", it, report.Position(it.source.Location))
		return nil, unusableError{cause, versions}
	}
	if it.source.Encrypted {
		object = withoutCiphertext(object)
	}
	if !v.allParams.mayName(it.id()) {
		return object, nil
	}
	if err := v.checkVersion(it, gvk); err != nil {
		return nil, err
	}
	// Policies read the other kinds through their Go types too, which have no room for an error.
	if it.mayHaveVariables() && (!it.kind.IsBuiltIn() || gvk.Kind == "ConfigMap") {
		object = withoutVariables(object)
	}
	return object, nil
}

// checkVersion fails if only a cluster could give an item in the version that a policy reads.
func (v *fileView) checkVersion(it *item, gvk schema.GroupVersionKind) error {
	if _, sameShape := v.server.Convertible(it.kind.Resource, gvk.Version); !sameShape {
		return view.Unknown("%s at %s cannot be converted to %s here; write it in that version", it, report.Position(it.source.Location), gvk.Version)
	}
	return nil
}

type objects map[client.ObjectKey]map[string]any

func (v *fileView) listStored(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (objects, error) {
	found := objects{}
	if v.live == nil {
		return found, nil
	}
	stored, err := v.live.list(ctx, gvk, namespace)
	for i := range stored {
		found[client.ObjectKeyFromObject(&stored[i])] = stored[i].Object
	}
	return found, err
}

// find returns the objects of a kind, as they will be once the scope is applied.
func (v *fileView) find(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (objects, error) {
	found, err := v.listStored(ctx, gvk, namespace)
	if err != nil {
		return nil, err
	}
	done := sets.New[identity]()
	for _, id := range slices.Concat(v.context.list(gvk.GroupKind(), namespace), v.input.list(gvk.GroupKind(), namespace)) {
		if done.Has(id) {
			continue
		}
		done.Insert(id)
		object, err := v.resolve(gvk, id, func() (map[string]any, error) { return found[id.ObjectKey], nil })
		if unusable, ok := errors.AsType[unusableError](err); ok && id.kind == namespaceKind && len(unusable.versions) > 1 {
			// Namespaces are listed only to see whether a selector matches any.
			for i, it := range unusable.versions {
				found[client.ObjectKey{Namespace: strconv.Itoa(i), Name: id.Name}] = it.content()
			}
		} else if err != nil {
			return nil, err
		} else if object != nil {
			found[id.ObjectKey] = object
		}
	}
	return found, nil
}

// existing returns the objects of a kind that there are before that.
func (v *fileView) existing(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (objects, error) {
	found, err := v.listStored(ctx, gvk, namespace)
	if err != nil {
		return nil, err
	}
	for _, id := range v.context.list(gvk.GroupKind(), namespace) {
		if found[id.ObjectKey], err = v.readOne(gvk, v.inContext(id)); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func labelsOf(object map[string]any) map[string]string {
	return (&unstructured.Unstructured{Object: object}).GetLabels()
}
