package policy

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Evaluation is tested through its only caller, package review.

func policyFor(name string, resources ...string) *v1alpha1.Policy {
	p := &v1alpha1.Policy{}
	p.Name = name
	p.Spec.MatchConstraints.ResourceRules = []v1alpha1.ResourceRule{{
		Resources: resources, Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
	}}
	return p
}

func TestOnlyConditionsThatCannotFailGoToTheAPIServer(t *testing.T) {
	for expression, want := range map[string]bool{
		"!('system:nodes' in request.userInfo.groups)":                      true,
		"request.userInfo.username.startsWith('system:')":                   true,
		"has(object.metadata.labels) && 'tier' in object.metadata.labels":   true,
		"object.metadata.?labels[?'a/b'].orValue('') == 'x'":                true,
		"'a' in object.metadata.?annotations.orValue({})":                   true,
		"object.?spec.hostNetwork.orValue(false) == true || request.dryRun": true,
		"object.metadata.name in ['a', 'b']":                                true,

		"object.metadata.labels.tier == 'prod'":                           false,
		"has(object.metadata.labels) || 'tier' in object.metadata.labels": false,
		"has(object.spec.x)":                   false,
		"!object.?spec.x.orValue(false)":       false,
		"request.namespace != 'a'":             false,
		"has(oldObject.metadata.labels)":       false,
		"namespaceObject.metadata.name == 'a'": false,
		"int(object.metadata.name) > 1":        false,
	} {
		source := policyFor("p", "pods")
		source.Spec.MatchConditions = []v1alpha1.MatchCondition{{Name: "c", Expression: expression}}
		p := Compile(source)
		if got := len(p.WebhookConditions()) == 1; got != want || len(p.Errors) > 0 {
			t.Errorf("%s: got %v, %v; want %v", expression, got, p.Errors, want)
		}
	}
}

func TestSetKeepsNameOrder(t *testing.T) {
	set := NewSet(Compile(policyFor("d", "pods/exec")), Compile(policyFor("c", "*")), Compile(policyFor("b", "pods", "secrets")), Compile(policyFor("a", "*/*")))
	for resource, want := range map[string]string{"pods": "abcd", "secrets": "abc", "other": "ac"} {
		got := ""
		for _, p := range set.For(resource) {
			got += p.Name
		}
		if got != want {
			t.Errorf("For(%s) = %s, want %s", resource, got, want)
		}
	}
}

func TestStoreCompilesEachGenerationOnce(t *testing.T) {
	var store Store
	source := policyFor("a", "pods")
	store.Put(source)
	before := store.Snapshot()
	if store.Put(source.DeepCopy()) || store.Snapshot() != before {
		t.Error("the same generation was compiled or indexed again")
	}

	changed := source.DeepCopy()
	changed.Generation++
	store.Put(changed)
	store.Put(policyFor("b", "pods"))
	store.Delete("b")
	describe := func(set *Set) (all []string) {
		for _, p := range set.All() {
			all = append(all, fmt.Sprint(p.Name, p.Generation))
		}
		return all
	}
	if diff := cmp.Diff([][]string{{"a0"}, {"a1"}}, [][]string{describe(before), describe(store.Snapshot())}); diff != "" {
		t.Errorf("an old snapshot must stay as it was (-want +got):\n%s", diff)
	}
}
