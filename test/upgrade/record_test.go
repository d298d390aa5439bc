package upgrade

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

var (
	release = flag.String("release", "", "first record the fixtures of the release of this name")
	binary  = flag.String("binary", "", "absolute path of that release's usher")
	crds    = flag.String("crds", "", "absolute path of that release's config/crd")
)

// record runs the scenario with a release's binary, and writes what that stored into dir.
func record(t *testing.T, dir string) {
	if !filepath.IsAbs(*binary) || !filepath.IsAbs(*crds) {
		t.Fatal("-release needs -binary and -crds, as absolute paths")
	}
	options := controlplane.Options{CRDs: *crds, APIServerFlags: map[string]string{"storage-media-type": "application/json"}}
	in := newInstallation(t)
	in.startMember(options)
	options.Scheduler = true
	in.hub.ControlPlane = controlplane.New(t, options)
	starts := map[*harness.Cluster]int64{}
	for _, c := range []*harness.Cluster{in.hub, in.member} {
		_, revision, err := etcd(c.EtcdURL).list(t.Context())
		must(t, err)
		starts[c] = revision
	}

	// Certificates are signed, so they cannot be moved in time as the other fixtures are.
	in.startUsher(*binary, "--ca-lifetime=1752000h", "--certificate-lifetime=876000h")
	in.runScenario()
	must(t, in.hub.Usher.Stop(t.Context()))
	in.values[proxyIP] = in.get("proxy/crawler", "{.status.ip}")
	if in.get("budget/team", "{.status.reservations[*].name}") != "spare" {
		t.Fatal("the pending charge is gone")
	}

	must(t, os.MkdirAll(dir, 0o755))
	hub := takeSnapshot(t, etcd(in.hub.EtcdURL), starts[in.hub])
	in.wantEveryKindIn(hub)
	hub.write(t, filepath.Join(dir, "hub.yaml"), in.values)
	takeSnapshot(t, etcd(in.member.EtcdURL), starts[in.member]).write(t, filepath.Join(dir, "member.yaml"), in.values)

	file := proxyRecord(t, in.proxyDir)
	text, err := os.ReadFile(filepath.Join(in.proxyDir, file))
	must(t, err)
	must(t, os.MkdirAll(filepath.Join(dir, "proxies", filepath.Dir(file)), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "proxies", file), in.values.abstract(text), 0o644))
}

func (in *installation) runScenario() {
	scenario := func(file string) string { return filepath.Join("testdata", "scenario", file) }
	in.member.Run(in, "", "create", "-f", scenario("member.yaml"))
	for i := range 4 {
		room := corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8"), "cpu": resource.MustParse("8")}
		must(in, in.hub.AddNode(in.Context(), fmt.Sprint("gpu-", i), room, map[string]string{"model": "h100"}))
	}
	in.hub.Run(in, "", "create", "secret", "generic", "east", "-n", harness.Namespace, "--from-file=kubeconfig="+in.member.Kubeconfig)
	in.hub.Run(in, "", "create", "-f", scenario("1-platform.yaml"))
	in.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "--all", "policies,budgets,gpuclasses,proxyproviders,memberclusters")

	in.hub.Run(in, "", "create", "-f", scenario("2-tenant.yaml"))
	in.kubectl("wait", "--for=condition=Provisioned", "--timeout=2m", "provreq/training")
	in.kubectl("wait", "--for=condition=Applied", "--timeout=2m", "work/remote")
	in.member.Run(in, "", "patch", "-n", team, "provreq/remote", "--subresource=status", "--type=merge", "-p", `{"status": {"conditions": [
		{"type": "Provisioned", "status": "True", "reason": "CapacityIsFound", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`)
	in.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "work/remote", "proxy/crawler")
	in.kubectl("wait", "--for=condition=Provisioned", "--timeout=2m", "proxy/vendor")

	in.hub.Run(in, "", "create", "-f", scenario("3-consumers.yaml"))
	in.kubectl("wait", "--for=condition=PodScheduled", "--timeout=2m", "pod/first")
	in.await("provreq/training", "{.status.provisioningClassDetails.HandedOverPods}{.status.provisioningClassDetails.HandingOver}", "1")
	in.await("gpuclass/h100", "{.status.free}", "8")
	in.await("secret/gpuclass-h100-license", "{.type}", "usher.dev/gpu-license")

	// With no data, a rule cannot be evaluated.
	in.hub.Refused(in, "", "create", "-n", team, "configmap", "empty")
	in.await("policy/settings", "{.status.lastFailure.generation} {.status.audit.violations}", "1 1")
	in.await("policy/requests", "{.status.audit.generation}", "1")

	// Usher admits this and charges it, and then the name turns out to be taken.
	in.await("budget/team", "{.status.reservations}", "")
	harness.Contains(in, in.hub.Refused(in, request("spare", 2), "create", "-f", "-"), "already exists")
	in.await("budget/team", `{.status.reservations[*].resources.nvidia\.com/gpu}`, "16")
}

func (in *installation) wantEveryKindIn(s *snapshot) {
	var kinds []string
	for _, object := range s.Objects {
		kinds = append(kinds, object.GetKind())
	}
	var definitions apiextensionsv1.CustomResourceDefinitionList
	must(in, in.hub.Client.List(in.Context(), &definitions))
	for _, definition := range definitions.Items {
		if !slices.Contains(kinds, definition.Spec.Names.Kind) {
			in.Fatalf("the scenario has no %s", definition.Spec.Names.Kind)
		}
	}
}
