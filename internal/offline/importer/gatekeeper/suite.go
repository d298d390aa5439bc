package gatekeeper

import (
	"fmt"
	"regexp"

	authenticationv1 "k8s.io/api/authentication/v1"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// SuiteGroup is the API group of the files that `gator verify` runs.
const SuiteGroup = "test.gatekeeper.sh"

type suiteFile struct {
	Tests []struct {
		Name       string     `json:"name"`
		Constraint string     `json:"constraint"`
		Expansion  string     `json:"expansion"`
		Skip       bool       `json:"skip"`
		Invalid    bool       `json:"invalid"`
		Cases      []testCase `json:"cases"`
	} `json:"tests"`
}

type testCase struct {
	Name       string   `json:"name"`
	Object     string   `json:"object"`
	Inventory  []string `json:"inventory"`
	Skip       bool     `json:"skip"`
	Assertions []struct {
		// Violations is yes, no or a number.
		Violations any    `json:"violations"`
		Message    string `json:"message"`
	} `json:"assertions"`
}

// ReadSuite reads a test suite of gator.
func ReadSuite(file string, data []byte) (*source.Suite, error) {
	var content suiteFile
	if err := yaml.Unmarshal(data, &content); err != nil {
		return nil, err
	}
	suite := &source.Suite{File: file}
	for i, test := range content.Tests {
		content.Tests[i].Constraint = suite.Path(test.Constraint)
		if test.Expansion != "" {
			suite.Fixtures = append(suite.Fixtures, suite.Path(test.Expansion))
		}
		for _, c := range test.Cases {
			suite.Fixtures = append(suite.Fixtures, suite.Path(c.Object))
		}
	}
	suite.Cases = func(conversion *source.Conversion) (cases []source.Case, _ error) {
		for _, test := range content.Tests {
			if test.Skip || test.Invalid || test.Constraint != conversion.RealFile {
				continue
			}
			for _, from := range test.Cases {
				converted, err := from.convert(suite)
				if err != nil {
					return nil, fmt.Errorf("case %s: %w", from.Name, err)
				}
				if test.Expansion != "" {
					converted.Unsupported = "an ExpansionTemplate"
				}
				if !from.Skip {
					cases = append(cases, converted)
				}
			}
		}
		return cases, nil
	}
	return suite, nil
}

func (t *testCase) convert(suite *source.Suite) (source.Case, error) {
	c := source.Case{Name: t.Name}
	objects, err := source.ReadObjects(suite.Path(t.Object))
	if err != nil {
		return c, err
	} else if len(objects) != 1 {
		return c, fmt.Errorf("%s must hold one object", t.Object)
	}
	if c.Object = objects[0]; c.Object["kind"] == "AdmissionReview" {
		if err := readReview(&c); err != nil {
			return c, err
		}
	}
	for _, name := range t.Inventory {
		if objects, err = source.ReadObjects(suite.Path(name)); err != nil {
			return c, err
		}
		c.Context = append(c.Context, objects...)
	}
	for _, assertion := range t.Assertions {
		// A Policy reports a rule once, so only whether there are violations carries over.
		count := fmt.Sprint(assertion.Violations)
		claim := source.Claim{IsBroken: count != "no" && count != "false" && count != "0"}
		if assertion.Message != "" {
			if claim.Message, err = regexp.Compile(assertion.Message); err != nil {
				return c, err
			}
		}
		c.Claims = append(c.Claims, claim)
	}
	return c, nil
}

// readReview replaces an AdmissionReview by its request.
func readReview(c *source.Case) error {
	var review struct {
		Request struct {
			Operation source.Operation           `json:"operation"`
			Object    map[string]any             `json:"object"`
			OldObject map[string]any             `json:"oldObject"`
			UserInfo  *authenticationv1.UserInfo `json:"userInfo"`
		} `json:"request"`
	}
	if err := quantity.FromUnstructured(c.Object, &review); err != nil {
		return err
	}
	request := review.Request
	c.Object, c.OldObject, c.User = request.Object, request.OldObject, request.UserInfo
	switch {
	case request.Operation == source.Delete && c.OldObject == nil:
		c.Object, c.OldObject = nil, c.Object
	case request.Operation == source.Delete:
		c.Object = nil
	case request.Operation == source.Update && c.OldObject == nil:
		c.OldObject = source.Before(c.Object)
	}
	return nil
}
