package providers

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/ec2"
	"github.com/usher-k8s/usher/internal/egress/provider/hetzner"
	"github.com/usher-k8s/usher/internal/egress/provider/kubernetes"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/providers/standin"
)

// fixture is an empty account. What an account cannot do is nil.
type fixture struct {
	open func(installation string) provider.Provider
	// pass lets time pass, in which instances start or go.
	pass func()
	// stop ends an instance behind its provider's back.
	stop func(name string)
	// fill leaves no room for more than the one instance that exists.
	fill func()
	// count counts what exists in the account, instances and parts, without asking the provider.
	count func() int
}

var fixtures = map[string]func(*testing.T) fixture{
	"Local":      localFixture,
	"Kubernetes": func(t *testing.T) fixture { return kubernetesFixture(t, newName()) },
	"Hetzner":    func(t *testing.T) fixture { return newCloud(t, v1alpha1.ProviderHetzner).fixture },
	"EC2":        func(t *testing.T) fixture { return newCloud(t, v1alpha1.ProviderEC2).fixture },
}

func localFixture(t *testing.T) fixture {
	dir, quota := t.TempDir(), 0
	t.Cleanup(func() { check(t, local.StopAll(context.Background(), dir)) })
	return fixture{
		open: func(installation string) provider.Provider {
			p, err := local.New(local.Options{Dir: dir, Installation: installation, MaxInstances: quota, AllowDestinations: prefixes("127.0.0.1/32")})
			check(t, err)
			return p
		},
		pass: func() {},
		stop: func(name string) { check(t, os.Remove(filepath.Join(dir, name+".proxy", "lock"))) },
		fill: func() { quota = 1 },
		count: func() int {
			entries, err := os.ReadDir(dir)
			check(t, err)
			return len(entries)
		},
	}
}

// kubernetesFixture leaves it to the provider to create the namespace, in which the API server then
// enforces the restricted Pod Security profile.
func kubernetesFixture(t *testing.T, namespace string) fixture {
	controlplane.UseShared(t)
	ctx, c := t.Context(), plane.Client
	return fixture{
		open: func(installation string) provider.Provider {
			return kubernetes.New(kubernetes.Options{Reader: c, Writer: c, Namespace: namespace, Installation: installation})
		},
		pass: func() { check(t, standin.RunPods(ctx, c, namespace)) },
		stop: func(name string) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
			check(t, c.Status().Patch(ctx, pod, client.RawPatch("application/merge-patch+json", []byte(`{"status": {"phase": "Failed"}}`))))
		},
		fill: func() { fillNamespace(t, namespace) },
		count: func() int {
			pods, services, secrets := &corev1.PodList{}, &corev1.ServiceList{}, &corev1.SecretList{}
			for _, list := range []client.ObjectList{pods, services, secrets} {
				check(t, c.List(ctx, list, client.InNamespace(namespace)))
			}
			return len(pods.Items) + len(services.Items) + len(secrets.Items)
		},
	}
}

// fillNamespace also plays the quota controller, and waits for the API server to notice.
func fillNamespace(t *testing.T, namespace string) {
	one := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "full"}, Spec: corev1.ResourceQuotaSpec{Hard: one}}
	check(t, plane.Client.Create(t.Context(), quota))
	quota.Status = corev1.ResourceQuotaStatus{Hard: one, Used: one}
	check(t, plane.Client.Status().Update(t.Context(), quota))
	var pods corev1.PodList
	check(t, plane.Client.List(t.Context(), &pods, client.InNamespace(namespace)))
	controlplane.Eventually(t, func() error {
		another := &corev1.Pod{ObjectMeta: quota.ObjectMeta, Spec: pods.Items[0].Spec}
		another.ResourceVersion = ""
		return refusedWith(plane.Client.Create(t.Context(), another, client.DryRunAll), "exceeded quota")
	})
}

var drivers = map[v1alpha1.ProxyProviderType]provider.Driver{v1alpha1.ProviderHetzner: hetzner.Open, v1alpha1.ProviderEC2: ec2.Open}

type cloud struct {
	*standin.Cloud
	fixture
	clock *clocktesting.FakeClock
}

func newCloud(t *testing.T, kind v1alpha1.ProxyProviderType) *cloud {
	c := &cloud{clock: clocktesting.NewFakeClock(time.Now())}
	c.Cloud = standin.New(t, kind, c.clock)
	c.Set(func(s *standin.Settings) { s.Transition, s.Lag = time.Minute, 20*time.Second })
	c.fixture = fixture{
		open:  func(installation string) provider.Provider { return open(t, c.Spec, installation, "first-key") },
		pass:  func() { c.clock.Step(10 * time.Second) },
		stop:  c.PowerOff,
		fill:  func() { c.Set(func(s *standin.Settings) { s.Quota = 1 }) },
		count: func() int { return len(c.Machines()) + c.Firewalls() },
	}
	return c
}

func open(t *testing.T, spec v1alpha1.ProxyProviderSpec, installation, key string) provider.Provider {
	t.Helper()
	p, err := drivers[spec.Type](t.Context(), provider.Account{Installation: installation, Spec: spec, Secret: standin.Secret(key)})
	check(t, err)
	return p
}

// startMoto returns the spec of a provider for an independent imitation of EC2, and a client of it.
// The addresses that it hands out are made up, and nothing may dial them.
func startMoto(t *testing.T) (v1alpha1.ProxyProviderSpec, *sdk.Client) {
	path, port := program(t, "moto_server"), fmt.Sprint(freePort(t))
	start(t, path, "--host", "127.0.0.1", "--port", port)
	awaitListener(t, "127.0.0.1:"+port)
	spec := v1alpha1.ProxyProviderSpec{
		Type: v1alpha1.ProviderEC2, Endpoint: "http://127.0.0.1:" + port, Image: "ami-12c6146b",
		CredentialsSecretRef: &v1alpha1.SecretReference{Name: "cloud"}, EC2: &v1alpha1.EC2Placement{Region: "us-east-1"},
	}
	api := sdk.New(sdk.Options{
		Region: spec.EC2.Region, BaseEndpoint: &spec.Endpoint, Credentials: credentials.NewStaticCredentialsProvider("testing", "s", ""),
	})
	// The first request makes moto load its model of EC2, which can outlast the provider's time-out.
	_, err := api.DescribeInstances(t.Context(), &sdk.DescribeInstancesInput{})
	check(t, err)
	return spec, api
}

func awaitListener(t *testing.T, address string) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
