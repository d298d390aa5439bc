package apiserver

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	corevalidation "k8s.io/kubernetes/pkg/apis/core/validation"
	"k8s.io/kubernetes/pkg/registry/admissionregistration/resolver"
)

// noResolver is required by strategies that use it only if they have an authorizer.
var noResolver = resolver.ResourceResolverFunc(func(schema.GroupVersionKind) (schema.GroupVersionResource, error) {
	return schema.GroupVersionResource{}, errors.ErrUnsupported
})

// adminNamespaces answers the one question that strategies ask about a namespace: whether claims in it
// may have admin access to devices. It says yes, with a warning.
type adminNamespaces struct {
	corev1client.NamespaceInterface
}

func (adminNamespaces) Get(ctx context.Context, name string, _ metav1.GetOptions) (*corev1.Namespace, error) {
	const label = resourcev1.DRAAdminNamespaceLabelKey
	warning.AddWarning(ctx, "", fmt.Sprintf("adminAccess is refused unless namespace %s has the label %s=true", name, label))
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: "true"}}}, nil
}

// unstored stands in for the strategy of a kind that has none.
type unstored struct {
	namespaced bool
	// validate may be nil.
	validate func(context.Context, runtime.Object) field.ErrorList
}

func validateAs[T runtime.Object](validate func(context.Context, *runtime.Scheme, T) field.ErrorList) func(context.Context, runtime.Object) field.ErrorList {
	return func(ctx context.Context, object runtime.Object) field.ErrorList {
		return validate(ctx, legacyscheme.Scheme, object.(T))
	}
}

func validateBinding(_ context.Context, object runtime.Object) field.ErrorList {
	return corevalidation.ValidatePodBinding(object.(*core.Binding))
}
