package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestLookups(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns, other := cluster.NewNamespace(t), cluster.NewNamespace(t)
	cluster.Create(t, "", policyOn(ns, "claims", "/configmaps", `
  lookups: [{name: claims, apiVersion: lookup.example.com/v1, kind: Claim}]
  variables: [{name: holders, expression: "lookups.claims.where('spec.word', object.data.word)"}]
  validations:
  - {name: free, expression: size(variables.holders) == 0, message: the word is taken, messageExpression: "'taken by ' + variables.holders[0].metadata.name"}`))
	word := configMap("c", "word: alpha")
	claim := func(word string) string {
		return "{apiVersion: lookup.example.com/v1, kind: Claim, metadata: {name: private-name}, spec: {word: " + word + "}}"
	}
	tryWord := func(want string) {
		t.Helper()
		controlplane.Eventually(t, func() error {
			if err := cluster.Client.Create(t.Context(), harness.Object(t, ns, word), client.DryRunAll); !strings.Contains(fmt.Sprint(err), want) {
				return fmt.Errorf("want %q, but got: %w", want, err)
			}
			return nil
		})
	}

	harness.Contains(t, cluster.WaitForPolicy(t, ns+"-claims", v1alpha1.ReasonLookupsUnavailable).Message, "look-up claims", "install the kind's CRD")
	harness.Contains(t, refuse(t, ns, word), "could not be evaluated", "look-up claims")

	cluster.Create(t, "", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: claims.lookup.example.com}, spec: {
  group: lookup.example.com, scope: Namespaced, names: {kind: Claim, plural: claims},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	cluster.WaitForPolicy(t, ns+"-claims", v1alpha1.ReasonEnforced)
	apply(t, ns, configMap("stored", "word: alpha"))

	apply(t, other, claim("alpha"))
	tryWord("the word is taken")
	harness.Lacks(t, refuse(t, ns, word), "private-name")

	// These read with the caller's own rights. The input's version of an object replaces the cluster's.
	flags := []string{"--kubeconfig", cluster.Kubeconfig, "-n", ns}
	output, _ := usher(t, append([]string{"audit"}, flags...)...)
	harness.Contains(t, output, "ConfigMap "+ns+"/stored: taken by private-name")
	output, _ = usher(t, append([]string{"check", "--cluster", file(t, yamlStream(word))}, flags...)...)
	harness.Contains(t, output, "taken by private-name")
	released := strings.Replace(claim("beta"), "name: private-name", "name: private-name, namespace: "+other, 1)
	if output, status := usher(t, append([]string{"check", "--cluster", file(t, yamlStream(word)+"\n"+yamlStream(released))}, flags...)...); status != 0 {
		t.Errorf("with the claim changed in the input: got status %d:\n%s", status, output)
	}

	apply(t, other, claim("beta"))
	tryWord("<nil>")
}

func TestALookupThatIsNotPermittedSaysSoUntilItIs(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {a: b}}, stringData: {password: hunter2-hunter2}}")
	apply(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: unselected}}")
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = ns
	live, err := view.NewLive(config, client.Options{Scheme: cluster.Scheme})
	if err != nil {
		t.Fatal(err)
	}
	live.WatchLookups(t.Context())
	query := lookup.Query{Kind: corev1.SchemeGroupVersion.WithKind("Secret"), Namespace: ns, Selector: "a=b"}
	grant := func(verb string) {
		cluster.Run(t, "", "create", "role", "-n", ns, verb, "--verb", verb, "--resource=secrets")
		cluster.Run(t, "", "create", "rolebinding", "-n", ns, verb, "--role", verb, "--user", ns)
	}

	grant("list")
	controlplane.Eventually(t, func() error {
		objects, err := live.Lookup(t.Context(), query)
		if err == nil {
			t.Fatalf("without the right to watch, got %v", objects.List(""))
		} else if !strings.Contains(err.Error(), "grant Usher list and watch") {
			return err
		}
		return nil
	})
	grant("watch")
	controlplane.Eventually(t, func() error {
		objects, err := live.Lookup(t.Context(), query)
		if err == nil {
			harness.Contains(t, fmt.Sprint(objects.List("")), "password")
			harness.Lacks(t, fmt.Sprint(objects.List("")), "hunter2", "aHVudGVy", "unselected", "managedFields")
		}
		return err
	})
}
