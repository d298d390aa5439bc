package apiserver

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/usher-k8s/usher/internal/kube/kinds"
)

//go:embed crds
var embedded embed.FS

func embeddedKinds() []schema.GroupKind {
	// The folder is part of the binary.
	entries, _ := embedded.ReadDir("crds")
	found := make([]schema.GroupKind, len(entries))
	for i, entry := range entries {
		found[i] = schema.ParseGroupKind(strings.TrimSuffix(entry.Name(), ".json"))
	}
	return found
}

func indexCRDs(crds [][]byte) map[schema.GroupKind][]byte {
	index := map[schema.GroupKind][]byte{}
	for _, data := range crds {
		var crd struct {
			Spec struct {
				Group string `json:"group"`
				Names struct {
					Kind string `json:"kind"`
				} `json:"names"`
			} `json:"spec"`
		}
		if json.Unmarshal(data, &crd) == nil && crd.Spec.Group != "" && crd.Spec.Names.Kind != "" {
			index[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = data
		}
	}
	return index
}

func (s *Server) loadCRD(kind schema.GroupKind) (*definition, error) {
	data := s.given()[kind]
	if data == nil && s.fetch != nil {
		var err error
		data, err = s.fetch(kind)
		if err != nil {
			return nil, &FetchError{kind, err}
		}
	}
	switch {
	case data != nil:
		return parseCRD(kind, data)
	case slices.Contains(embeddedKinds(), kind):
		data, _ = embedded.ReadFile("crds/" + kind.String() + ".json")
		return loadShared(sharedCRD{kind: kind}, func() (*definition, error) { return parseCRD(kind, data) })
	}
	return s.loadAssumed(kind)
}

// sharedCRD identifies a CRD that is part of the program. The hash is that of an assumed one's text.
type sharedCRD struct {
	kind schema.GroupKind
	hash [sha256.Size]byte
}

// shared maps each sharedCRD to a function that returns its definition. Compiling a CRD's rules takes
// longer than judging an object, and a command may use many Servers.
var shared sync.Map

func loadShared(crd sharedCRD, load func() (*definition, error)) (*definition, error) {
	once, _ := shared.LoadOrStore(crd, sync.OnceValues(load))
	return once.(func() (*definition, error))()
}

func parseCRD(kind schema.GroupKind, data []byte) (*definition, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := json.Unmarshal(data, &crd); err != nil {
		return nil, brokenCRD(kind, err.Error())
	}
	if errs := validateCRDNames(&crd.Spec); len(errs) > 0 {
		return nil, brokenCRD(kind, errs[0].Field+": "+errs[0].Detail)
	}
	return customDefinition(kind, &crd.Spec), nil
}

// FetchError is a failure of Options.Fetch. Unlike the other errors of Kind, it says nothing
// against the object.
type FetchError struct {
	kind schema.GroupKind
	err  error
}

func (e *FetchError) Error() string { return fmt.Sprintf("reading the CRD of %s: %v", e.kind, e.err) }
func (e *FetchError) Unwrap() error { return e.err }

func brokenCRD(kind schema.GroupKind, cause string) error {
	return fmt.Errorf("the CRD of %s is not valid, so correct it first: %s", kind, cause)
}

func customDefinition(kind schema.GroupKind, crd *apiextensionsv1.CustomResourceDefinitionSpec) *definition {
	d := &definition{
		kind: kind, plural: crd.Names.Plural, namespaced: crd.Scope == apiextensionsv1.NamespaceScoped,
		sameShape: crd.Conversion == nil || crd.Conversion.Strategy != apiextensionsv1.WebhookConverter,
		schemas:   map[string]func() (*customSchema, error){},
	}
	for i, version := range crd.Versions {
		if !version.Served {
			continue
		}
		d.versions = append(d.versions, version.Name)
		d.schemas[version.Name] = sync.OnceValues(func() (*customSchema, error) {
			c, errs := newCustomSchema(crd, i)
			if len(errs) > 0 {
				return nil, brokenCRD(kind, errs[0].Field+": "+errs[0].ErrorBody())
			}
			return c, nil
		})
	}
	sortVersions(d.versions)
	return d
}

// customSchema is one version of a CRD.
type customSchema struct {
	version    *apiextensionsv1.CustomResourceDefinitionVersion
	structural *structuralschema.Structural
	values     validation.SchemaValidator
	// rules gives nil when there are none.
	rules     func() *cel.Validator
	published func() (*kinds.Schema, error)
}

func newCustomSchema(crd *apiextensionsv1.CustomResourceDefinitionSpec, index int) (*customSchema, field.ErrorList) {
	c := &customSchema{version: &crd.Versions[index]}
	path := field.NewPath("spec", "versions").Index(index).Child("schema", "openAPIV3Schema")
	failed := func(err error) field.ErrorList { return field.ErrorList{field.Invalid(path, nil, err.Error())} }

	props := &apiextensions.JSONSchemaProps{}
	switch written := c.version.Schema; {
	case crd.PreserveUnknownFields:
		// A CRD that a cluster has kept from v1beta1 need not have a structural schema.
		props = &apiextensions.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	case written == nil || written.OpenAPIV3Schema == nil:
		return nil, field.ErrorList{field.Required(path, "give each version a schema")}
	default:
		if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(written.OpenAPIV3Schema, props, nil); err != nil {
			return nil, failed(err)
		}
	}
	structural, err := structuralschema.NewStructural(props)
	if err != nil {
		return nil, failed(err)
	}
	if errs := structuralschema.ValidateStructural(path, structural); len(errs) > 0 {
		return nil, errs
	}
	// Pruning changes the defaults, which structural shares with props.
	c.structural = structural.DeepCopy()
	if err := defaulting.PruneDefaults(c.structural); err != nil {
		return nil, failed(err)
	}
	c.values, _, err = validation.NewSchemaValidator(props)
	if err != nil {
		return nil, failed(err)
	}
	c.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(c.structural, true, celconfig.PerCallLimit) })
	c.published = sync.OnceValues(c.publish)
	return c, nil
}

func validateCRDNames(crd *apiextensionsv1.CustomResourceDefinitionSpec) (errs field.ErrorList) {
	spec := field.NewPath("spec")
	if !strings.Contains(crd.Group, ".") {
		errs = append(errs, field.Invalid(spec.Child("group"), crd.Group, "must be a domain with a dot, such as example.com"))
	}
	if crd.Names.Kind == "" {
		errs = append(errs, field.Required(spec.Child("names", "kind"), "name the kind"))
	}
	if crd.Names.Plural == "" {
		errs = append(errs, field.Required(spec.Child("names", "plural"), "give the plural in lower case"))
	}
	if len(crd.Versions) == 0 {
		errs = append(errs, field.Required(spec.Child("versions"), "list at least one version"))
	}
	return append(errs, oneOf(spec.Child("scope"), crd.Scope, apiextensionsv1.NamespaceScoped, apiextensionsv1.ClusterScoped)...)
}
