package e2e

import (
	"fmt"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const denyAll = "  validations: [{expression: 'false', message: not here}]"

func TestReadyMeansEnforced(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	// The API server has a new webhook to load for each namespace, and each policy takes the place
	// of one that needed the very same.
	for range 4 {
		ns := cluster.NewNamespace(t)
		for i := range 4 {
			p := cluster.Create(t, "", policyOn(ns, fmt.Sprint(i), "/secrets", denyAll))
			cluster.WaitForPolicy(t, p.GetName(), v1alpha1.ReasonEnforced)
			err := cluster.Client.Create(t.Context(), harness.Object(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: s}}"))
			harness.Contains(t, fmt.Sprint(err), "not here (policy "+p.GetName())
			if err := cluster.Client.Delete(t.Context(), p); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestAnyResourceSubresourceAndOperation(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, deployment("web", "a", 1))
	apply(t, ns, configMap("keep", ""))
	apply(t, ns, pod("p", "a"))
	only := func(operation, policy string) string { return strings.Replace(policy, "CREATE, UPDATE", operation, 1) }
	cluster.Enforce(t, policyOn(ns, "scale", "apps/deployments/scale", `  validations: [{expression: "object.spec.replicas <= 2", message: too many}]`))
	cluster.Enforce(t, only("DELETE", policyOn(ns, "keep", "/configmaps", `  validations: [{expression: "oldObject.metadata.name != 'keep'", message: kept}]`)))
	cluster.Enforce(t, only("CONNECT", policyOn(ns, "exec", "/pods/exec", `  validations: [{expression: "object.command[0] != 'sh'", message: no shell}]`)))
	cluster.Enforce(t, policyOn(ns, "later", "later.example.com/gadgets", denyAll))

	harness.Contains(t, cluster.Refused(t, "", "scale", "-n", ns, "deployment/web", "--replicas=3"), "too many")
	cluster.Run(t, "", "scale", "-n", ns, "deployment/web", "--replicas=2")
	harness.Contains(t, cluster.Refused(t, "", "delete", "-n", ns, "configmap/keep"), "kept")
	// The pod is on no node, so there is nothing to connect to in any case.
	harness.Contains(t, cluster.Refused(t, "", "exec", "-n", ns, "p", "--", "sh"), "no shell")
	install(t, crd("later.example.com", "Gadget", "v1", "{type: object}"))
	harness.Contains(t, refuse(t, ns, "{apiVersion: later.example.com/v1, kind: Gadget, metadata: {name: g}}"), "not here")
}

func TestEachPolicySeesTheVersionThatItNames(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	for name, version := range map[string]string{"one": "v1", "two": "v2", "exact": "v1"} {
		policy := strings.Replace(policyOn(ns, name, "autoscaling/horizontalpodautoscalers", `
  validationActions: [Warn]
  validations: [{expression: "false", messageExpression: "'`+name+` sees ' + object.apiVersion"}]`), `["*"]`, "["+version+"]", 1)
		if name == "exact" {
			policy = strings.Replace(policy, "matchConstraints:", "matchConstraints:\n    matchPolicy: Exact", 1)
		}
		cluster.Enforce(t, policy)
	}
	autoscaler := "{apiVersion: autoscaling/%[1]s, kind: HorizontalPodAutoscaler, metadata: {name: %[1]s}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}}"
	output := apply(t, ns, fmt.Sprintf(autoscaler, "v2"))
	harness.Contains(t, output, "one sees autoscaling/v1", "two sees autoscaling/v2")
	harness.Lacks(t, output, "exact sees")
	harness.Contains(t, apply(t, ns, fmt.Sprintf(autoscaler, "v1")), "exact sees autoscaling/v1", "two sees autoscaling/v2")
}

func TestConfigurationsFollowThePoliciesAndAreRepaired(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, controlplane.Options{})
	cluster.AwaitRotation(t)
	ns := cluster.NewNamespace(t)
	stored := &admissionregistrationv1.ValidatingWebhookConfiguration{}
	awaitSecrets := func(want bool) {
		t.Helper()
		controlplane.Eventually(t, func() error {
			err := cluster.Client.Get(t.Context(), client.ObjectKey{Name: "usher"}, stored)
			if err == nil && strings.Contains(stored.String(), "Resources:[secrets]") != want {
				err = fmt.Errorf("want a rule for secrets: %v, in %v", want, stored)
			}
			return err
		})
	}
	awaitSecrets(false)
	cluster.Run(t, policyOn(ns, "no", "/secrets", denyAll), "apply", "-f", "-")
	awaitSecrets(true)

	for _, damage := range [][]string{
		{"patch", "validatingwebhookconfiguration/usher", "--type=merge", "-p", `{"webhooks": []}`},
		{"delete", "validatingwebhookconfiguration/usher", "--wait=false"},
	} {
		cluster.Run(t, "", damage...)
		awaitSecrets(true)
		controlplane.Eventually(t, func() error {
			err := cluster.Client.Create(t.Context(), harness.Object(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: s}}"), client.DryRunAll)
			if !strings.Contains(fmt.Sprint(err), "not here") {
				return fmt.Errorf("want a denial: %w", err)
			}
			return nil
		})
	}

	// A second policy that needs nothing new is probed to Ready, which leaves time for any write.
	version := stored.ResourceVersion
	cluster.Run(t, policyOn(ns, "same", "/secrets", denyAll), "apply", "-f", "-")
	cluster.WaitForPolicy(t, ns+"-same", v1alpha1.ReasonEnforced)
	awaitSecrets(true)
	equal(t, "the settled configuration's version", stored.ResourceVersion, version)

	cluster.Run(t, "", "delete", "policies", "--all")
	awaitSecrets(false)
}

func TestUsherNeverTrapsACluster(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, controlplane.Options{}, "--exempt-namespaces=listed")
	ns := cluster.NewNamespace(t)
	run := func(namespace, document string) {
		t.Helper()
		cluster.Run(t, yamlStream(document), "apply", "-n", namespace, "-f", "-")
	}
	held := func(document string) string {
		return strings.Replace(document, "metadata: {", "metadata: {finalizers: [example.com/hold], ", 1)
	}
	lease := "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: l}, spec: {holderIdentity: %s}}"
	cluster.Run(t, "", "create", "namespace", "listed")
	for _, document := range []string{
		held(configMap("c", "a: b")), held(deployment("d", "a", 1)), held(proxy("p", "mode: External, endpoint: {host: proxy.example.com}")),
	} {
		run(ns, document)
	}
	cluster.Run(t, "", "delete", "-n", ns, "configmap/c", "deployment/d", "proxy/p", "--wait=false")
	run(ns, `{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: nothing}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]},
  defaults: [{path: metadata.labels.a, value: b}], validations: [{expression: "false", message: not here}], existingViolations: Deny}}`)
	cluster.WaitForPolicy(t, "nothing", v1alpha1.ReasonEnforced)
	harness.Contains(t, cluster.Refused(t, yamlStream(pod("p", "a")), "apply", "-n", ns, "-f", "-"), "not here")

	if err := cluster.Usher.Stop(t.Context()); err != nil {
		t.Fatalf("Usher did not stop cleanly: %v", err)
	}
	harness.Contains(t, cluster.Refused(t, yamlStream(pod("p", "a")), "apply", "-n", ns, "-f", "-"), "failed calling webhook")
	harness.Contains(t, cluster.Refused(t, "", "label", "-n", ns, "configmap/c", "x=y"), "failed calling webhook")

	for _, namespace := range []string{"kube-system", harness.Namespace, "listed"} {
		run(namespace, pod("p", "a"))
	}
	run(ns, fmt.Sprintf(lease, "first"))
	run(ns, fmt.Sprintf(lease, "renewed"))
	if err := cluster.AddNode(t.Context(), "node", nil, nil); err != nil {
		t.Error(err)
	}
	cluster.Run(t, "", "auth", "can-i", "get", "pods")
	for _, object := range []string{"configmap/c", "deployment/d", "proxy/p"} {
		cluster.Run(t, "", "patch", "-n", ns, object, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	}
	cluster.Run(t, "", "delete", "policy/nothing")

	if err := cluster.Usher.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	controlplane.Eventually(t, func() error { return cluster.Client.Create(t.Context(), harness.Object(t, ns, pod("p", "a"))) })
}

func TestWhatNoPolicyMatchesNeverReachesUsher(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, controlplane.Options{})
	ns, other := cluster.NewNamespace(t), cluster.NewNamespace(t)
	for name, policy := range map[string]string{
		"fail":   policyOn(ns, "fail", "/configmaps", denyAll+"\n  matchConditions: [{name: c, expression: \"object.metadata.name.startsWith('guarded')\"}]"),
		"ignore": policyOn(ns, "ignore", "/serviceaccounts", denyAll+"\n  failurePolicy: Ignore"),
		"screen": policyOn(ns, "screen", "rbac.authorization.k8s.io/roles", `  validations: [{expression: "object.metadata.name != 'bad'"}]`),
	} {
		cluster.Run(t, policy, "apply", "-f", "-")
		cluster.WaitForPolicy(t, ns+"-"+name, v1alpha1.ReasonEnforced)
	}
	cluster.Run(t, "", "wait", "policy/"+ns+"-screen", "--for=condition="+v1alpha1.ConditionScreened, "--timeout=1m")
	if err := cluster.Usher.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	harness.Contains(t, cluster.Refused(t, "", "create", "-n", ns, "configmap", "guarded"), "failed calling webhook")
	cluster.Run(t, "", "create", "-n", ns, "configmap", "free")
	cluster.Run(t, "", "create", "-n", other, "configmap", "guarded")
	cluster.Run(t, "", "create", "-n", ns, "serviceaccount", "guarded")
	cluster.Run(t, "", "create", "-n", ns, "secret", "generic", "guarded")
	cluster.Run(t, template("t", 1), "create", "-n", ns, "-f", "-")

	// Nor does what passes the screen of a policy that matches it.
	cluster.Run(t, "", "create", "-n", ns, "role", "good", "--verb=get", "--resource=pods")
	harness.Contains(t, cluster.Refused(t, "", "create", "-n", ns, "role", "bad", "--verb=get", "--resource=pods"), "failed calling webhook")
}

func TestAMissingRightAffectsOnlyThePolicyThatNeedsIt(t *testing.T) {
	t.Parallel()
	plane := controlplane.New(t, controlplane.Options{})
	cluster := &harness.Cluster{ControlPlane: plane}
	_, kubeconfig, err := plane.User("usher")
	if err != nil {
		t.Fatal(err)
	}
	// Usher may do anything, except with the parameter's kind and with a custom workload.
	cluster.Run(t, yamlStream(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: usher}, rules: [
  {apiGroups: ["", usher.dev, admissionregistration.k8s.io, autoscaling.x-k8s.io, node.k8s.io, scheduling.k8s.io, authorization.k8s.io, events.k8s.io,
     apiextensions.k8s.io],
   resources: ["*"], verbs: ["*"]}]}`), "apply", "-f", "-")
	cluster.Run(t, "", "create", "clusterrolebinding", "usher", "--clusterrole=usher", "--user=usher")
	process, err := harness.Start(t.Context(), plane, harness.Options{Dir: t.TempDir(), Args: []string{"--kubeconfig", kubeconfig}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)

	ns := cluster.NewNamespace(t)
	cluster.Create(t, ns, deployment("param", "a", 1))
	withParam := func(kind string) string {
		return "  paramKind: " + kind + "\n  paramRef: {name: param, namespace: " + ns + "}\n  validations: [{expression: \"params.metadata.name == 'param'\"}]"
	}
	cluster.Create(t, "", policyOn(ns, "forbidden", "/secrets", withParam("{apiVersion: apps/v1, kind: Deployment}")))
	cluster.Create(t, "", policyOn(ns, "missing", "/serviceaccounts", withParam("{apiVersion: example.com/v1, kind: Absent}")+"\n  failurePolicy: Ignore"))
	cluster.Enforce(t, policyOn(ns, "sound", "/configmaps", `  validations: [{expression: "object.metadata.name == 'good'", message: not good}]`))
	harness.Contains(t, cluster.WaitForPolicy(t, ns+"-forbidden", v1alpha1.ReasonParamsUnavailable).Message, "grant Usher get, list and watch")
	harness.Contains(t, cluster.WaitForPolicy(t, ns+"-missing", v1alpha1.ReasonParamsUnavailable).Message, "install its CRD")

	harness.Contains(t, cluster.Refused(t, "", "create", "-n", ns, "secret", "generic", "s"), "is forbidden", ns+"-forbidden")
	harness.Contains(t, cluster.Run(t, "", "create", "-n", ns, "serviceaccount", "s"), "was skipped")
	harness.Contains(t, cluster.Refused(t, "", "create", "-n", ns, "configmap", "bad"), "1 violation\n  not good")
	cluster.Run(t, "", "create", "-n", ns, "configmap", "good")

	cluster.Run(t, "", "create", "-n", ns, "role", "params", "--verb=get,list,watch", "--resource=deployments")
	cluster.Run(t, "", "create", "-n", ns, "rolebinding", "params", "--role=params", "--user=usher")
	cluster.WaitForPolicy(t, ns+"-forbidden", v1alpha1.ReasonEnforced)
	cluster.Run(t, "", "create", "-n", ns, "secret", "generic", "s")

	const group = "unread.example.com"
	cluster.Create(t, "", scalableCRD(group))
	cluster.Run(t, "", "wait", "--for=condition=Established", "crd/pools."+group)
	cluster.Run(t, yamlStream(pool(group, 1)), "create", "-n", ns, "-f", "-")
	cluster.Create(t, "", policyOn(ns, "pools", group+"/pools", smallPools))
	harness.Contains(t, cluster.WaitForPolicy(t, ns+"-pools", v1alpha1.ReasonWorkloadUnreadable).Message, "scaling pools."+group+" is not judged")
	harness.Contains(t, cluster.Run(t, "", "scale", "-n", ns, "pool/p", "--replicas=4"), "Warning: policy "+ns+"-pools was skipped: Usher may not read the workload")

	cluster.Run(t, "", "create", "clusterrole", "pools", "--verb=get", "--resource=pools."+group)
	cluster.Run(t, "", "create", "clusterrolebinding", "pools", "--clusterrole=pools", "--user=usher")
	cluster.WaitForPolicy(t, ns+"-pools", v1alpha1.ReasonEnforced)
	harness.Contains(t, cluster.Refused(t, "", "scale", "-n", ns, "pool/p", "--replicas=5"), "too large")
}
