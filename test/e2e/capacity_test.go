package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func consuming(document, request, class string) string {
	annotations := "autoscaling.x-k8s.io/consume-provisioning-request: " + request
	if class != "" {
		annotations += ", autoscaling.x-k8s.io/provisioning-class-name: " + class
	}
	return strings.Replace(document, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

func TestOnlyAPodThatAPlaceholderAwaitsIsGated(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, template("worker", 8))
	apply(t, ns, request("theirs", "worker", 1))
	cluster.Create(t, ns, strings.Replace(request("ours", "worker", 1), "best-effort-atomic-scale-up.autoscaling.x-k8s.io", "reserve.usher.dev", 1))

	// The response is read, because the controller may take a gate off at any time.
	for name, tc := range map[string]struct{ pod, gates, warning string }{
		"fits":            {consuming(pod("p", "a"), "ours", "reserve.usher.dev"), "usher.dev/reservation", ""},
		"no class named":  {consuming(pod("p", "a"), "ours", ""), "usher.dev/reservation", ""},
		"another gate":    {consuming(strings.Replace(pod("p", "a"), "restartPolicy", "schedulingGates: [{name: first}], restartPolicy", 1), "ours", ""), "first usher.dev/reservation", ""},
		"already bound":   {consuming(strings.Replace(pod("p", "a"), "restartPolicy", "nodeName: node, restartPolicy", 1), "ours", ""), "", ""},
		"another class":   {consuming(pod("p", "a"), "theirs", ""), "", ""},
		"too large":       {consuming(strings.Replace(pod("p", "a"), "gpu: 8", "gpu: 9", 1), "ours", ""), "", "asks for more than any template"},
		"no such request": {consuming(pod("p", "a"), "a/b", "reserve.usher.dev"), "usher.dev/reservation", `"a/b", which does not exist`},
	} {
		t.Run(name, func(t *testing.T) {
			output := apply(t, ns, tc.pod, "--dry-run=server", "-o=jsonpath=[{.spec.schedulingGates[*].name}]")
			if harness.Contains(t, output, "["+tc.gates+"]", tc.warning); tc.warning == "" {
				harness.Lacks(t, output, "Warning")
			}
		})
	}
	harness.Contains(t, apply(t, ns, consuming(job("j", "a"), "ours", "")),
		"Warning: the consume annotation is on the Job, where it does nothing; move it to spec.template.metadata.annotations")
}

const gpuClass = `{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: h100}, spec: {resourceName: nvidia.com/gpu, maxCount: 8,
  nodeSelector: {nvidia.com/gpu.product: H100}, tolerations: [{key: nvidia.com/gpu, operator: Exists}]}}`

func ofClass(document, class string) string {
	return strings.Replace(document, "metadata: {", "metadata: {labels: {usher.dev/gpu-class: "+class+"}, ", 1)
}

func TestGPUClassAdmission(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, controlplane.Options{})
	ns := cluster.NewNamespace(t)
	for _, node := range []string{"a", "b"} {
		if err := cluster.AddNode(t.Context(), node, corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("6")},
			map[string]string{"nvidia.com/gpu.product": "H100"}); err != nil {
			t.Fatal(err)
		}
	}
	cluster.Create(t, "", gpuClass)
	cluster.Run(t, "", "wait", "gpuclass/h100", "--for=jsonpath={.status.free}=12")
	stored := file(t, cluster.Run(t, "", "get", "gpuclass/h100", "-o=yaml"))

	withGPUs := func(n int) string {
		return ofClass(strings.Replace(pod("p", "a"), "gpu: 8", fmt.Sprint("gpu: ", n), 1), "h100")
	}
	for name, tc := range map[string]struct {
		document string
		denied   bool
		want     []string
	}{
		"a pod":      {withGPUs(6), false, []string{"nvidia.com/gpu.product: H100", "key: nvidia.com/gpu"}},
		"a template": {ofClass(template("t", 1), "h100"), false, []string{"nvidia.com/gpu.product: H100", "key: nvidia.com/gpu"}},
		"a template's pods": {strings.Replace(template("t", 1), "template:", "template:\n  metadata: {labels: {usher.dev/gpu-class: h100}}", 1),
			false, []string{"nvidia.com/gpu.product: H100"}},
		"more than a node has": {withGPUs(7), false, []string{"asks for 7 nvidia.com/gpu in one pod, but no node of GPUClass h100 has more than 6 free"}},
		"more than is free": {ofClass(template("large", 4), "h100") + "---" + request("r", "large", 4),
			false, []string{"asks for 16 nvidia.com/gpu, but GPUClass h100 has 12 of 12 free"}},
		"above maxCount":   {withGPUs(9), true, []string{"spec.containers: asks for 9 nvidia.com/gpu; a pod of GPUClass h100 may ask for 8"}},
		"an unknown class": {ofClass(pod("p", "a"), "h10"), true, []string{`GPUClass "h10" does not exist; did you mean "h100"?`}},
		"another model": {strings.Replace(withGPUs(1), "restartPolicy", "nodeSelector: {nvidia.com/gpu.product: T4}, restartPolicy", 1),
			true, []string{`is "T4", but GPUClass h100 is on the nodes with "H100"`}},
		"a bad class": {strings.Replace(gpuClass, "Exists", "exists", 1), true, []string{`the operator is "exists"; use Exists or Equal`}},
	} {
		t.Run(name, func(t *testing.T) {
			output, err := cluster.Kubectl(t.Context(), yamlStream(tc.document), "apply", "-n", cluster.NewNamespace(t), "-f", "-", "-o=yaml")
			offline, status := usher(t, "check", "-n", ns, "-o=yaml", "--policies", stored, file(t, tc.document))
			if (err != nil) != tc.denied || (status == 1) != tc.denied || status == 2 {
				t.Errorf("want denied = %v, got %v and status %d:\n%s\n%s", tc.denied, err, status, output, offline)
			}
			harness.Contains(t, output, tc.want...)
			harness.Contains(t, offline, tc.want...)
		})
	}

	if output, status := usher(t, "check", file(t, withGPUs(1))); status != 2 {
		t.Errorf("with no class in the input: got status %d:\n%s", status, output)
	}
	if output, status := usher(t, "check", "--gpu-classes=false", file(t, withGPUs(9))); status != 0 {
		t.Errorf("with the feature off: got status %d:\n%s", status, output)
	}
}

func TestGPUClassesSwitchedOff(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, controlplane.Options{})
	ns := cluster.NewNamespace(t, "gpu", "yes")
	cluster.Run(t, "", "create", "-n", harness.Namespace, "secret", "generic", "token", "--from-literal=client_configuration_token.tok=abc")
	cluster.Create(t, "", strings.Replace(gpuClass, "maxCount", "license: {secretName: token, namespaceSelector: {matchLabels: {gpu: 'yes'}}}, maxCount", 1))
	cluster.Run(t, "", "wait", "-n", ns, "secret/gpuclass-h100-license", "--for=create", "--timeout=1m")

	if err := cluster.Usher.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	off, err := harness.Launch(t.Context(), cluster.ControlPlane, harness.Options{Dir: t.TempDir(), Args: []string{"--gpu-classes=false"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(off.Kill)
	cluster.Run(t, "", "wait", "-n", ns, "secret/gpuclass-h100-license", "--for=delete", "--timeout=1m")
	controlplane.Eventually(t, func() error {
		return cluster.Client.Create(t.Context(), harness.Object(t, ns, ofClass(pod("p", "a"), "unknown")))
	})

	const statusController = `"controller":"gpuclass"`
	harness.Contains(t, cluster.Usher.Output(), statusController)
	harness.Lacks(t, off.Output(), statusController)
}
