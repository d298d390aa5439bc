// Package policytest runs the tests that users write for their policies.
package policytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	sigsjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// suite is a test file.
type suite struct {
	// Policies are paths from the file's folder. NAME.test.yaml defaults to NAME.yaml.
	Policies []string   `json:"policies"`
	Context  []source   `json:"context"`
	Tests    []testCase `json:"tests"`
}

type testCase struct {
	Name string `json:"name"`
	// With both objects the request is an update, and with only the old one a deletion.
	Object      source `json:"object"`
	OldObject   source `json:"oldObject"`
	Subresource string `json:"subresource"`
	// Parent is the stored object, for a subresource that takes an object of another kind.
	Parent source                     `json:"parent"`
	User   *authenticationv1.UserInfo `json:"user"`
	// Authorizer is nil if the answers are unknown, and empty if nothing is allowed.
	Authorizer []permission `json:"authorizer"`
	Context    []source     `json:"context"`
	// AsWritten leaves out the API server's steps.
	AsWritten bool        `json:"asWritten"`
	Expect    expectation `json:"expect"`
}

type expectation struct {
	Verdict string `json:"verdict"`
	// Rules, if set, are exactly the broken ones, each as rule or as policy/rule.
	Rules []string `json:"rules"`
	// Messages must each be a part of some message.
	Messages []string `json:"messages"`
	// Fields map paths to their values after mutation. Null means absent.
	Fields map[string]any `json:"fields"`
	// Object is all of the object after mutation.
	Object source `json:"object"`
	// AuditAnnotations map each key, or policy/key, to its value. Null means absent.
	AuditAnnotations map[string]*string `json:"auditAnnotations"`
}

// The verdicts.
const (
	allow     = "Allow"
	warn      = "Warn"
	deny      = "Deny"
	undecided = "Undecided"
)

var testFileSuffix = regexp.MustCompile(`\.test(\.ya?ml)$`)

func findFiles(paths []string) (files []string, err error) {
	for _, root := range paths {
		before := len(files)
		if info, err := os.Stat(root); err != nil {
			return nil, err
		} else if !info.IsDir() {
			files = append(files, root)
			continue
		}
		// The separator makes a link to a folder count as the folder.
		if err := filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && testFileSuffix.MatchString(path) {
				files = append(files, path)
			}
			return err
		}); err != nil {
			return nil, err
		}
		if len(files) == before {
			return nil, fmt.Errorf("%s has no tests; put them in files named NAME.test.yaml", root)
		}
	}
	return files, nil
}

// checkSyntax refuses what would otherwise drop tests in silence: a repeated key, or a second document.
func checkSyntax(data []byte) error {
	decoder := yamlv3.NewDecoder(bytes.NewReader(data))
	for first := true; ; first = false {
		var document any
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case document != nil && !first:
			return errors.New("has more than one YAML document; put all tests in one list, or in separate files")
		}
	}
}

func readSuite(file string) (*suite, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if err := checkSyntax(data); err != nil {
		return nil, err
	}
	data, err = yaml.YAMLToJSON(data)
	if err != nil {
		return nil, err
	}
	s := &suite{}
	if err := decodeStrictly(data, s); err != nil {
		return nil, fmt.Errorf("is not a test file with policies, context and tests: %w", err)
	}
	if len(s.Tests) == 0 {
		return nil, errors.New("has no tests; list them under tests")
	}
	for i, test := range s.Tests {
		if err := test.validate(); err != nil {
			return nil, fmt.Errorf("tests[%d] (%s): %w", i, test.Name, err)
		}
	}
	return s, nil
}

func decodeStrictly(data []byte, into any) error {
	unknown, err := sigsjson.UnmarshalStrict(data, into)
	return errors.Join(append(unknown, err)...)
}

func (t *testCase) validate() error {
	switch {
	case t.Name == "":
		return errors.New("needs a name")
	case !slices.Contains([]string{allow, warn, deny, undecided}, t.Expect.Verdict):
		return fmt.Errorf("expect.verdict is %q; use Allow, Warn, Deny or Undecided", t.Expect.Verdict)
	case t.AsWritten && t.Subresource != "":
		return errors.New("asWritten does not go with a subresource; leave one out")
	case t.Authorizer != nil && t.User == nil:
		return errors.New("has an authorizer, so it needs a user")
	case t.Expect.Object != nil && (t.Object == nil || t.Parent != nil):
		return errors.New("expect.object is for a create or an update of the object itself; use expect.fields, or leave it out")
	}
	for i, p := range t.Authorizer {
		if err := p.validate(field.NewPath("authorizer").Index(i)); err != nil {
			return err
		}
	}
	for text := range t.Expect.Fields {
		if _, err := fieldpath.Parse(text); err != nil {
			return fmt.Errorf("expect.fields: %w", err)
		}
	}
	return t.validateObjects()
}

func (t *testCase) validateObjects() error {
	switch hasBody := apiserver.HasOwnBody(t.Subresource); {
	case hasBody && (t.Parent == nil || t.OldObject != nil):
		return fmt.Errorf("the subresource %s takes the stored object as parent, what is sent as object, and no oldObject", t.Subresource)
	case hasBody:
	case t.Parent != nil:
		return fmt.Errorf("subresource is %q; a parent goes with attach, binding, eviction, exec, portforward, proxy, scale or token", t.Subresource)
	case t.Subresource != "" && (t.Object == nil || t.OldObject == nil):
		return fmt.Errorf("a write to the subresource %s is an update, so it needs an object and an oldObject", t.Subresource)
	case t.Object == nil && t.OldObject == nil:
		return errors.New("needs an object, an oldObject, or both")
	}
	return nil
}

// context returns the policies and the objects that all the suite's tests share.
func (s *suite) context(ctx context.Context, file string, objects *objectReader, renderers []manifest.Renderer) ([]manifest.Entry, error) {
	paths := []string{testFileSuffix.ReplaceAllString(file, "$1")}
	if len(s.Policies) > 0 || paths[0] == file {
		paths = nil
	}
	for _, path := range s.Policies {
		paths = append(paths, objects.path(path))
	}
	input, err := manifest.Read(ctx, paths, manifest.Options{Renderers: renderers})
	if err != nil {
		return nil, err
	}
	shared, err := objects.all("context", s.Context...)
	return append(input.Entries, shared...), err
}
