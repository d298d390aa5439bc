package kyverno

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// SuiteGroup is the API group of the files that `kyverno test` runs.
const SuiteGroup = "cli.kyverno.io"

type testFile struct {
	Policies       []string     `json:"policies"`
	Resources      []string     `json:"resources"`
	ParamResources []string     `json:"paramResources"`
	Exceptions     []string     `json:"exceptions"`
	Results        []testResult `json:"results"`
	Variables      string       `json:"variables"`
	Values         testValues   `json:"values"`
	UserInfo       string       `json:"userinfo"`
	Context        string       `json:"context"`
}

type testResult struct {
	Policy    string   `json:"policy"`
	Rule      string   `json:"rule"`
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace"`
	Resource  string   `json:"resource"`
	Resources []string `json:"resources"`
	Result    string   `json:"result"`
	Status    string   `json:"status"`

	PatchedResource  string `json:"patchedResource"`
	PatchedResources string `json:"patchedResources"`
}

type testValues struct {
	GlobalValues map[string]any `json:"globalValues"`
	Policies     []struct {
		Rules     []any `json:"rules"`
		Resources []struct {
			Name   string         `json:"name"`
			Values map[string]any `json:"values"`
		} `json:"resources"`
	} `json:"policies"`
	NamespaceSelector []struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels"`
	} `json:"namespaceSelector"`
	Namespaces []map[string]any `json:"namespaces"`
}

// suite is a test file with what it sets up for all its cases.
type suite struct {
	*source.Suite
	testFile
	shared source.Case
}

// ReadSuite reads a test of Kyverno's command line.
func ReadSuite(file string, data []byte) (*source.Suite, error) {
	s := &suite{Suite: &source.Suite{File: file}}
	if err := yaml.Unmarshal(data, &s.testFile); err != nil {
		return nil, err
	}
	fixtures := slices.Concat(s.Resources, []string{s.Variables, s.UserInfo, s.Context})
	for _, result := range s.Results {
		fixtures = append(fixtures, result.PatchedResource, result.PatchedResources)
	}
	var policies []string
	for _, name := range s.Policies {
		policies = append(policies, s.Path(name))
	}
	for _, name := range fixtures {
		if name != "" && !slices.Contains(policies, s.Path(name)) {
			s.Fixtures = append(s.Fixtures, s.Path(name))
		}
	}
	s.Cases = func(c *source.Conversion) ([]source.Case, error) {
		if !slices.ContainsFunc(policies, func(path string) bool {
			return c.RealFile == path || strings.HasPrefix(c.RealFile, path+string(filepath.Separator))
		}) {
			return nil, nil
		}
		own := *s
		return own.cases(c)
	}
	return s.Suite, nil
}

func (s *suite) readAll(names []string) (all []map[string]any, _ error) {
	for _, name := range names {
		objects, err := source.ReadObjects(s.Path(name))
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

func (s *suite) decode(name string, into any) error {
	if name == "" {
		return nil
	}
	data, err := source.ReadFile(s.Path(name))
	if err != nil {
		return err
	}
	return yaml.Unmarshal(data, into)
}

func (s *suite) setUp(c *source.Conversion) (err error) {
	var user struct {
		UserInfo            *authenticationv1.UserInfo
		Roles, ClusterRoles []string
	}
	if s.Variables != "" {
		s.Values = testValues{}
	}
	if err := cmp.Or(s.decode(s.Variables, &s.Values), s.decode(s.UserInfo, &user)); err != nil {
		return err
	}
	s.shared.User = user.UserInfo
	s.shared.Context, err = s.readAll(s.ParamResources)
	for _, namespace := range s.Values.NamespaceSelector {
		s.shared.Context = append(s.shared.Context, source.NamespaceNamed(namespace.Name, namespace.Labels))
	}
	for _, namespace := range s.Values.Namespaces {
		object := source.NamespaceNamed("", nil)
		maps.Copy(object, namespace)
		s.shared.Context = append(s.shared.Context, object)
	}
	var exceptions []string
	for _, name := range s.Exceptions {
		exceptions = append(exceptions, s.Path(name))
	}
	slices.Sort(exceptions)
	switch {
	case !slices.Equal(slices.Compact(exceptions), slices.Compact(slices.Sorted(slices.Values(c.ExceptionFiles)))):
		s.shared.Unsupported = "other exceptions than the input"
	case s.Context != "":
		s.shared.Unsupported = "a context file"
	case len(user.Roles)+len(user.ClusterRoles) > 0:
		s.shared.Unsupported = "roles without their bindings"
	}
	return err
}

// cases returns one for each object that the results name, with all that they say of it.
func (s *suite) cases(c *source.Conversion) ([]source.Case, error) {
	objects, err := s.readAll(s.Resources)
	if err := cmp.Or(err, s.setUp(c)); err != nil {
		return nil, err
	}
	cases := make([]source.Case, len(objects))
	for _, result := range s.Results {
		if result.Policy != c.From.Name && result.Policy != c.From.Namespace+"/"+c.From.Name {
			continue
		}
		for _, name := range result.names() {
			named := result.find(objects, name)
			for _, i := range named {
				if cases[i].Name == "" {
					cases[i] = s.newCase(objects[i])
				}
				if name != "" && len(named) > 1 {
					cases[i].Unsupported = "several objects of one name"
				}
				if err := s.addResult(&cases[i], result, c); err != nil {
					return nil, err
				}
			}
		}
	}
	return slices.DeleteFunc(cases, func(c source.Case) bool { return len(c.Claims) == 0 }), nil
}

// names has an empty one if the result is about every object.
func (r *testResult) names() []string {
	if len(r.Resources) > 0 {
		return r.Resources
	}
	return []string{r.Resource}
}

// find returns the positions of the objects that a result names as name or namespace/name.
func (r *testResult) find(objects []map[string]any, name string) (found []int) {
	namespace := r.Namespace
	if before, after, has := strings.Cut(name, "/"); has {
		namespace, name = before, after
	}
	kind := r.Kind[strings.LastIndex(r.Kind, "/")+1:]
	for i, object := range objects {
		u := unstructured.Unstructured{Object: object}
		own := cmp.Or(u.GetNamespace(), metav1.NamespaceDefault)
		if cmp.Or(kind, u.GetKind()) == u.GetKind() && cmp.Or(name, u.GetName()) == u.GetName() && cmp.Or(namespace, own) == own {
			found = append(found, i)
		}
	}
	return found
}

func (s *suite) newCase(object map[string]any) source.Case {
	u, c := unstructured.Unstructured{Object: object}, s.shared
	c.Name, c.Object = u.GetKind()+" "+strings.TrimPrefix(u.GetNamespace()+"/", "/")+u.GetName(), object
	values := map[string]any{}
	maps.Copy(values, s.Values.GlobalValues)
	for _, policy := range s.Values.Policies {
		for _, resource := range policy.Resources {
			if resource.Name == u.GetName() {
				maps.Copy(values, resource.Values)
			}
		}
		if len(policy.Rules) > 0 {
			c.Unsupported = "values for variables"
		}
	}
	const operationVariable = "request.operation"
	switch source.Operation(fmt.Sprint(values[operationVariable])) {
	case source.Delete:
		c.Object, c.OldObject = nil, object
	case source.Update:
		c.OldObject, c.Unsupported = source.Before(object), "an update without the old object"
	}
	if delete(values, operationVariable); len(values) > 0 {
		c.Unsupported = "values for variables"
	}
	return c
}

func (s *suite) addResult(c *source.Case, r testResult, conversion *source.Conversion) error {
	outcome, patchedFile := cmp.Or(r.Result, r.Status), cmp.Or(r.PatchedResources, r.PatchedResource)
	if len(conversion.Policies[0].Spec.Mutations) == 0 {
		rule := strings.TrimPrefix(strings.TrimPrefix(r.Rule, generatedCronJobPrefix), generatedPrefix)
		if len(conversion.Rules) > 0 && conversion.Rules[rule] == nil {
			c.Unsupported = "a rule that the policy lacks"
		}
		c.Claims = append(c.Claims, source.Claim{Rule: rule, IsBroken: outcome != "pass" && outcome != "skip"})
		return nil
	}
	// For a mutation, fail says only that the object is not the patched one.
	if outcome != "pass" && outcome != "skip" {
		return nil
	}
	if len(s.Policies) > 1 || len(c.Claims) > 0 {
		c.Unsupported = "several policies or results for one object"
	}
	c.Claims = append(c.Claims, source.Claim{})
	if outcome == "skip" {
		c.Mutated = c.Object
	} else if patchedFile != "" {
		patched, err := s.readAll([]string{patchedFile})
		if err != nil {
			return err
		}
		u := unstructured.Unstructured{Object: c.Object}
		if found := (&testResult{Kind: u.GetKind()}).find(patched, u.GetName()); len(found) > 0 {
			c.Mutated = patched[found[0]]
		}
	}
	return nil
}
