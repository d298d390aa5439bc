package upgrade

import (
	"context"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// team is the tenant's namespace in the scenario.
const team = "team"

// installation is a hub for Usher, a member cluster and a folder of Local proxies.
type installation struct {
	*testing.T
	hub, member *harness.Cluster
	proxyDir    string
	values      variables
	// stored has what each cluster held at the upgrade.
	stored map[*harness.Cluster]*snapshot
}

func newInstallation(t *testing.T) *installation {
	controlplane.SkipIfShort(t)
	port, err := controlplane.FreePort()
	must(t, err)
	in := &installation{
		T: t, hub: &harness.Cluster{}, member: &harness.Cluster{}, proxyDir: t.TempDir(),
		values: variables{webhookAddress: fmt.Sprint("127.0.0.1:", port)}, stored: map[*harness.Cluster]*snapshot{},
	}
	t.Cleanup(func() { must(t, local.StopAll(context.Background(), in.proxyDir)) })
	return in
}

// restore brings back all that a release left in dir, under the current CRDs and with no Usher
// yet, as if the release had stopped just now.
func restore(t *testing.T, dir string) *installation {
	in := newInstallation(t)
	recorded := readSnapshot(t, filepath.Join(dir, "hub.yaml"), 0, nil)
	age := time.Since(recorded.Time)
	in.stored[in.member] = readSnapshot(t, filepath.Join(dir, "member.yaml"), age, nil)
	in.startMember(controlplane.Options{FillEtcd: in.stored[in.member].restore})
	in.restoreProxy(filepath.Join(dir, "proxies"), recorded, age)
	in.stored[in.hub] = readSnapshot(t, filepath.Join(dir, "hub.yaml"), age, in.values)
	in.hub.ControlPlane = controlplane.New(t, controlplane.Options{Scheduler: true, FillEtcd: in.stored[in.hub].restore})
	return in
}

func (in *installation) startMember(o controlplane.Options) {
	in.member.ControlPlane = controlplane.New(in, o)
	kubeconfig, err := os.ReadFile(in.member.Kubeconfig)
	must(in, err)
	in.values[memberKubeconfig] = string(kubeconfig)
}

// restoreProxy starts a process with the stored login, as no fixture can hold one, and puts the
// release's record in place of its own.
func (in *installation) restoreProxy(dir string, hub *snapshot, age time.Duration) {
	var login corev1.Secret
	in.decode(hub.find(in.T, "Secret", "proxy-credentials-"+string(hub.find(in.T, "Proxy", "crawler").GetUID())), &login)
	file := proxyRecord(in.T, dir)
	proxies, err := local.New(local.Options{Dir: in.proxyDir, AllowDestinations: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
	must(in, err)
	instance, err := proxies.Create(in.Context(), provider.Spec{
		// The address derives from the owner, and two runs at once must not meet.
		Name: strings.TrimSuffix(filepath.Dir(file), ".proxy"), Owner: in.proxyDir, Port: 13128,
		Credentials: provider.Credentials{Username: string(login.Data["username"]), Password: string(login.Data["password"])},
	})
	must(in, err)
	in.values[proxyIP] = instance.Address.Addr().String()
	text, err := os.ReadFile(filepath.Join(dir, file))
	must(in, err)
	must(in, os.WriteFile(filepath.Join(in.proxyDir, file), in.values.fill(postpone(text, age)), 0o600))
}

// proxyRecord returns the path, within dir, of the record of its one proxy.
func proxyRecord(t *testing.T, dir string) string {
	t.Helper()
	files, err := fs.Glob(os.DirFS(dir), "*.proxy/record.json")
	if err != nil || len(files) != 1 {
		t.Fatalf("got the proxies %v, %v; want one", files, err)
	}
	return files[0]
}

// startUsher runs a binary, or the current one if that is empty.
func (in *installation) startUsher(binary string, args ...string) {
	address := in.values[webhookAddress]
	usher, err := harness.Start(in.Context(), in.hub.ControlPlane, harness.Options{Binary: binary, Released: binary != "", Dir: in.TempDir(), Args: append([]string{
		"--webhook-address", address, "--webhook-url", "https://" + address, "--local-provider-dir", in.proxyDir,
	}, args...)})
	must(in, err)
	in.hub.Usher = usher
	in.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := usher.Stop(ctx); err != nil || in.Failed() {
			in.Errorf("Usher stopped with %v, and logged:\n%s", err, usher.Output())
		}
	})
}

func (in *installation) decode(object *unstructured.Unstructured, into any) {
	in.Helper()
	must(in, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into))
}

// kubectl runs a command on the hub, in the team's namespace.
func (in *installation) kubectl(args ...string) string {
	in.Helper()
	return in.hub.Run(in, "", append([]string{"-n", team}, args...)...)
}

func (in *installation) get(object, jsonPath string) string {
	in.Helper()
	return in.kubectl("get", "--ignore-not-found", object, "-o=jsonpath="+jsonPath)
}

func (in *installation) await(object, jsonPath, want string) {
	in.Helper()
	controlplane.Eventually(in, func() error {
		if got := in.get(object, jsonPath); got != want {
			return fmt.Errorf("%s has %s = %q, want %q", object, jsonPath, got, want)
		}
		return nil
	})
}

// request asks for 8 GPUs for each of count pods.
func request(name string, count int) string {
	return fmt.Sprintf(`---
{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: %s, namespace: team},
  spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: trainer}, count: %d}]}}`, name, count)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
