package kueue

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// kueueConfig is the folder of Kueue's manifests.
func kueueConfig(t *testing.T) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kueue")
	command.Dir = "manager"
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("finding Kueue's module: %v\n%s", err, output)
	}
	return filepath.Join(strings.TrimSpace(string(output)), "config", "components")
}

func startKueue(t *testing.T, cluster *harness.Cluster) *controlplane.Process {
	t.Helper()
	admin, dir, config := cluster.Tester(t), t.TempDir(), kueueConfig(t)
	binary, err := harness.Build("test/kueue/manager", "bin/kueue")
	admin.Must(err)
	crds := filepath.Join(config, "crd", "bases")
	cluster.Run(t, "", "create", "-f", crds)
	cluster.Run(t, "", "wait", "--for=condition=Established", "--timeout=2m", "-f", crds)

	port, err := controlplane.FreePort()
	admin.Must(err)
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	admin.Must(errors.Join(err, os.WriteFile(filepath.Join(dir, "tls.crt"), chain, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600)))
	process, err := controlplane.StartProcess(controlplane.Command{
		Path: binary, Args: []string{"--kubeconfig", cluster.Kubeconfig, "--webhook-port", strconv.Itoa(port), "--cert-dir", dir}, Log: filepath.Join(dir, "kueue.log"),
	})
	admin.Must(err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Logf("Kueue's log:\n%s", process.Output())
		}
	})

	registerWebhooks(admin, filepath.Join(config, "webhook", "manifests.yaml"), fmt.Sprintf("https://127.0.0.1:%d", port), chain)
	controlplane.Eventually(t, func() error {
		pod := harness.Object(t, "default", queuedPod("probe", "any"))
		if err := cluster.Client.Create(t.Context(), pod, client.DryRunAll); err != nil || pod.GetLabels()["kueue.x-k8s.io/managed"] != "" {
			return err
		}
		return errors.New("the API server does not call Kueue's webhook yet")
	})
	return process
}

// registerWebhooks applies Kueue's own configurations, under the names that its release gives them, with url in place of their Service.
func registerWebhooks(admin controlplane.Tester, manifests, url string, authority []byte) {
	admin.Helper()
	text, err := os.ReadFile(manifests)
	admin.Must(err)
	documents := slices.DeleteFunc(strings.Split(string(text), "---\n"), func(document string) bool { return strings.TrimSpace(document) == "" })
	var mutating admissionregistrationv1.MutatingWebhookConfiguration
	var validating admissionregistrationv1.ValidatingWebhookConfiguration
	admin.Must(errors.Join(yaml.UnmarshalStrict([]byte(documents[0]), &mutating), yaml.UnmarshalStrict([]byte(documents[1]), &validating)))
	redirect := func(c *admissionregistrationv1.WebhookClientConfig) {
		*c = admissionregistrationv1.WebhookClientConfig{URL: new(url + *c.Service.Path), CABundle: authority}
	}
	for i := range mutating.Webhooks {
		redirect(&mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		redirect(&validating.Webhooks[i].ClientConfig)
	}
	for _, configuration := range []client.Object{&validating, &mutating} {
		configuration.SetName("kueue-" + configuration.GetName())
		admin.Create(configuration)
	}
}
