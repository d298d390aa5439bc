package apiserver

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// A cluster may have a newer CRD than one of Options.Assumed. So a field or a choice that such a CRD lacks
// is refused only if it is a slip of the pen, and is undecided otherwise.

const assumedFix = "if a newer release has it, add the cluster's CRD to the input, or name it with --schemas"

// loadAssumed returns nil for a kind that is not assumed.
func (s *Server) loadAssumed(kind schema.GroupKind) (*definition, error) {
	if s.assumed[kind] == nil {
		return nil, nil
	}
	data, err := s.assumed[kind]()
	if err != nil {
		return nil, &FetchError{kind, err}
	}
	return loadShared(sharedCRD{kind, sha256.Sum256(data)}, func() (*definition, error) { return parseAssumed(kind, data) })
}

func parseAssumed(kind schema.GroupKind, data []byte) (*definition, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := json.Unmarshal(data, &crd); err != nil {
		return nil, &FetchError{kind, err}
	}
	d := customDefinition(kind, &crd.Spec)
	d.assumed, d.sameShape = true, false
	for _, version := range crd.Spec.Versions {
		if version.Schema == nil {
			delete(d.schemas, version.Name)
		}
	}
	return d, nil
}

// withoutSchema is a version of an assumed kind that is older or newer than its schemas.
func (d *definition) withoutSchema(gvk schema.GroupVersionKind) Kind {
	kind := Kind{GVK: gvk, Resource: gvk.GroupVersion().WithResource(d.plural), Namespaced: d.namespaced, assumed: true}
	if !slices.Contains(d.versions, gvk.Version) {
		kind.preferred = d.versions[0]
	}
	return kind
}

// DoubtedVersion says why no cluster is known to serve this version of an assumed kind. For any other it returns "".
func (k Kind) DoubtedVersion() string {
	if k.preferred == "" {
		return ""
	}
	return fmt.Sprintf("%s is not known to be served as %s; use apiVersion: %s/%s, or %s", k.GVK.Kind, k.GVK.GroupVersion(), k.GVK.Group, k.preferred, assumedFix)
}

// mayBeNewerField reports whether it left an unknown field undecided.
func (d *decoder) mayBeNewerField(parent fieldpath.Path, name string, known []string) bool {
	if !d.kind.assumed || suggest.Slip(name, known) != "" || strings.HasPrefix(parent.Child(name).String(), "metadata.") {
		return false
	}
	d.Undecided = append(d.Undecided, fmt.Sprintf("%s: %s; %s", parent.Child(name), strings.TrimSuffix(unknownField(name, known), "?"), assumedFix))
	return true
}

// withoutNewerChoices leaves undecided the values that an enum lacks, and returns the other errors.
func (d *decoder) withoutNewerChoices(errs field.ErrorList) field.ErrorList {
	if !d.kind.assumed || d.encrypted {
		return errs
	}
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		written, isText := err.BadValue.(string)
		if err.Type != field.ErrorTypeNotSupported || !isText || written == "" || suggest.Slip(written, strings.Split(err.Detail, `"`)) != "" {
			return false
		}
		d.Undecided = append(d.Undecided, fmt.Sprintf("%s: is not among the %s; %s", err.Field, err.Detail, assumedFix))
		return true
	})
}
