package check

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/admission/view"
)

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
	for _, files := range []index{m.files.context, m.files.input} {
		ids := files.list(kind, metav1.NamespaceAll)
		if len(ids) == 0 {
			continue
		}
		it := files.items[ids[0]][0]
		gvk := kind.WithVersion(cmp.Or(cmp.Or(versions...), it.gvk.Version))
		return &meta.RESTMapping{Resource: gvk.GroupVersion().WithResource(it.kind.Resource.Resource), GroupVersionKind: gvk, Scope: meta.RESTScopeNamespace}, nil
	}
	if m.files.live != nil {
		return m.files.live.view.RESTMapper().RESTMapping(kind, versions...)
	}
	return nil, view.Unknown("the input has no %s and no CRD for it; add them, or use --cluster", kind)
}
