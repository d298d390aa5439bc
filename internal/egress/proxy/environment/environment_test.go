package environment

import (
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/http/httpproxy"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func published(t *testing.T) map[string][]byte {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	cluster := fake.NewClientBuilder().WithObjects(
		&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "kubernetes"}, Spec: corev1.ServiceSpec{ClusterIPs: []string{"34.118.224.1"}}},
		&networkingv1.ServiceCIDR{ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"}, Spec: networkingv1.ServiceCIDRSpec{CIDRs: []string{"34.118.224.0/20"}}},
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: corev1.NodeSpec{PodCIDRs: []string{"10.244.1.0/24"}}, Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "172.18.0.2"}, {Type: corev1.NodeExternalIP, Address: "192.168.0.2"}},
		}},
	).Build()
	defaults, err := NewDefaults(cluster, []string{".corp.test"}).NoProxy(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return Data(&url.URL{Scheme: "http", Host: "proxy.test:3128"}, defaults, []string{"redis", "localhost"})
}

func TestData(t *testing.T) {
	const proxy = "http://proxy.test:3128"
	const direct = "localhost,127.0.0.1,::1,kubernetes.default,.svc,.cluster.local,.corp.test,10.0.0.0/8,172.16.0.0/12,34.118.224.0/20,34.118.224.1,redis"
	got := map[string]string{}
	for key, value := range published(t) {
		got[key] = string(value)
	}
	want := map[string]string{"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "http_proxy": proxy, "https_proxy": proxy, "NO_PROXY": direct, "no_proxy": direct}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOwnPod(t *testing.T) {
	got := ofOwnPod("api.cloud.test", "search usher-system.svc.east.test svc.east.test. east.test\nnameserver 10.96.0.10\n")
	if diff := cmp.Diff([]string{"api.cloud.test", ".east.test"}, got); diff != "" {
		t.Error(diff)
	}
}

// The clients' own code says which hosts they would reach directly. Nothing is dialled.
func TestClientsReadNoProxy(t *testing.T) {
	direct := []string{"localhost", "127.0.0.1", "34.118.224.1", "kubernetes.default.svc", "web.team.svc", "web.team.svc.cluster.local", "a.corp.test", "redis"}
	hosts := slices.Concat(direct, []string{"example.com", "svc.example.com", "notsvc", "34.118.0.1"})
	data := published(t)
	choose := (&httpproxy.Config{HTTPProxy: string(data["HTTP_PROXY"]), NoProxy: string(data["NO_PROXY"])}).ProxyFunc()
	inGo := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool {
		proxy, _ := choose(&url.URL{Scheme: "http", Host: host + ":443"})
		return proxy != nil
	})
	if diff := cmp.Diff(direct, inGo); diff != "" {
		t.Errorf("Go: %s", diff)
	}

	python := exec.Command("python3", append([]string{"-c",
		`import sys, urllib.request as r; print(*[h for h in sys.argv[1:] if r.proxy_bypass_environment(h + ":443")])`}, hosts...)...)
	if python.Err != nil {
		t.Skip("python3 is not installed")
	}
	python.Env = python.Environ()
	for key, value := range data {
		python.Env = append(python.Env, fmt.Sprintf("%s=%s", key, value))
	}
	output, err := python.Output()
	if diff := cmp.Diff(direct, strings.Fields(string(output))); diff != "" {
		t.Errorf("Python: %v: %s", err, diff)
	}
}
