// Package seeing tests what shows Usher at work: usher watch, usher status, traces and metrics.
package seeing

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

var (
	// hub has Usher. Both it and its API server send their spans to traces.
	hub    *harness.Cluster
	traces *collector
	// bare has nothing of Usher's, and keeps the history of ConfigMaps for only a moment.
	bare *controlplane.ControlPlane
	// cloud stands in for a provider's API, and refuses every call.
	cloud                 *httptest.Server
	binary, dir, proxyDir string
)

func TestMain(m *testing.M) {
	os.Exit(controlplane.Share(m, func(ctx context.Context) (func() error, error) { return stop, start(ctx) }))
}

func start(ctx context.Context) (err error) {
	if binary, err = harness.Binary(); err != nil {
		return err
	}
	if dir, err = os.MkdirTemp("", "usher-seeing-"); err != nil {
		return err
	}
	proxyDir = filepath.Join(dir, "proxies")
	if traces, err = startCollector(); err != nil {
		return err
	}
	tracingConfig := filepath.Join(dir, "tracing.yaml")
	if err := traces.advertise(tracingConfig); err != nil {
		return err
	}
	cloud = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))

	var group errgroup.Group
	group.Go(func() (err error) {
		bare, err = controlplane.Start(ctx, controlplane.Options{NoCRDs: true, APIServerFlags: map[string]string{
			"watch-cache-sizes": "configmaps#0", "etcd-compaction-interval": "1s",
		}})
		return err
	})
	group.Go(func() (err error) {
		hub, err = harness.StartCluster(ctx, controlplane.Options{APIServerFlags: map[string]string{"tracing-config-file": tracingConfig}},
			"--leader-elect=true", "--local-provider-dir", proxyDir, "--proxy-poll-interval=1s", "--provider-endpoints", cloud.URL)
		return err
	})
	return group.Wait()
}

// stop ends whatever start got as far as starting.
func stop() (err error) {
	if hub != nil {
		err = errors.Join(hub.Stop(), local.StopAll(context.Background(), proxyDir))
	}
	if bare != nil {
		err = errors.Join(err, bare.Stop())
	}
	if cloud != nil {
		cloud.Close()
	}
	if traces != nil {
		traces.server.Stop()
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// usher runs a command line on the hub, unless it has --kubeconfig.
func usher(t *testing.T, commandLine string) (stdout, stderr string, status int) {
	t.Helper()
	var out, notes strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, strings.Fields(commandLine)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+hub.Kubeconfig), &out, &notes
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), notes.String(), cmd.ProcessState.ExitCode()
}

// tenant returns the kubeconfig of a user with the verbs on the namespace's proxies and requests.
func tenant(t *testing.T, namespace, verbs string) string {
	t.Helper()
	_, kubeconfig, err := hub.User(namespace)
	if err != nil {
		t.Fatal(err)
	}
	hub.Run(t, "", "-n", namespace, "create", "role", "tenant", "--verb", verbs, "--resource", "proxies,provisioningrequests")
	hub.Run(t, "", "-n", namespace, "create", "rolebinding", "tenant", "--role", "tenant", "--user", namespace)
	hub.Run(t, "", "--kubeconfig", kubeconfig, "config", "set-context", "--current", "--namespace", namespace)
	controlplane.Eventually(t, func() error {
		_, err := hub.Kubectl(t.Context(), "", "--kubeconfig", kubeconfig, "get", "proxies")
		return err
	})
	return kubeconfig
}

// namespaceOnBoth creates a namespace on hub, and one of the same name on bare.
func namespaceOnBoth(t *testing.T) string {
	t.Helper()
	ns := hub.NewNamespace(t)
	onBare(t, "", "create", "namespace", ns)
	return ns
}

// onBare runs kubectl until it succeeds.
func onBare(t *testing.T, stdin string, args ...string) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		if output, err := bare.Kubectl(t.Context(), stdin, args...); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	})
}

const (
	externalProxy = `{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: theirs}, spec: {mode: External, endpoint: {host: proxy.example.com}}}`
	podTemplate   = `{apiVersion: v1, kind: PodTemplate, metadata: {name: worker},
  template: {spec: {containers: [{name: main, image: app, resources: {limits: {example.com/gpu: 2}}}]}}}`
	request = `{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: training},
  spec: {provisioningClassName: reserve.usher.dev, podSets: [{podTemplateRef: {name: worker}, count: 3}]}}`
)

// budgetOn and policyOn take the name of the one namespace that they select.
func budgetOn(namespace string) string {
	return fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s},
  spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, limits: {example.com/gpu: 12}}}`, namespace)
}

func policyOn(namespace, resource, validation string) string {
	return fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: %[1]s}, spec: {validations: [%[3]s],
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [%[2]s]}]}}}`, namespace, resource, validation)
}
