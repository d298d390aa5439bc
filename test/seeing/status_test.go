package seeing

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/internal/cli/status"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestStatus(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := hub.NewNamespace(t)
	if err := hub.AddNode(t.Context(), "node", corev1.ResourceList{"example.com/gpu": resource.MustParse("8")}, nil); err != nil {
		t.Fatal(err)
	}
	hub.Create(t, "", `{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: small}, spec: {resourceName: example.com/gpu}}`)
	hub.Create(t, ns, `{apiVersion: v1, kind: Pod, metadata: {name: p},
  spec: {nodeName: node, containers: [{name: main, image: app, resources: {limits: {example.com/gpu: 2}}}]}}`)
	hub.Create(t, "", budgetOn(ns))
	hub.Create(t, ns, podTemplate)
	hub.Create(t, ns, request)
	hub.Create(t, ns, externalProxy)
	hub.Create(t, "", memberOn(ns))
	hub.Create(t, ns, workOn(ns))

	// No scheduler places the request's pods, and the member's kubeconfig does not exist.
	controlplane.Eventually(t, func() error {
		stdout, stderr, _ := usher(t, "status -n "+ns)
		for _, row := range []string{
			ns + ` +example.com/gpu +█{12}░{12}  6 of 12`,
			`small +example.com/gpu +█{6}░{18}  2 of 8, at most 6 free on one node`,
			`training +reserve.usher.dev +Pending +\w+ +waiting for capacity: .+`,
			`theirs +External +Running .+`,
			`app +` + ns + ` +Unknown +\w+ +waiting for its cluster: .+`,
		} {
			if !regexp.MustCompile("(?m)^" + row + "$").MatchString(stdout) {
				return fmt.Errorf("want a row %q in:\n%s%s", row, stdout, stderr)
			}
		}
		return nil
	})

	// This test has an object for each of these, so they need none of their own.
	for controller, kind := range map[string]string{
		"budget": "Budget", "gpuclass": "GPUClass", "membercluster": "MemberCluster", "reservation": "ProvisioningRequest", "work": "Work",
		"webhook-configurations": "ValidatingWebhookConfiguration",
	} {
		traces.await(t, span{"span": "reconcile " + controller, "controller": controller, "kind": kind})
	}

	stdout, _, _ := usher(t, "status -A")
	harness.Contains(t, stdout, ns+"/training")
	stdout, _, _ = usher(t, "status")
	harness.Contains(t, stdout, "Found no requests, proxies or Works in namespace default. -A shows all")

	kubeconfig := tenant(t, ns, "list")
	stdout, stderr, exit := usher(t, "status -o json --kubeconfig "+kubeconfig)
	var got status.Status
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || exit != 0 || len(got.Requests) != 1 || len(got.Proxies) != 1 || len(got.Forbidden) != 3 {
		t.Errorf("a tenant got status %d, %v:\n%s%s", exit, err, stdout, stderr)
	}
	harness.Contains(t, stderr, "note: leaving out budgets, gpuclasses, works, which you may not list")
	harness.Lacks(t, stdout, "null")
	if _, stderr, exit = usher(t, "status -A --kubeconfig "+kubeconfig); exit != 2 {
		t.Errorf("a tenant who may list nothing got status %d: %s", exit, stderr)
	}
}

// memberOn is a MemberCluster that has a namespace's name, as has its Secret.
func memberOn(namespace string) string {
	return fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: MemberCluster, metadata: {name: %[1]s},
  spec: {kubeconfigSecretRef: {name: %[1]s}, namespaceSelector: {}}}`, namespace)
}

// workOn is a Work that is never healthy.
func workOn(member string) string {
	return fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Work, metadata: {name: app}, spec: {cluster: %s,
  manifests: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}], interpreters: [{kind: ServiceAccount, health: "false"}]}}`, member)
}
