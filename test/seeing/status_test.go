package seeing

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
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
	hub.Create(t, ns, gpuPod("p", 2, "nodeName: node,"))
	hub.Create(t, ns, gpuPod("queued", 4, "schedulingGates: [{name: example.com/queue}],"))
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
			ns + ` +example.com/gpu +█{16}░{8}  8 of 12`,
			ns + ` +example.com/gpu +ProvisioningRequest training +small +6 +0 +6 +0`,
			ns + ` +example.com/gpu +Pod p +small +2 +2 +0 +0`,
			ns + ` +example.com/gpu +Pod queued +small +0 +0 +0 +4`,
			`small +example.com/gpu +█{6}░{18}  2 of 8, at most 6 free on one node`,
			ns + ` +CredentialsUnavailable +- +not counted  \(the Secret .+`,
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
	harness.Contains(t, stdout, "ProvisioningRequest "+ns+"/training", "\n"+ns+"/training")
	stdout, _, _ = usher(t, "status")
	harness.Contains(t, stdout, "Found no requests, proxies or Works in namespace default. -A shows all", "Pod "+ns+"/p ")
	stdout, _, _ = usher(t, "status -n default")
	// The member has the namespace's name, and is shown in every namespace.
	harness.Lacks(t, regexp.MustCompile("(?m)^"+ns+" +CredentialsUnavailable .*").ReplaceAllString(stdout, ""), ns)

	kubeconfig := tenant(t, ns, "list")
	stdout, stderr, exit := usher(t, "status -o json --kubeconfig "+kubeconfig)
	var got status.Status
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || exit != 0 || len(got.Requests) != 1 || len(got.Proxies) != 1 || len(got.Forbidden) != 5 {
		t.Errorf("a tenant got status %d, %v:\n%s%s", exit, err, stdout, stderr)
	}
	harness.Contains(t, stderr, "note: leaving out budgets, gpuclasses, memberclusters, proxypools, works, which you may not list")
	harness.Lacks(t, stdout, "null")
	if _, stderr, exit = usher(t, "status -A --kubeconfig "+kubeconfig); exit != 2 {
		t.Errorf("a tenant who may list nothing got status %d: %s", exit, stderr)
	}
	checkTenantSeesHolders(t, ns, kubeconfig)
}

// checkTenantSeesHolders gives the tenant the shipped role, and the right to read their own pods and namespace.
func checkTenantSeesHolders(t *testing.T, ns, kubeconfig string) {
	t.Helper()
	hub.Run(t, "", "apply", "-f", filepath.Join(controlplane.Root(), "config", "default", "user-roles.yaml"))
	hub.Run(t, "", "create", "clusterrolebinding", ns, "--clusterrole", "usher-rules-reader", "--user", ns)
	hub.Run(t, "", "-n", ns, "create", "role", "reader", "--verb", "get,list", "--resource", "pods,namespaces,resourceclaims,resourceclaimtemplates,proxypools,works")
	hub.Run(t, "", "-n", ns, "create", "rolebinding", "reader", "--role", "reader", "--user", ns)
	controlplane.Eventually(t, func() error {
		stdout, stderr, _ := usher(t, "status -o json -n "+ns+" --kubeconfig "+kubeconfig)
		var got status.Status
		if json.Unmarshal([]byte(stdout), &got) != nil || len(got.Budgets) != 1 || len(got.Budgets[0].Holders) != 3 ||
			!strings.HasPrefix(stderr, "note: you may not list nodes") || strings.Count(stderr, "\n") != 1 {
			return fmt.Errorf("want one budget with three holders, and a note on nodes alone:\n%s%s", stdout, stderr)
		}
		return nil
	})
	stdout, stderr, _ := usher(t, "status --kubeconfig "+kubeconfig)
	harness.Contains(t, stdout, "Pod queued")
	harness.Contains(t, stderr, "note: showing only the holders in namespace "+ns)
}

// gpuPod takes further fields of the spec, each with its comma.
func gpuPod(name string, gpus int, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s},
  spec: {%s containers: [{name: main, image: app, resources: {limits: {example.com/gpu: %d}}}]}}`, name, spec, gpus)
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
