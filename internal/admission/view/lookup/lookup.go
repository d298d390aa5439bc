// Package lookup holds the objects that a Policy's look-ups read.
package lookup

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/footprint"
	"github.com/usher-k8s/usher/internal/kube/paged"
)

// MaxBytes bounds the memory of one query's objects, and MaxTotalBytes that of all queries.
const (
	MaxBytes      = 128 << 20
	MaxTotalBytes = 192 << 20
)

const pageSize = 500

// ErrTooLarge is the error of a query whose objects do not fit.
var ErrTooLarge = fmt.Errorf("its objects take more memory than the %d MiB of one look-up, or the %d MiB of all; give it a namespace or a selector",
	MaxBytes>>20, MaxTotalBytes>>20)

// Query says which objects a look-up has. Policies with equal queries share them.
type Query struct {
	Kind schema.GroupVersionKind
	// Namespace and Selector are empty for all objects.
	Namespace, Selector string
}

// Objects is the answer to a Query.
type Objects struct {
	*Table
	Namespaced bool
	// ReadByUsher means that they were read with Usher's rights, and not with those of whoever sees the verdict.
	ReadByUsher bool
	// Bytes is the memory that they take, where Read has listed them.
	Bytes int64
	// Unknown, if set, says why the table may lack objects of a namespace, or with none, of any.
	Unknown func(namespace string) error
}

// IsNamespaced fails if the cluster does not serve the query's kind, or has it in no namespace where the query names one.
func (q Query) IsNamespaced(mapper meta.RESTMapper) (bool, error) {
	mapping, err := mapper.RESTMapping(q.Kind.GroupKind(), q.Kind.Version)
	switch {
	case meta.IsNoMatchError(err):
		return false, fmt.Errorf("%w; correct the look-up, or install the kind's CRD", err)
	case err != nil:
		return false, err
	case mapping.Scope.Name() == meta.RESTScopeNameRoot && q.Namespace != "":
		return false, fmt.Errorf("%s is cluster-scoped; remove the look-up's namespace", q.Kind.Kind)
	}
	return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}

// Selects reports whether an object of the query's kind is one of its own.
func (q Query) Selects(object map[string]any) bool {
	u := unstructured.Unstructured{Object: object}
	return (q.Namespace == "" || q.Namespace == u.GetNamespace()) && q.selector().Matches(labels.Set(u.GetLabels()))
}

func (q Query) selector() labels.Selector {
	selector, err := labels.Parse(q.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func (q Query) emptyList() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(q.Kind.GroupVersion().WithKind(q.Kind.Kind + "List"))
	return list
}

// Read lists a query's objects once, a page at a time.
func Read(ctx context.Context, reader client.Reader, mapper meta.RESTMapper, q Query) (*Objects, error) {
	namespaced, err := q.IsNamespaced(mapper)
	if err != nil {
		return nil, err
	}
	var found []map[string]any
	var bytes int64
	err = paged.Each(ctx, reader, q.Namespace, q.emptyList(), pageSize, func(item *unstructured.Unstructured) error {
		object := Trim(q.Kind, item.Object)
		if found, bytes = append(found, object), bytes+footprint.Of(object).InMemory(); bytes > MaxBytes {
			return ErrTooLarge
		}
		return nil
	}, client.MatchingLabelsSelector{Selector: q.selector()})
	if err != nil {
		return nil, err
	}
	return &Objects{Table: NewTable(found...), Namespaced: namespaced, ReadByUsher: true, Bytes: bytes}, nil
}

var (
	managedFields = fieldpath.MustParse("metadata.managedFields")
	lastApplied   = fieldpath.MustParse("metadata.annotations").Child(corev1.LastAppliedConfigAnnotation)

	errSecretValue = errors.New("a look-up has the keys of a Secret, but not their values")
)

// Trim returns an object as a look-up has it: without the two fields that only repeat the others, and with an error in
// place of each value of a Secret, so that no message or mutation can carry one off. It leaves object itself alone.
func Trim(kind schema.GroupVersionKind, object map[string]any) map[string]any {
	object = lastApplied.With(managedFields.With(object, nil), nil)
	if kind.GroupKind() != (schema.GroupKind{Kind: "Secret"}) {
		return object
	}
	object = maps.Clone(object)
	for _, field := range []string{"data", "stringData"} {
		if values, ok := object[field].(map[string]any); ok {
			keys := make(map[string]any, len(values))
			for key := range values {
				keys[key] = errSecretValue
			}
			object[field] = keys
		}
	}
	return object
}
