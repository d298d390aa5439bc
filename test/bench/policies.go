package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/nativetest"
)

// onlyLabel names the one policy that is to judge a pod. The API server reports only its first
// denial, so nothing else could show that every copy is enforced.
const onlyLabel = "example.com/only"

var variableUse = regexp.MustCompile(`variables\.(\w+)`)

func libraryPolicy(name string) (*v1alpha1.Policy, error) {
	text, err := os.ReadFile(filepath.Join(controlplane.Root(), "config", "policies", name+".yaml"))
	if err != nil {
		return nil, err
	}
	p := &v1alpha1.Policy{}
	return p, yaml.UnmarshalStrict(text, p)
}

// podSecurity returns count policies of one rule each: the 15 restricted rules and the baseline's
// hostPathVolumes, over and over.
func podSecurity(count int) ([]*v1alpha1.Policy, error) {
	restricted, err := libraryPolicy("pod-security-restricted")
	if err != nil {
		return nil, err
	}
	baseline, err := libraryPolicy("pod-security-baseline")
	if err != nil {
		return nil, err
	}
	rules := slices.Concat(restricted.Spec.Validations,
		slices.DeleteFunc(baseline.Spec.Validations, func(v v1alpha1.Validation) bool { return v.Name != "hostPathVolumes" }))
	policies := make([]*v1alpha1.Policy, count)
	for i := range policies {
		policies[i] = copyOf(restricted, rules[i%len(rules)], i)
	}
	return policies, nil
}

// copyOf has one rule and the variables that it needs. No two copies have a rule or a variable's
// name in common.
func copyOf(library *v1alpha1.Policy, rule v1alpha1.Validation, number int) *v1alpha1.Policy {
	p := &v1alpha1.Policy{TypeMeta: library.TypeMeta}
	p.Name = fmt.Sprintf("p%03d-%s", number, strings.ToLower(strings.ReplaceAll(rule.Name, "_", "-")))
	p.Spec.MatchConstraints = *library.Spec.MatchConstraints.DeepCopy()

	needed := map[string]bool{}
	rename := func(expression string) string {
		return variableUse.ReplaceAllStringFunc(expression, func(use string) string {
			needed[strings.TrimPrefix(use, "variables.")] = true
			return fmt.Sprint(use, number)
		})
	}
	rule.Expression = fmt.Sprintf("(%s) || object.metadata.?labels[?'%s'].orValue('%s') != '%[3]s'", rename(rule.Expression), onlyLabel, p.Name)
	rule.MessageExpression = rename(rule.MessageExpression)
	p.Spec.Validations = []v1alpha1.Validation{rule}
	// A variable uses only those before it.
	for _, variable := range slices.Backward(library.Spec.Variables) {
		if needed[variable.Name] {
			variable.Name, variable.Expression = fmt.Sprint(variable.Name, number), rename(variable.Expression)
			p.Spec.Variables = slices.Insert(p.Spec.Variables, 0, variable)
		}
	}
	return p
}

// divert keeps policies from matching the creation of a pod. A third each go to other resources,
// to updates only, and to a namespace of their own.
func divert(policies []*v1alpha1.Policy) {
	for i, p := range policies {
		match := &p.Spec.MatchConstraints
		switch rule := &match.ResourceRules[0]; i % 3 {
		case 0:
			rule.APIGroups, rule.Resources = []string{"example.com"}, []string{fmt.Sprintf("kind%ds", i%50)}
		case 1:
			rule.Operations = []admissionregistrationv1.OperationType{admissionregistrationv1.Update}
		default:
			match.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": fmt.Sprint("team-", i)}}
		}
	}
}

// asNative returns the same policy for the API server's own engine, and its binding.
func asNative(p *v1alpha1.Policy) ([]client.Object, error) {
	meta := metav1.ObjectMeta{Name: p.Name}
	native := &admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: meta}
	binding := &admissionregistrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta}
	binding.Spec.PolicyName, binding.Spec.ValidationActions = p.Name, []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny}
	spec, err := json.Marshal(p.Spec)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(spec, &native.Spec); err != nil {
		return nil, err
	}
	for i, rule := range p.Spec.Validations {
		native.Spec.Validations[i] = nativetest.Validation(rule)
	}
	return []client.Object{native, binding}, nil
}
