package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view"
)

// ParamMapping says which resource holds the policy's parameters. It is nil if it reads none.
func (p *Policy) ParamMapping(cluster view.View) (*meta.RESTMapping, error) {
	if p.Spec.ParamKind == nil || p.Spec.ParamRef == nil {
		return nil, nil
	}
	kind := schema.FromAPIVersionAndKind(p.Spec.ParamKind.APIVersion, p.Spec.ParamKind.Kind)
	mapping, err := cluster.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) && !view.IsUnknown(err) {
		return nil, fmt.Errorf("paramKind is not served; install its CRD: %w", err)
	}
	return mapping, err
}

// Params returns the objects that the policy runs with, for a request in namespace, in name
// order. A policy without parameters runs once, with nil.
func (p *Policy) Params(ctx context.Context, cluster view.View, namespace string) ([]map[string]any, error) {
	mapping, err := p.ParamMapping(cluster)
	if mapping == nil {
		return []map[string]any{nil}, err
	}
	ref := p.Spec.ParamRef
	switch namespace = cmp.Or(ref.Namespace, namespace); {
	case mapping.Scope.Name() == meta.RESTScopeNameNamespace && namespace == "":
		return nil, errors.New("the object is in no namespace, so paramRef needs one")
	case mapping.Scope.Name() == meta.RESTScopeNameRoot && ref.Namespace != "":
		return nil, fmt.Errorf("%s is cluster-scoped; remove paramRef.namespace", mapping.GroupVersionKind.Kind)
	case mapping.Scope.Name() == meta.RESTScopeNameRoot:
		namespace = ""
	}

	found, err := p.readParams(ctx, cluster, mapping.GroupVersionKind, namespace)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 && ref.ParameterNotFoundAction != admissionregistrationv1.AllowAction {
		return nil, fmt.Errorf("%s is missing; create it", p.describeParams(namespace))
	}
	slices.SortFunc(found, func(a, b unstructured.Unstructured) int { return cmp.Compare(a.GetName(), b.GetName()) })
	params := make([]map[string]any, len(found))
	for i := range found {
		params[i] = found[i].Object
	}
	return params, nil
}

func (p *Policy) readParams(ctx context.Context, cluster view.View, kind schema.GroupVersionKind, namespace string) ([]unstructured.Unstructured, error) {
	if name := p.Spec.ParamRef.Name; name != "" {
		var param unstructured.Unstructured
		param.SetGroupVersionKind(kind)
		if err := cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &param); err != nil {
			return nil, explain(client.IgnoreNotFound(err))
		}
		return []unstructured.Unstructured{param}, nil
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := cluster.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: p.paramSelector}, view.Parameters)
	return list.Items, explain(err)
}

func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("reading its parameters: %w; grant Usher get, list and watch on them", err)
	}
	return fmt.Errorf("reading its parameters: %w", err)
}

func (p *Policy) describeParams(namespace string) string {
	text := fmt.Sprintf("its parameter, %s %q", p.Spec.ParamKind.Kind, p.Spec.ParamRef.Name)
	if p.Spec.ParamRef.Name == "" {
		text = fmt.Sprintf("its parameter, a %s with labels %q", p.Spec.ParamKind.Kind, p.paramSelector)
	}
	if namespace != "" {
		text += " in namespace " + namespace
	}
	return text + ","
}

// CheckParams says why the policy's parameters cannot be read, as far as that does not depend on
// a request's namespace.
func (p *Policy) CheckParams(ctx context.Context, cluster view.View) error {
	mapping, err := p.ParamMapping(cluster)
	if mapping == nil {
		return err
	}
	if p.Spec.ParamRef.Namespace != "" || mapping.Scope.Name() == meta.RESTScopeNameRoot {
		_, err = p.Params(ctx, cluster, "")
		return err
	}
	_, err = p.readParams(ctx, cluster, mapping.GroupVersionKind, metav1.NamespaceDefault)
	return err
}
