package source

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// Case is one of a policy's own tests.
type Case struct {
	Name string
	// With both objects the request is an update, and with only the old one a deletion.
	Object, OldObject map[string]any
	// Mutated, if set, is the object that the policy must make.
	Mutated map[string]any
	User    *authenticationv1.UserInfo
	Context []map[string]any
	Claims  []Claim
	// Unsupported names something that the test sets up and the Case lacks, so that its result may differ.
	Unsupported string
}

// Claim says whether a rule is broken.
type Claim struct {
	// Rule is a name in the source, or empty for any rule.
	Rule     string
	IsBroken bool
	// Message, if set, limits the claim to violations whose message it matches.
	Message *regexp.Regexp
}

// Suite is a test file of another engine.
type Suite struct {
	File string
	// Fixtures are the files that hold the objects under test, and so no policy to import.
	Fixtures []string
	// Cases returns the tests of a converted policy.
	Cases func(*Conversion) ([]Case, error)
}

// Path finds a file that the suite names.
func (s *Suite) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return RealPath(filepath.Join(filepath.Dir(s.File), name))
}

// RealPath is the same for all names of a file.
func RealPath(name string) string { return manifest.Named(name).Real }

// ReadFile reads a regular file of a bounded size.
func ReadFile(name string) ([]byte, error) {
	return manifest.Path{Name: name, Real: name}.Read()
}

// ReadObjects returns the objects in a file.
func ReadObjects(name string) (objects []map[string]any, _ error) {
	data, err := ReadFile(name)
	if err != nil {
		return nil, err
	}
	for _, entry := range manifest.Parse(name, data).Entries {
		if entry.Problem != nil {
			return nil, fmt.Errorf("%s:%d: %s", name, entry.Problem.Line, entry.Problem.Message)
		}
		var object map[string]any
		err = errors.Join(err, json.Unmarshal(entry.Object.JSON, &object))
		objects = append(objects, object)
	}
	return objects, err
}

// NamespaceNamed returns a Namespace for a test's context.
func NamespaceNamed(name string, labels map[string]string) map[string]any {
	namespace := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	namespace.SetName(name)
	namespace.SetLabels(labels)
	return namespace.Object
}

// Before returns an earlier version of an object, for a test of an update that gives none. An
// update that changes nothing always passes, and so would test nothing.
func Before(object map[string]any) map[string]any {
	old := (&unstructured.Unstructured{Object: object}).DeepCopy()
	_ = unstructured.SetNestedField(old.Object, "earlier", "metadata", "annotations", "example.com/version") // Bad metadata is refused when it is judged.
	return old.Object
}
