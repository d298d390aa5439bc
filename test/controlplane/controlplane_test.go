package controlplane

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const gpuDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: train}
spec:
  selector: {matchLabels: {app: train}}
  template:
    metadata: {labels: {app: train}}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {pool: gpu}
      containers:
      - {name: main, image: train, securityContext: {privileged: true}, resources: {limits: {nvidia.com/gpu: 8}}}
`

func TestControlPlane(t *testing.T) {
	c := New(t, Options{Scheduler: true, ControllerManager: true})

	t.Run("serves the CRDs", func(t *testing.T) {
		for _, list := range []client.ObjectList{&v1alpha1.PolicyList{}, &provreqv1.ProvisioningRequestList{}} {
			if err := c.Client.List(t.Context(), list); err != nil {
				t.Error(err)
			}
		}
	})

	t.Run("schedules a workload and collects its garbage", func(t *testing.T) {
		gpus := corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}
		pool := map[string]string{"pool": "gpu"}
		if err := errors.Join(c.AddNode(t.Context(), "empty", nil, pool), c.AddNode(t.Context(), "gpu-1", gpus, pool)); err != nil {
			t.Fatal(err)
		}
		kubectl(t, c, gpuDeployment, "apply", "-f", "-")
		awaitPodsOn(t, c, []string{"gpu-1"})
		kubectl(t, c, "", "delete", "deployment", "train")
		awaitPodsOn(t, c, nil)
	})

	t.Run("holds users to RBAC", func(t *testing.T) {
		_, kubeconfig, err := c.User("ada", "readers")
		if err != nil {
			t.Fatal(err)
		}
		output, err := c.Kubectl(t.Context(), "", "--kubeconfig", kubeconfig, "get", "pods")
		if err == nil || !strings.Contains(output, `User "ada" cannot list`) {
			t.Fatalf("with no role, got %q, %v; want a refusal", output, err)
		}
		kubectl(t, c, "", "create", "rolebinding", "readers", "--clusterrole=view", "--group=readers")
		Eventually(t, func() error {
			_, err := c.Kubectl(t.Context(), "", "--kubeconfig", kubeconfig, "get", "pods")
			return err
		})
	})

	t.Run("leaves nothing behind", func(t *testing.T) {
		processes := c.processes
		if err := c.Stop(); err != nil {
			t.Fatal(err)
		}
		for _, p := range processes {
			if !p.Exited() {
				t.Errorf("%s still runs", p.name)
			}
		}
		if _, err := os.Stat(c.dir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the temporary folder: got %v, want it gone", err)
		}
	})
}

func TestStartQuotesTheLogOfACrash(t *testing.T) {
	SkipIfShort(t)
	_, err := Start(t.Context(), Options{APIServerFlags: map[string]string{"no-such-flag": "1"}})
	if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
		t.Errorf("got %v, want the API server's complaint", err)
	}
}

func kubectl(t *testing.T, c *ControlPlane, stdin string, args ...string) {
	t.Helper()
	if output, err := c.Kubectl(t.Context(), stdin, args...); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func awaitPodsOn(t *testing.T, c *ControlPlane, want []string) {
	t.Helper()
	Eventually(t, func() error {
		var pods corev1.PodList
		if err := c.Client.List(t.Context(), &pods); err != nil {
			return err
		}
		var got []string
		for _, pod := range pods.Items {
			got = append(got, pod.Spec.NodeName)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("nodes of pods (-want +got):\n%s", diff)
		}
		return nil
	})
}
