package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/policytest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// suiteFile, test and expectation are what `usher test` reads.
type suiteFile struct {
	Policies []string          `json:"policies"`
	Context  []json.RawMessage `json:"context,omitempty"`
	Tests    []*test           `json:"tests"`
}

type test struct {
	Name      string                     `json:"name"`
	AsWritten bool                       `json:"asWritten,omitempty"`
	User      *authenticationv1.UserInfo `json:"user,omitempty"`
	Context   []map[string]any           `json:"context,omitempty"`
	OldObject map[string]any             `json:"oldObject,omitempty"`
	Object    map[string]any             `json:"object,omitempty"`
	Expect    expectation                `json:"expect"`
}

type expectation struct {
	Verdict  string         `json:"verdict,omitempty"`
	Rules    []string       `json:"rules,omitzero"`
	Messages []string       `json:"messages,omitempty"`
	Object   map[string]any `json:"object,omitempty"`
}

// These say why a test that gives another result proves nothing against the Policies.
var (
	errUndecided = errors.New("it cannot be decided without a cluster")
	errRefused   = errors.New("an API server would refuse its object")
)

// tester runs the tests of one policy.
type tester struct {
	*Imported
	trial *policytest.Trial
	// exempt are the namespaces in which no Policy applies to built-in kinds.
	exempt []string
}

// newTester also returns the objects of the input that the Policies need in a test: parameters and CRDs.
func (im *importer) newTester(imported *Imported) (_ *tester, shared []json.RawMessage) {
	entries := im.schemasFor(imported.YAML)
	for _, o := range im.Objects {
		if slices.ContainsFunc(imported.Policies, func(p *v1alpha1.Policy) bool {
			return p.Spec.ParamKind != nil && *p.Spec.ParamKind == v1alpha1.ParamKind{APIVersion: o.APIVersion, Kind: o.Kind} && o.Kind != "Secret"
		}) {
			entries = append(entries, manifest.Entry{Object: o})
		}
	}
	for _, entry := range entries {
		shared = append(shared, entry.Object.JSON)
	}
	trial := policytest.NewTrial(im.settings, append(entries, manifest.Parse(imported.File, imported.YAML).Entries...))
	return &tester{imported, trial, im.settings.Exemptions.AllNamespaces()}, shared
}

// convertTests fails if the Policies give another result than one of their source's tests expects.
func (im *importer) convertTests(ctx context.Context, imported *Imported) error {
	var t *tester
	file, names := suiteFile{Policies: []string{"../" + imported.File + ".yaml"}}, map[string]bool{}
	for _, suite := range im.Suites {
		cases, err := suite.Cases(imported.Conversion)
		if err != nil {
			imported.Note("the tests of %s are not converted: %v", suite.File, err)
		}
		for _, c := range cases {
			if t == nil {
				t, file.Context = im.newTester(imported)
			}
			c = t.complete(c)
			switch converted, err := t.convert(ctx, c); {
			case err == nil:
				converted.Name = source.Unique(converted.Name, names)
				file.Tests = append(file.Tests, converted)
			case errors.Is(err, errUndecided), errors.Is(err, errRefused):
				imported.Note("the test %q is not converted: %v", c.Name, err)
			case c.Unsupported != "":
				imported.Note("the test %q is not converted, as it rests on %s", c.Name, c.Unsupported)
			default:
				return fmt.Errorf("as a Policy it fails the test %q of %s: %w; if the test is wrong, correct it or pass its file to --exclude", c.Name, suite.File, err)
			}
		}
	}
	if imported.Tests = len(file.Tests); imported.Tests == 0 {
		return nil
	}
	if slices.ContainsFunc(file.Tests, func(t *test) bool { return t.AsWritten }) {
		imported.Note("some tests hold only with asWritten, since an API server would refuse their objects or set defaults on them")
	}
	var err error
	imported.Suite, err = toYAML(file)
	return err
}

// complete gives a case the user and the namespace that the Policies read, where the other engine made them up.
func (t *tester) complete(c source.Case) source.Case {
	object := &unstructured.Unstructured{Object: c.Object}
	if c.Object == nil {
		object.Object = c.OldObject
	}
	if exempt := object.GetNamespace(); slices.Contains(t.exempt, exempt) {
		t.Note("a test's object is moved out of %s, in which no Policy applies to built-in kinds", exempt)
		c.Object, c.OldObject, c.Mutated = inDefaultNamespace(c.Object), inDefaultNamespace(c.OldObject), inDefaultNamespace(c.Mutated)
		c.Name, c.Unsupported = strings.Replace(c.Name, exempt+"/", "", 1), "the namespace "+exempt
		return t.complete(c)
	}
	var readsUser, readsNamespace bool
	for _, p := range t.Policies {
		readsUser = readsUser || source.Mentions(&p.Spec, "userInfo")
		readsNamespace = readsNamespace || source.Mentions(&p.Spec, "namespaceObject") || slices.ContainsFunc(source.Requirements(p.Spec.MatchConstraints.NamespaceSelector),
			func(r metav1.LabelSelectorRequirement) bool { return r.Key != corev1.LabelMetadataName })
	}
	for _, lookup := range t.Policies[0].Spec.Lookups {
		// Offline, a look-up is undecided unless some object of its kind is given.
		if lookup.APIVersion == rbacv1.SchemeGroupVersion.String() && strings.HasSuffix(lookup.Kind, "Binding") {
			c.Context = append(slices.Clip(c.Context), map[string]any{
				"apiVersion": lookup.APIVersion, "kind": lookup.Kind, "metadata": map[string]any{"name": "for-nobody"},
				"roleRef": map[string]any{"apiGroup": rbacv1.GroupName, "kind": "ClusterRole", "name": "view"},
			})
		}
	}
	if readsUser && c.User == nil {
		c.User, c.Unsupported = &authenticationv1.UserInfo{Username: "someone"}, cmp.Or(c.Unsupported, "a request without a user")
	}
	name := cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
	if readsNamespace && object.GetKind() != "Namespace" && !slices.ContainsFunc(c.Context, func(o map[string]any) bool {
		return o["kind"] == "Namespace" && (&unstructured.Unstructured{Object: o}).GetName() == name
	}) {
		c.Context = append(slices.Clip(c.Context), source.NamespaceNamed(name, nil))
	}
	return c
}

func inDefaultNamespace(object map[string]any) map[string]any {
	if object == nil {
		return nil
	}
	moved := (&unstructured.Unstructured{Object: object}).DeepCopy()
	moved.SetNamespace("")
	return moved.Object
}

// convert returns the first form of a case that gives its result. Other engines test objects as they are
// written, and workloads by their templates.
func (t *tester) convert(ctx context.Context, c source.Case) (*test, error) {
	usual := test{Name: c.Name, User: c.User, Context: c.Context, OldObject: c.OldObject, Object: c.Object, Expect: expectation{Object: c.Mutated}}
	written := usual
	written.AsWritten = true
	forms := []*test{&usual, &written}
	if pod := podOf(c.Object); pod != nil && t.coversWorkloads() && c.OldObject == nil {
		template := usual
		template.Name, template.Object, template.Expect.Object = "the pod of "+c.Name, pod, podOf(c.Mutated)
		writtenTemplate := template
		writtenTemplate.AsWritten = true
		forms = append(forms, &template, &writtenTemplate)
	}
	var errs []error
	for _, form := range forms {
		err := t.settle(ctx, form, c.Claims)
		if err == nil {
			return form, nil
		}
		errs = append(errs, err)
	}
	if errors.Is(errs[0], errRefused) {
		return nil, errs[0]
	}
	return nil, errs[1]
}

// coversWorkloads reports whether the Policies reach workloads only through their pods.
func (t *tester) coversWorkloads() bool {
	return slices.ContainsFunc(t.Policies, func(p *v1alpha1.Policy) bool {
		return p.Spec.PodTemplates != v1alpha1.PodTemplatesIgnore && policy.Outline(p).CoversPodWrites()
	})
}

// podOf returns a workload's template as a Pod, or nil.
func podOf(workload map[string]any) map[string]any {
	for _, path := range [][]string{{"spec", "template"}, {"spec", "jobTemplate", "spec", "template"}} {
		if template, found, _ := unstructured.NestedMap(workload, path...); found {
			pod, owner := &unstructured.Unstructured{Object: template}, &unstructured.Unstructured{Object: workload}
			if template["metadata"] == nil {
				delete(template, "metadata")
			}
			pod.SetAPIVersion("v1")
			pod.SetKind("Pod")
			pod.SetName(owner.GetName())
			pod.SetNamespace(owner.GetNamespace())
			return pod.Object
		}
	}
	return nil
}

// settle runs a test, and if the result bears out the claims, makes that what the test expects. The
// claims say less than a test does: they do not tell apart the expressions of one rule.
func (t *tester) settle(ctx context.Context, form *test, claims []source.Claim) error {
	found, err := t.observe(ctx, form)
	if err != nil {
		return err
	}
	if len(found.Undecided) > 0 {
		return fmt.Errorf("%w: %s", errUndecided, found.Undecided[0])
	}
	expect := expectation{Verdict: found.Verdict, Rules: []string{}, Object: form.Expect.Object}
	for _, v := range found.Violations {
		if v.Policy == "" {
			return fmt.Errorf("%w: %s", errRefused, v.Violation)
		}
		if name := cmp.Or(v.Rule, v.Policy); !slices.Contains(expect.Rules, name) {
			expect.Rules = append(expect.Rules, name)
		}
		if v.Failed {
			// The other engine's test may expect a denial that comes from an error, such as a missing field.
			expect.Messages = append(expect.Messages, v.Message)
		}
	}
	for _, claim := range claims {
		i := slices.IndexFunc(found.Violations, func(v report.Violation) bool { return t.isAbout(claim, v) })
		switch {
		case i >= 0 && !claim.IsBroken:
			return fmt.Errorf("it must pass, and gives: %s", found.Violations[i].Violation)
		case i < 0 && claim.IsBroken:
			return errors.New("it passes, or gives another message, where it must be a violation")
		case i >= 0 && claim.Message != nil:
			expect.Messages = append(expect.Messages, claim.Message.FindString(found.Violations[i].Message))
		}
	}
	if found.ObjectDiff != "" {
		return fmt.Errorf("the mutated object differs: %s", found.ObjectDiff)
	}
	form.Expect = expect
	return nil
}

func (t *tester) observe(ctx context.Context, form *test) (*policytest.Observation, error) {
	data, err := json.Marshal(form)
	if err != nil {
		return nil, err
	}
	return t.trial.Observe(ctx, data)
}

func (t *tester) isAbout(claim source.Claim, v report.Violation) bool {
	rules, isKnown := t.Rules[claim.Rule]
	return (!isKnown || v.Rule == "" || slices.Contains(rules, v.Rule)) && (claim.Message == nil || claim.Message.MatchString(v.Message))
}
