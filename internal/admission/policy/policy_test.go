package policy

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
)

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

// namespaces has a namespace "a" and one "b", each labelled team: <its name>.
type namespaces struct{ view.View }

func (namespaces) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if key.Name != "a" && key.Name != "b" {
		return view.Unknown("no such namespace")
	}
	into.SetLabels(map[string]string{"team": key.Name})
	return nil
}

func TestCandidatesAreThePoliciesThatCouldMatch(t *testing.T) {
	selecting := func(name, selector string) *Policy {
		source := policyFor(name, "pods", "pods/status")
		source.Spec.MatchConstraints.NamespaceSelector = must(metav1.ParseToLabelSelector(selector))
		return Compile(source)
	}
	deletions, everything := policyFor("d", "pods"), policyFor("e", "*")
	deletions.Spec.MatchConstraints.ResourceRules[0].Operations[0] = admissionregistrationv1.Delete
	everything.Spec.MatchConstraints.ResourceRules[0].Operations[0] = admissionregistrationv1.OperationAll
	set := NewSet(Compile(everything), Compile(deletions), Compile(policyFor("s", "secrets")),
		selecting("a", "team=a"), selecting("b", "team in (b, c)"), selecting("c", "team notin (a)"))

	for request, want := range map[string]string{
		"CREATE pods a": "ace", "CREATE pods b": "bce", "CREATE pods unknown": "abce", "CREATE pods ": "abce",
		"DELETE pods a": "de", "CREATE secrets a": "es", "UPDATE secrets a": "e",
	} {
		words, in := strings.Split(request, " "), NewInput(Request{}, namespaces{}, nil)
		in.Operation, in.Resource.Resource, in.Namespace = admissionv1.Operation(words[0]), words[1], words[2]
		got := ""
		for _, p := range set.Candidates(t.Context(), in) {
			got += p.Name
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}
