package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	hugeConfigMap = "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: c-}, data: {size: huge}}"
	requestCRD    = "crd/provisioningrequests.autoscaling.x-k8s.io"
)

func (in *installation) awaitVerdict(namespace string, refused bool) {
	in.Helper()
	in.eventually(func(ctx context.Context) error {
		err := in.Client.Create(ctx, harness.Object(in, namespace, hugeConfigMap), client.DryRunAll)
		if refused && err != nil && strings.Contains(err.Error(), "(policy size") || !refused && err == nil {
			return nil
		}
		return errors.Join(errors.New("a bad ConfigMap has the wrong verdict"), err)
	})
}

func TestSwitchingOffAndUninstalling(t *testing.T) {
	t.Parallel()
	in := install(t, "elsewhere")
	namespace, token := in.addTeam(), in.metricsToken()
	for token, want := range map[string]int{"": http.StatusUnauthorized, in.tokenOf("default", "default"): http.StatusForbidden, token: http.StatusOK} {
		for _, p := range []*pod{in.webhooks[0], in.controllers[0]} {
			if got, _ := p.scrape(token); got != want {
				t.Errorf("the metrics of %s gave status %d, want %d", p.spec.ServiceAccountName, got, want)
			}
		}
	}

	in.Run(t, "", "delete", "validatingwebhookconfiguration/usher", "mutatingwebhookconfiguration/usher")
	harness.Contains(t, in.WaitForPolicy(t, "size", v1alpha1.ReasonRegistering).Message, "nothing is enforced")
	in.Run(t, "", "wait", "budget/a", "--for=condition=Ready=False")
	in.awaitVerdict(namespace, false)
	if got := in.controllers[in.leader()].metric(token, "usher_enforcement_off"); got != 1 {
		t.Errorf("usher_enforcement_off is %v", got)
	}
	in.helm("upgrade", "usher", chart, "--reuse-values")
	in.awaitVerdict(namespace, true)
	in.WaitForPolicy(t, "size", v1alpha1.ReasonEnforced)
	in.Run(t, "", "wait", "budget/a", "--for=condition=Ready")

	// An upgrade must not touch what Usher has put in the configurations.
	in.AwaitRotation(t)
	before := in.Run(t, "", "get", "validatingwebhookconfiguration/usher", "-o", "jsonpath={.metadata.generation}")
	in.helm("upgrade", "usher", chart, "--reuse-values")
	if after := in.Run(t, "", "get", "validatingwebhookconfiguration/usher", "-o", "jsonpath={.metadata.generation}"); after != before {
		t.Errorf("an upgrade took the configuration from generation %s to %s", before, after)
	}

	// The processes outlive the release here, as they do for a moment in a cluster.
	in.helm("uninstall", "usher")
	in.awaitVerdict(namespace, false)
	if left := in.Run(t, "", "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-o", "name"); left != "" {
		t.Errorf("left behind: %s", left)
	}
	in.Run(t, "", "get", "policy.usher.dev/size", "budget/a", requestCRD)
}

func TestTheLeastInstallation(t *testing.T) {
	t.Parallel()
	in := install(t, harness.Namespace, "--set", "provisioningRequestCRD=Never,exemptNamespaces={exempt},audit.enabled=false,gpuClasses.enabled=false,"+
		"gpuClasses.deleteLicenses=false,memberClusters.enabled=false,proxies.enabled=false,reservations.enabled=false")
	in.Refused(t, "", "get", requestCRD)
	namespace := in.addTeam()
	in.awaitVerdict(namespace, true)
	in.Run(t, "{apiVersion: v1, kind: Namespace, metadata: {name: exempt, labels: {team: a}}}", "create", "-f", "-")
	in.Run(t, hugeConfigMap, "create", "-n", "exempt", "-f", "-")
	for _, unused := range []string{"usher-proxies", "usher-reservations"} {
		in.Run(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+unused+", labels: {team: a}}}", "create", "-f", "-")
		in.awaitVerdict(unused, true)
	}
	for _, right := range []string{"get secrets", "create pods", "patch pods"} {
		in.Refused(t, "", append([]string{"auth", "can-i", "-A", "--as", "system:serviceaccount:usher-system:usher-controllers"}, strings.Fields(right)...)...)
	}

	// The image has no time zones of its own.
	in.Enforce(t, `{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: hours}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]},
  validations: [{expression: "timestamp('2026-07-01T10:00:00Z').getHours(object.metadata.annotations.zone) == 12"}]}}`)
	in.Run(t, "{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {zone: Europe/Berlin}}}", "create", "-n", namespace, "-f", "-")

	// A CRD that comes later is picked up, and one that is there is left alone.
	in.Run(t, "", "create", "-f", filepath.Join(controlplane.Root(), "config", "crd", "upstream"))
	in.Run(t, "", "wait", "--for=condition=Established", requestCRD)
	reserve := strings.Replace(requestOf(2), "check-capacity.autoscaling.x-k8s.io", v1alpha1.ReserveClass, 1)
	harness.Contains(t, in.Run(t, reserve, "create", "-n", namespace, "-f", "-"), "switched off")
	const external = "{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: p}, spec: {mode: External, endpoint: {host: proxy.example.com}}}"
	harness.Contains(t, in.Run(t, external, "create", "-n", namespace, "-f", "-"), "switched off")
	in.Run(t, "", "wait", "budget/a", `--for=jsonpath={.status.used.nvidia\.com/gpu}=2`)
	version := func() string { return in.Run(t, "", "get", requestCRD, "-o", "jsonpath={.metadata.resourceVersion}") }
	before := version()
	in.helm("uninstall", "usher", "--wait")
	if in.helm("install", "usher", chart, "--set", "proxies.enabled=false,reservations.enabled=false"); version() != before {
		t.Error("the installation changed the cluster's own CRD")
	}
}

func TestKustomize(t *testing.T) {
	t.Parallel()
	in := newCluster(t, harness.Namespace)
	base, overlay := filepath.Join(controlplane.Root(), "config", "default"), filepath.Join(controlplane.Root(), "config", "cert-manager")
	in.Run(t, "", "apply", "--server-side", "-k", base)
	in.startPods()
	namespace := in.addTeam()
	in.awaitVerdict(namespace, true)

	// The tests of certs run cert-manager. Its CRDs are enough to try the overlay's rights.
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager").Output()
	in.must(err)
	crds := filepath.Join(strings.TrimSpace(string(module)), "deploy", "crds")
	in.Run(t, "", "apply", "--server-side", "-f", crds)
	in.Run(t, "", "wait", "--for=condition=Established", "--timeout=2m", "-f", crds)
	in.Run(t, "", "apply", "--server-side", "-k", overlay)
	for _, p := range in.controllers {
		p.terminate()
	}
	leader := in.startPod(in.podSpecOf("controllers"))
	in.eventually(func(context.Context) error {
		if !strings.Contains(leader.Output(), "cert-manager has not acted on it") {
			return errors.New("the leader has not asked for a certificate")
		}
		return nil
	})
	// The path does not depend on who issues the certificate.
	before := in.PathSecret(t)
	in.webhooks = append(in.webhooks, in.webhooks[0].replacement())
	in.awaitSecretOtherThan(before)
	in.wantNothingForbidden()
	in.awaitVerdict(namespace, true)

	in.Run(t, "", "delete", "--wait=false", "--ignore-not-found", "-k", overlay)
	in.awaitVerdict(namespace, false)
}

func TestValues(t *testing.T) {
	t.Parallel()
	render := func(values string) (string, error) {
		return runHelm(t, "template", "usher", chart, "--kube-version", "1.34.0", "--set", values)
	}
	for values, want := range map[string]string{
		"webhook.port=10250":             "additional properties 'webhook' not allowed",
		"webhooks.port=443":              "/webhooks/port",
		"exemptNamespaces={a b}":         "/exemptNamespaces/0",
		"certManager.issuer=Issuer/a":    "also set certManager.enabled=true",
		"reservations.namespace=default": "three different namespaces",
		"webhooks.port=8443":             "a number of its own",
		"controllers.healthPort=8443":    "a number of its own",
		"webhooks.port=null":             "missing property 'port'",
		"image.repository=host/usher:v1": "/image/repository",
		"webhooks.clientCA.names={a}":    "also set webhooks.clientCA.configMap",
		"proxies.gateway.pods.replica=3": "/proxies/gateway/pods",
		"certManager.issuer=issuer/a":    "/certManager/issuer",
	} {
		if output, err := render(values); err == nil || !strings.Contains(output, want) {
			t.Errorf("--set %s: want a refusal with %q, got: %.300s", values, want, output)
		}
	}
	output, err := render("webhooks.hostNetwork=true,webhooks.port=10260,webhooks.resources.limits.memory=3Gi,image.digest=sha256:" + strings.Repeat("0", 64) +
		",certManager.enabled=true,certManager.issuer=ClusterIssuer/a,webhooks.extraRules[0].resources={widgets},extraArgs={--log-level=a: b}")
	if err != nil {
		t.Fatal(output)
	}
	harness.Contains(t, output, "hostNetwork: true", "--webhook-address=:10260", "containerPort: 10260", "maxSurge: 0", "2048MiB", `"usher@sha256:0`,
		"--cert-manager-issuer=ClusterIssuer/a", "name: usher-cert-manager", "- widgets", `"--log-level=a: b"`)
	if output, err = render("proxies.gateway.pods.replicas=3,proxies.gateway.vendorCIDRs={10.1.0.0/16},proxies.gateway.metricsNamespaces={monitoring}"); err != nil {
		t.Fatal(output)
	}
	harness.Contains(t, output, `\"replicas\":3`, "--gateway-vendor-cidrs=10.1.0.0/16", `["default","monitoring"]`)
	if output, err := render("proxies.gateway=null,webhooks.resources=null,webhooks.podLabels=null,controllers.extraRules=null,image.repository=host:5000/usher," +
		"certManager.enabled=true,certManager.issuer=AWSPCAIssuer.awspca.cert-manager.io/a"); err != nil {
		t.Error(output)
	}
}

// useBudget charges a plain pod and a claim, and ends the request of a Job that has finished.
func (in *installation) useBudget(namespace string) {
	in.Helper()
	run := func(stdin string, args ...string) string {
		return in.Run(in, stdin, append([]string{"--as=tenant", "-n", namespace}, args...)...)
	}
	awaitUsed := func(gpus int) {
		in.Helper()
		in.Run(in, "", "wait", "budget/a", "--timeout=60s", fmt.Sprintf(`--for=jsonpath={.status.used.nvidia\.com/gpu}=%d`, gpus))
	}
	const reserved = 8
	in.Run(in, "", "create", "-n", namespace, "-f", filepath.Join("testdata", "devices.yaml"))
	awaitUsed(reserved + 3)

	// A Job with no completions to make finishes once it is let go.
	run(`{apiVersion: batch/v1, kind: Job, metadata: {name: owner},
  spec: {suspend: true, completions: 0, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`, "create", "-f", "-")
	uid := run("", "get", "job/owner", "-o=jsonpath={.metadata.uid}")
	run(strings.Replace(requestOf(4), "generateName: job-", "name: owned, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: owner, uid: "+uid+"}]", 1), "create", "-f", "-")
	run("", "patch", "job/owner", "-p", `{"spec": {"suspend": false}}`)
	run("", "wait", "provreq/owned", "--timeout=60s", "--for=condition=Failed")
	awaitUsed(reserved + 3)
}

// usePool scales a pool, whose gateway takes its image from the controllers' own pod.
func (in *installation) usePool(tenant []string) {
	in.Helper()
	for _, p := range in.controllers {
		own := &corev1.Pod{Spec: *p.spec.DeepCopy()}
		own.Namespace, own.Name, own.Spec.SchedulerName = in.namespace, p.name, "none"
		in.must(in.Client.Create(in.Context(), own))
	}
	in.Run(in, "", append(tenant, "scale", "proxypool/crawlers", "--replicas=1")...)
	in.Run(in, "", append(tenant, "wait", "--timeout=60s", "--for=jsonpath={.status.replicas}=1", "proxypool/crawlers")...)
	in.Run(in, "", append(tenant, "wait", "--timeout=60s", "--for=jsonpath={.status.secretName}=crawlers-pool", "proxypool/crawlers")...)
}

// useReports has the audit create, update and delete a report, which only the namespace's viewers may read.
func (in *installation) useReports(namespace string) {
	in.Helper()
	in.must(harness.InstallReportCRDs(in.Context(), in.ControlPlane))
	in.Run(in, `---
{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: reported}, spec: {validationActions: [Audit], validations: [{expression: "false", message: one}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts, namespaces]}]}}}`, "create", "-f", "-")
	says := func(message string) {
		in.eventually(func(ctx context.Context) error {
			if output, _ := in.Kubectl(ctx, "", "get", "reports.openreports.io", "--as=viewer", "-n", namespace, "-o=jsonpath={..message}"); !strings.Contains(output, message) {
				return fmt.Errorf("the viewer's report has no %q: %s", message, output)
			}
			return nil
		})
	}
	says("one")
	in.Run(in, "", "patch", "policy.usher.dev/reported", "--type=merge", "-p", `{"spec": {"validations": [{"expression": "false", "message": "two"}]}}`)
	says("two")
	for _, refused := range []string{"get reports.openreports.io -n default", "get clusterreports.openreports.io", "delete reports.openreports.io usher -n " + namespace} {
		harness.Contains(in, in.Refused(in, "", append(strings.Fields(refused), "--as=tenant")...), "forbidden")
	}
	in.Run(in, "", "get", "clusterreports.openreports.io/usher")
	in.Run(in, "", "delete", "policy.usher.dev/reported")
	in.Run(in, "", "wait", "--timeout=60s", "--for=delete", "clusterreports.openreports.io/usher")
}

// TestRights uses every feature once. Any request that RBAC refuses Usher fails it.
func TestRights(t *testing.T) {
	t.Parallel()
	in := install(t, harness.Namespace)
	namespace := in.addTeam()
	in.must(in.AddNode(t.Context(), "gpu", corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8"), "cpu": resource.MustParse("8")}, nil))
	in.Run(t, "", "create", "secret", "generic", "member", "-n", in.namespace, "--from-file=kubeconfig="+in.Kubeconfig)
	in.Run(t, "", "create", "secret", "generic", "grid", "-n", in.namespace, "--from-literal="+v1alpha1.LicenseTokenKey+"=token")
	in.Run(t, "", "create", "rolebinding", "tenants", "-n", namespace, "--clusterrole=edit", "--user=tenant", "--user=usher:"+namespace)
	in.Run(t, "", "create", "rolebinding", "viewers", "-n", namespace, "--clusterrole=view", "--user=viewer")
	in.Run(t, "", "apply", "-f", filepath.Join("testdata", "platform.yaml"))
	in.Run(t, "", "wait", "--for=condition=Ready", "--timeout=60s", "policy.usher.dev/parameters", "gpuclass/h100", "membercluster/itself", "proxyprovider/pods")

	tenant := []string{"--as=tenant", "-n", namespace}
	in.Run(t, "", append(tenant, "apply", "-f", filepath.Join("testdata", "tenant.yaml"))...)
	in.Run(t, "", append(tenant, "wait", "--timeout=60s", "--for=jsonpath={.spec.nodeName}=gpu", "pod/worker")...)
	in.Run(t, "", append(tenant, "wait", "--timeout=60s", "--for=condition=Applied", "work/settings")...)
	in.Run(t, "", append(tenant, "wait", "--timeout=60s", "--for=create", "secret/gpuclass-h100-license")...)
	in.Run(t, "", append(tenant, "wait", "--timeout=60s", "--for=jsonpath={.status.phase}=Provisioning", "proxy.usher.dev/crawler")...)
	in.usePool(tenant)
	in.eventually(func(context.Context) error {
		if audit := in.Run(t, "", "get", "policy.usher.dev/parameters", "-o", "jsonpath={.status.audit}{.status.lastFailure}"); !strings.Contains(audit, "checked") || !strings.Contains(audit, "could not be evaluated") {
			return fmt.Errorf("the policy has no audit or no failure: %s", audit)
		}
		return nil
	})
	harness.Contains(t, in.Refused(t, requestOf(1_000_000), append(tenant, "create", "-f", "-")...), "holds")
	in.useBudget(namespace)
	in.useReports(namespace)

	for who, rights := range map[string][]string{
		"tenant": {"update provisioningrequests --subresource=status", "update proxies --subresource=status", "patch works --subresource=status", "create policyexceptions"},
		"viewer": {"get works", "create proxies"},
		"system:serviceaccount:usher-system:usher-webhooks": {"get secrets", "create pods", "update validatingwebhookconfigurations/usher"},
	} {
		for _, right := range rights {
			harness.Contains(t, in.Refused(t, "", append([]string{"auth", "can-i", "--as", who, "-n", namespace}, strings.Fields(right)...)...), "no")
		}
	}
	in.Run(t, "", "get", "proxies.usher.dev,provisioningrequests", "--as=viewer", "-n", namespace)

	// This is also the order of uninstalling.
	in.Run(t, "", "delete", "proxypools.usher.dev,proxies.usher.dev,works.usher.dev,provisioningrequests", "--all", "-A", "--timeout=60s")
	in.Run(t, "", "delete", "proxyproviders.usher.dev,memberclusters.usher.dev,gpuclasses.usher.dev", "--all", "--timeout=60s")
	in.Run(t, "", append(tenant, "wait", "--timeout=60s", "--for=delete", "secret/gpuclass-h100-license", "serviceaccount/carried")...)
	in.wantNothingForbidden()
}
