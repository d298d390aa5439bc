// Package policytest runs the tests that users write for their policies.
package policytest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
	sigsjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// suite is a test file.
type suite struct {
	// Policies are paths from the file's folder. NAME.test.yaml defaults to NAME.yaml.
	Policies []string          `json:"policies"`
	Context  []json.RawMessage `json:"context"`
	Tests    []testCase        `json:"tests"`
}

type testCase struct {
	Name string `json:"name"`
	// With both objects the request is an update, and with only the old one a deletion.
	Object    json.RawMessage `json:"object"`
	OldObject json.RawMessage `json:"oldObject"`
	User      *struct {
		Username string   `json:"username"`
		Groups   []string `json:"groups"`
	} `json:"user"`
	Context []json.RawMessage `json:"context"`
	Expect  expectation       `json:"expect"`
}

type expectation struct {
	Verdict string `json:"verdict"`
	// Rules, if set, are exactly the broken ones, each as rule or as policy/rule.
	Rules []string `json:"rules"`
	// Messages must each be a part of some message.
	Messages []string `json:"messages"`
	// Fields map paths to their values after mutation. Null means absent.
	Fields map[string]any `json:"fields"`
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
	unknown, err := sigsjson.UnmarshalStrict(data, s)
	if err := errors.Join(append(unknown, err)...); err != nil {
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

func (t *testCase) validate() error {
	switch {
	case t.Name == "":
		return errors.New("needs a name")
	case t.Object == nil && t.OldObject == nil:
		return errors.New("needs an object, an oldObject, or both")
	case !slices.Contains([]string{allow, warn, deny, undecided}, t.Expect.Verdict):
		return fmt.Errorf("expect.verdict is %q; use Allow, Warn, Deny or Undecided", t.Expect.Verdict)
	}
	for text := range t.Expect.Fields {
		if _, err := fieldpath.Parse(text); err != nil {
			return fmt.Errorf("expect.fields: %w", err)
		}
	}
	return nil
}

// context returns the policies and the objects that all the suite's tests share.
func (s *suite) context(ctx context.Context, file string, renderers []manifest.Renderer) ([]manifest.Entry, error) {
	paths := []string{testFileSuffix.ReplaceAllString(file, "$1")}
	if len(s.Policies) > 0 || paths[0] == file {
		paths = nil
	}
	for _, path := range s.Policies {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(file), path)
		}
		paths = append(paths, path)
	}
	input, err := manifest.Read(ctx, paths, manifest.Options{Renderers: renderers})
	if err != nil {
		return nil, err
	}
	return append(input.Entries, parse("context", s.Context...)...), nil
}

func parse(name string, objects ...json.RawMessage) (entries []manifest.Entry) {
	for _, object := range objects {
		if object != nil {
			entries = append(entries, manifest.Parse(name, object).Entries...)
		}
	}
	return entries
}
