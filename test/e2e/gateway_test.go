package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/egress/gateway"
	"github.com/usher-k8s/usher/internal/egress/gateway/runner"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// gatewayTest has one namespace as both Usher's own and that of the gateways.
type gatewayTest struct {
	controlplane.Tester
	namespace, dir string
	options        runner.Options
}

// newGatewayTest gives the runner only the rights that the chart does.
func newGatewayTest(t *testing.T) *gatewayTest {
	g := &gatewayTest{Tester: cluster.Tester(t), dir: t.TempDir()}
	g.namespace = g.AddNamespace(map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}).Name
	roles, err := os.ReadFile(filepath.Join(controlplane.Root(), "config", "chart", "generated", "roles.yaml"))
	g.Must(err)
	granted := &rbacv1.Role{ObjectMeta: g.meta("runner")}
	for document := range strings.SplitSeq(string(roles), "---\n") {
		var role rbacv1.Role
		if g.Must(yaml.Unmarshal([]byte(document), &role)); role.Name == "usher-proxies" {
			granted.Rules = append(granted.Rules, role.Rules...)
		}
	}
	g.Create(granted)
	g.Create(&rbacv1.RoleBinding{ObjectMeta: g.meta("runner"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "runner"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "runner"}}})
	config, _, err := cluster.User("runner")
	g.Must(err)
	c, err := client.New(config, client.Options{Scheme: cluster.Scheme})
	g.Must(err)
	g.options = runner.Options{Reader: c, Writer: c, Namespace: g.namespace, OwnPod: types.NamespacedName{Namespace: g.namespace, Name: "usher"}}

	g.Create(&corev1.Secret{ObjectMeta: g.meta("registry"), Type: corev1.SecretTypeDockerConfigJson, StringData: map[string]string{corev1.DockerConfigJsonKey: "{}"}})
	cluster.Create(t, g.namespace, `{apiVersion: v1, kind: Pod, metadata: {name: usher}, spec: {imagePullSecrets: [{name: registry}],
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: usher, image: "registry.test/usher:v9", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`)
	return g
}

func (g *gatewayTest) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: g.namespace, Name: name}
}

// ensure acts as an Usher that has just started. It returns the name of the gateway's objects.
func (g *gatewayTest) ensure(pool string, members ...gateway.Member) (name string, status runner.Status) {
	spec := runner.Spec{Pool: types.NamespacedName{Namespace: "team", Name: pool}, Config: gateway.Config{Username: "usher", Password: "login", Members: members}}
	// RBAC takes a moment to learn of the runner's role.
	controlplane.Eventually(g, func() (err error) {
		status, err = runner.NewKubernetes(g.options).Ensure(g.Context(), spec)
		return err
	})
	return strings.TrimSuffix(status.Address, "."+g.namespace+".svc:3128"), status
}

func (g *gatewayTest) list(name, jsonPath string) []string {
	return strings.Fields(cluster.Run(g, "", "get", "-n", g.namespace, "secrets,serviceaccounts,roles,rolebindings,services,poddisruptionbudgets,deployments",
		"-l", "usher.dev/gateway="+name, "-o", "jsonpath={.items[*]"+jsonPath+"}"))
}

func (g *gatewayTest) deployment(name string) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: g.meta(name)}
	g.Must(cluster.Client.Get(g.Context(), client.ObjectKeyFromObject(deployment), deployment))
	return deployment
}

func TestGatewayObjects(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	g := newGatewayTest(t)
	g.options.Pods.NodeSelector = map[string]string{"egress": "yes"}
	name, status := g.ensure("a")
	before := g.list(name, ".metadata.resourceVersion")
	if g.ensure("a"); len(before) != 7 || !slices.Equal(before, g.list(name, ".metadata.resourceVersion")) || status.Ready {
		t.Errorf("got %+v, and the versions %v and then %v", status, before, g.list(name, ".metadata.resourceVersion"))
	}
	deployment := g.deployment(name)
	pod := &corev1.Pod{ObjectMeta: g.meta("replica"), Spec: deployment.Spec.Template.Spec}
	g.Must(cluster.Client.Create(t.Context(), pod, client.DryRunAll))
	equal(t, "image", pod.Spec.Containers[0].Image, "registry.test/usher:v9")
	equal(t, "pull secret", field(t, g.namespace, "secret/"+pod.Spec.ImagePullSecrets[0].Name, ".type"), string(corev1.SecretTypeDockerConfigJson))

	deployment.Status.Replicas, deployment.Status.ReadyReplicas = 2, 1
	g.Must(cluster.Client.Status().Update(t.Context(), deployment))
	g.Patch(deployment, `{"spec": {"replicas": 0}}`)
	g.Patch(&corev1.Service{ObjectMeta: g.meta(name)}, `{"spec": {"sessionAffinity": "None"}}`)
	g.Delete(&rbacv1.Role{ObjectMeta: g.meta(name)})
	if _, status := g.ensure("a"); !status.Ready || *g.deployment(name).Spec.Replicas != 2 || len(g.list(name, ".kind")) != 7 {
		t.Errorf("got %+v, %d replicas and %v after a repair", status, *g.deployment(name).Spec.Replicas, g.list(name, ".kind"))
	}
	equal(t, "affinity", field(t, g.namespace, "service/"+name, ".spec.sessionAffinity"), "ClientIP")
	g.options.Pods.NodeSelector = nil
	g.ensure("a")
	equal(t, "node selector", field(t, g.namespace, "deployment/"+name, ".spec.template.spec.nodeSelector"), "")

	g.ensure("b")
	gateways := runner.NewKubernetes(g.options)
	g.Must(gateways.Delete(t.Context(), types.NamespacedName{Namespace: "team", Name: "a"}))
	pools, err := gateways.List(t.Context())
	equal(t, "what is left", fmt.Sprint(pools, err, g.list(name, ".kind")), "[team/b] <nil> []")

	g.Create(&corev1.Secret{ObjectMeta: g.meta(name)})
	_, err = gateways.Ensure(t.Context(), runner.Spec{Pool: types.NamespacedName{Namespace: "team", Name: "a"}, Config: gateway.Config{Username: "a", Password: "b"}})
	harness.Contains(t, fmt.Sprint(err), "Usher did not make")
}

// member answers every plain request itself, with its name.
func (g *gatewayTest) member(name string) gateway.Member {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) }))
	g.Cleanup(server.Close)
	return gateway.Member{Name: name, URL: server.URL}
}

// startReplica does a kubelet's part: it runs the container's arguments, with a folder as its volume.
func (g *gatewayTest) startReplica(name, kubeconfig, address string) *controlplane.Process {
	binary, err := harness.Binary()
	g.Must(err)
	container := g.deployment(name).Spec.Template.Spec.Containers[0]
	args := strings.Fields(strings.ReplaceAll(strings.Join(container.Args, " "), container.VolumeMounts[0].MountPath, g.dir))
	process, err := controlplane.StartProcess(controlplane.Command{Path: binary, Log: filepath.Join(g.dir, "log"), Args: append(args,
		"--kubeconfig", kubeconfig, "--address", address, "--metrics-address", "127.0.0.1:0", "--shutdown-delay=0",
	)})
	g.Must(err)
	g.Cleanup(process.Kill)
	return process
}

func (g *gatewayTest) awaitMember(address, want string) {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", User: url.UserPassword("usher", "login"), Host: address}), DisableKeepAlives: true}
	controlplane.Eventually(g, func() error {
		response, err := (&http.Client{Transport: transport}).Get("http://site.test/")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); string(body) != want {
			return errors.Join(fmt.Errorf("got %q, want %q", body, want), err)
		}
		return nil
	})
}

func TestGatewayFollowsItsSecretAndOutlastsTheControlPlane(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	g := newGatewayTest(t)
	name, _ := g.ensure("a", g.member("first"))
	other, _ := g.ensure("b")
	account := "system:serviceaccount:" + g.namespace + ":" + name
	for _, right := range []string{"watch secrets", "list secrets", "watch secret/" + other, "get secret/registry", "update secret/" + name} {
		harness.Contains(t, cluster.Refused(t, "", append([]string{"auth", "can-i", "-n", g.namespace, "--as", account}, strings.Fields(right)...)...), "no")
	}
	_, kubeconfig, err := cluster.User(account)
	g.Must(err)
	port, err := controlplane.FreePort()
	g.Must(err)
	address := fmt.Sprint("127.0.0.1:", port)
	replica := g.startReplica(name, kubeconfig, address)
	g.awaitMember(address, "first")
	g.ensure("a", g.member("second"))
	g.awaitMember(address, "second")
	g.Must(replica.Stop(t.Context()))

	down := httptest.NewTLSServer(nil)
	down.Close()
	config, err := clientcmd.LoadFromFile(kubeconfig)
	g.Must(err)
	config.Clusters[config.Contexts[config.CurrentContext].Cluster].Server = down.URL
	g.Must(clientcmd.WriteToFile(*config, kubeconfig))
	g.startReplica(name, kubeconfig, address)
	g.awaitMember(address, "second")
}
