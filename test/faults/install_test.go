// Package faults installs the chart on a real control plane, runs its Deployments as real
// processes in the image's file system and under their own accounts, and breaks things while traffic
// flows. It needs Helm, and Linux with user namespaces or root; make test-faults runs it.
package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

var chart = filepath.Join(controlplane.Root(), "config", "chart")

// installation is a cluster with no Usher yet, or with one that runs as its manifests say.
type installation struct {
	testing.TB
	*harness.Cluster
	dir, namespace        string
	service               *service
	webhooks, controllers []*pod
}

// criticalPodsNeedQuota is how GKE configures the API server's quota plugin.
const criticalPodsNeedQuota = `{name: ResourceQuota, configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: ResourceQuotaConfiguration,
  limitedResources: [{resource: pods, matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}]}]}}`

// newCluster takes the configurations of further admission plugins.
func newCluster(t *testing.T, namespace string, plugins ...string) *installation {
	t.Helper()
	controlplane.SkipIfShort(t)
	helmPath(t)
	if _, err := builtImage(); err != nil {
		t.Fatal(err)
	}
	log.SetLogger(logr.Discard())
	in := &installation{TB: t, dir: t.TempDir(), namespace: namespace}
	in.service = startService(t)
	plane := controlplane.New(t, controlplane.Options{Scheduler: true, ControllerManager: true, NoCRDs: true, APIServerFlags: map[string]string{
		"egress-selector-config-file": in.write("egress.yaml", in.service.egressConfiguration()),
		"admission-control-config-file": in.write("admission.yaml", "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins: ["+
			strings.Join(append(plugins, criticalPodsNeedQuota), ", ")+"]"),
		"audit-log-path": filepath.Join(in.dir, "audit.log"),
		"audit-policy-file": in.write("audit.yaml", `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, userGroups: ["system:serviceaccounts:`+namespace+`"]}]`),
	}})
	in.Cluster = &harness.Cluster{ControlPlane: plane}
	return in
}

// install starts a cluster, installs the chart with more arguments for Helm, and starts its pods.
func install(t *testing.T, namespace string, args ...string) *installation {
	t.Helper()
	in := newCluster(t, namespace)
	in.Run(t, "", "create", "namespace", namespace)
	in.Run(t, "", "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	in.helm(append([]string{"install", "usher", chart}, args...)...)
	in.startPods()
	return in
}

func (in *installation) write(name, content string) string {
	path := filepath.Join(in.dir, name)
	in.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (in *installation) must(err error) {
	in.Helper()
	if err != nil {
		in.Fatal(err)
	}
}

func helmPath(t testing.TB) string {
	t.Helper()
	path := filepath.Join(controlplane.Root(), "bin", "helm")
	if _, err := os.Stat(path); err != nil {
		t.Skip("there is no bin/helm; run make test-faults")
	}
	if err := controlplane.DisableTestCache(); err != nil {
		t.Fatal(err)
	}
	return path
}

// runHelm reaches no cluster unless args name one.
func runHelm(t testing.TB, args ...string) (string, error) {
	t.Helper()
	helm, home := exec.CommandContext(t.Context(), helmPath(t), args...), t.TempDir()
	helm.Env = []string{"HOME=" + home, "KUBECONFIG=" + filepath.Join(home, "none")}
	output, err := helm.CombinedOutput()
	return string(output), err
}

func (in *installation) helm(args ...string) {
	in.Helper()
	if output, err := runHelm(in, append(args, "--kubeconfig", in.Kubeconfig, "--namespace", in.namespace)...); err != nil {
		in.Fatalf("helm %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

// startPods runs the pods that Kubernetes has made of the Deployments, and waits until Usher enforces.
func (in *installation) startPods() {
	in.Helper()
	for part, pods := range map[string]*[]*pod{"controllers": &in.controllers, "webhooks": &in.webhooks} {
		var list corev1.PodList
		controlplane.Eventually(in, func() error {
			in.must(in.Client.List(in.Context(), &list, client.InNamespace(in.namespace), client.MatchingLabels{"app.kubernetes.io/component": part}))
			if len(list.Items) != 2 {
				return fmt.Errorf("the %s have %d pods: %s", part, len(list.Items), in.Run(in, "", "get", "events", "-n", in.namespace))
			}
			return nil
		})
		for i := range list.Items {
			*pods = append(*pods, in.startPod(&list.Items[i].Spec))
		}
	}
	in.awaitEnforcing()
}

func (in *installation) awaitEnforcing() {
	in.Helper()
	for _, p := range in.pods() {
		p.awaitReady()
	}
	in.eventually(func(ctx context.Context) error { return harness.Registered(ctx, in.ControlPlane) })
}

func (in *installation) eventually(check func(context.Context) error) {
	in.Helper()
	controlplane.Eventually(in, func() error { return check(in.Context()) })
}

func (in *installation) pods() []*pod {
	return append(append([]*pod{}, in.controllers...), in.webhooks...)
}

// wantNothingForbidden fails if RBAC has refused Usher anything, even what it can do without.
func (in *installation) wantNothingForbidden() {
	in.Helper()
	text, err := os.ReadFile(filepath.Join(in.dir, "audit.log"))
	in.must(err)
	allowed, refused := 0, map[string]bool{}
	for line := range strings.Lines(string(text)) {
		var event auditv1.Event
		if json.Unmarshal([]byte(line), &event) != nil {
			continue // The last may be half written.
		}
		if path, _, _ := strings.Cut(event.RequestURI, "?"); event.Annotations["authorization.k8s.io/decision"] != "forbid" {
			allowed++
		} else {
			refused[fmt.Sprintf("%s: %s %s", event.User.Username, event.Verb, path)] = true
		}
	}
	for request := range refused {
		in.Errorf("RBAC refused %s", request)
	}
	if allowed == 0 {
		in.Error("the audit log has no request from Usher's accounts")
	}
}
