package check

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view"
)

// liveReader asks a cluster each question once. That the caller could not read something says
// nothing about what the webhook would read, so every error leaves a rule undecided.
type liveReader struct {
	view       view.View
	authorizer func() (authorizer.UnconditionalAuthorizer, error)
	answers    sync.Map
}

// question is about one object, or with no name, about all of a namespace.
type question struct {
	kind schema.GroupVersionKind
	key  client.ObjectKey
}

func newLiveReader(ctx context.Context, cluster view.View) *liveReader {
	return &liveReader{view: cluster, authorizer: sync.OnceValues(func() (authorizer.UnconditionalAuthorizer, error) {
		a, err := cluster.Authorizer()
		if err == nil {
			// CEL would take a review that is forbidden for a "no", so try one first.
			_, _, err = a.Authorize(ctx, authorizer.AttributesRecord{User: &user.DefaultInfo{Name: user.Anonymous}, Verb: "get", Path: "/version"})
		}
		if err != nil {
			return nil, view.Unknown("it asks the authorizer, which needs the right to create subjectaccessreviews: %v", err)
		}
		return a, nil
	})}
}

func (r *liveReader) ask(q question, read func() ([]unstructured.Unstructured, error)) ([]unstructured.Unstructured, error) {
	answer, _ := r.answers.LoadOrStore(q, sync.OnceValues(read))
	found, err := answer.(func() ([]unstructured.Unstructured, error))()
	switch {
	case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, view.Unknown("reading from the cluster: %v", err)
	}
	return found, nil
}

// get returns nil for an object that does not exist.
func (r *liveReader) get(ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey) (map[string]any, error) {
	found, err := r.ask(question{kind, key}, func() ([]unstructured.Unstructured, error) {
		objects := make([]unstructured.Unstructured, 1)
		objects[0].SetGroupVersionKind(kind)
		return objects, r.view.Get(ctx, key, &objects[0])
	})
	if len(found) == 0 {
		return nil, err
	}
	return found[0].Object, nil
}

func (r *liveReader) list(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]unstructured.Unstructured, error) {
	return r.ask(question{kind, client.ObjectKey{Namespace: namespace}}, func() ([]unstructured.Unstructured, error) {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := r.view.List(ctx, list, client.InNamespace(namespace))
		return list.Items, err
	})
}

// crd returns nil if the kind has no CRD, or the caller may not read it: a tenant seldom may,
// and the result then says that the schema went unchecked.
func (r *liveReader) crd(ctx context.Context, kind schema.GroupKind) ([]byte, error) {
	crd := &unstructured.Unstructured{}
	crd.SetGroupVersionKind(crdKind)
	mapping, err := r.view.RESTMapper().RESTMapping(kind)
	if err == nil {
		err = r.view.Get(ctx, client.ObjectKey{Name: mapping.Resource.GroupResource().String()}, crd)
	}
	switch {
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return crd.MarshalJSON()
}
