// Package controllers_test checks what the controllers share in a running usher serve.
package controllers_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// podWatches is the number of open watches of pods, by the API server's own count.
func podWatches(t *testing.T, cp *controlplane.ControlPlane) (open int) {
	t.Helper()
	metrics := kubectl(t, cp, "", "get", "--raw", "/metrics")
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "apiserver_longrunning_requests{") && strings.Contains(line, `resource="pods"`) && strings.Contains(line, `verb="WATCH"`) {
			count, err := strconv.Atoi(strings.Fields(line)[1])
			if err != nil {
				t.Fatal(err)
			}
			open += count
		}
	}
	return open
}

func kubectl(t *testing.T, cp *controlplane.ControlPlane, stdin string, args ...string) string {
	t.Helper()
	output, err := cp.Kubectl(t.Context(), stdin, args...)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return output
}

func TestAllControllersShareOneWatchOfPods(t *testing.T) {
	cp := controlplane.New(t, controlplane.Options{})
	others := podWatches(t, cp)
	usher, err := harness.Start(t.Context(), cp, harness.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer usher.Kill()

	// Its namespace shows that the controller of reservations has started.
	kubectl(t, cp, "", "wait", "--timeout=2m", "--for=create", "namespace/usher-reservations")
	if open := podWatches(t, cp) - others; open != 0 {
		t.Errorf("with no request, class or budget, Usher has %d watches of pods", open)
	}

	// Each controller reports on its object only once it has listed the pods.
	for _, step := range []struct{ object, condition, manifests string }{
		{"provisioningrequest/train", "Accepted", `
{apiVersion: v1, kind: PodTemplate, metadata: {name: worker}, template: {spec: {containers: [{name: main, image: train, resources: {requests: {cpu: 1}}}]}}}
---
{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: train},
 spec: {provisioningClassName: reserve.usher.dev, podSets: [{count: 1, podTemplateRef: {name: worker}}]}}`},
		{"gpuclass/any", "Ready", "{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: any}, spec: {resourceName: nvidia.com/gpu}}"},
		{"budget/all", "Ready", "{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: all}, spec: {limits: {cpu: 8}}}"},
	} {
		kubectl(t, cp, "---\n"+step.manifests, "create", "-f", "-")
		kubectl(t, cp, "", "wait", "--timeout=2m", "--for=condition="+step.condition, step.object)
		controlplane.Eventually(t, func() error {
			if open := podWatches(t, cp) - others; open != 1 {
				return fmt.Errorf("with %s, Usher has %d watches of pods", step.object, open)
			}
			return nil
		})
	}
}
