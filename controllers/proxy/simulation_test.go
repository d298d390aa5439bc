package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/ec2"
	"github.com/usher-k8s/usher/internal/egress/provider/hetzner"
	"github.com/usher-k8s/usher/test/providers/standin"
)

// simulation drives the reconcilers by hand on a fake clock, so that they keep their real intervals
// and a provider its real timing. The API server, the providers and the SDKs are real.
type simulation struct {
	*harness
	clock *clocktesting.FakeClock
	// cloud is nil for Local and Kubernetes.
	cloud   *standin.Cloud
	pp      *v1alpha1.ProxyProvider
	proxies *proxyReconciler
	// answering says at which addresses a probe finds a proxy. Nothing is dialled.
	answering func(address string) bool
}

func newSimulation(t *testing.T, kind v1alpha1.ProxyProviderType) *simulation {
	s := &simulation{harness: newHarness(t), clock: clocktesting.NewFakeClock(time.Now()), answering: func(string) bool { return true }}
	s.options.PollInterval, s.options.transitionInterval, s.options.clock, s.options.wrapProvider = 0, 0, s.clock, nil
	s.options.network.Dial = s.dial
	s.options.Drivers = map[v1alpha1.ProxyProviderType]provider.Driver{v1alpha1.ProviderHetzner: hetzner.Open, v1alpha1.ProviderEC2: ec2.Open}
	spec := v1alpha1.ProxyProviderSpec{Type: kind}
	if s.options.Drivers[kind] != nil {
		s.cloud = standin.New(t, kind, s.clock)
		s.cloud.Set(func(c *standin.Settings) { c.Transition, c.Lag = 30*time.Second, 50*time.Second })
		spec, s.options.Endpoints = s.cloud.Spec, []string{s.cloud.Spec.Endpoint}
		s.Create(&corev1.Secret{ObjectMeta: s.meta("cloud"), Data: standin.Secret("first-key")})
	}
	spec.DefaultAllowedSources = []string{"192.0.2.0/24"}
	s.pp = s.addProvider(s.name+"-simulated", spec)
	s.restart(plane.Client)
	s.checkProvider()
	return s
}

// dial plays a proxy that asks for credentials and accepts any.
func (s *simulation) dial(_ context.Context, _, address string) (net.Conn, error) {
	if !s.answering(address) {
		return nil, errors.New("connection refused")
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		request := make([]byte, 1024)
		n, _ := far.Read(request)
		status := "407"
		if bytes.Contains(request[:n], []byte("Proxy-Authorization")) {
			status = "403"
		}
		_, _ = far.Write([]byte("HTTP/1.1 " + status + " No\r\n\r\n"))
	}()
	return near, nil
}

// remembering stands in for the manager's caches, so that a pass is as cheap for the API server as
// it is in a real Usher. It never lags. Every write, and every live read, goes to the API server.
type remembering struct {
	client.Client
	s *simulation
}

func (c remembering) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if providers, ok := list.(*v1alpha1.ProxyProviderList); ok {
		providers.Items = []v1alpha1.ProxyProvider{*c.s.pp.DeepCopy()}
		return nil
	}
	return c.Client.List(ctx, list, append(options, client.InNamespace(c.s.name))...)
}

func (c remembering) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	switch o := o.(type) {
	case *metav1.PartialObjectMetadata: // A Secret has the version that was last read.
		o.SetResourceVersion(c.s.proxies.secrets.Live.(notingVersions).last[key])
		return nil
	case *v1alpha1.Proxy:
		if seen := c.s.seen[key]; seen != nil {
			seen.DeepCopyInto(o)
			return nil
		}
	}
	return c.note(o, c.Client.Get(ctx, key, o, options...))
}

func (c remembering) Patch(ctx context.Context, o client.Object, patch client.Patch, options ...client.PatchOption) error {
	return c.note(o, c.Client.Patch(ctx, o, patch, options...))
}

func (c remembering) Status() client.SubResourceWriter {
	return rememberingStatus{c.Client.Status(), c}
}

type rememberingStatus struct {
	client.SubResourceWriter
	c remembering
}

func (w rememberingStatus) Update(ctx context.Context, o client.Object, options ...client.SubResourceUpdateOption) error {
	return w.c.note(o, w.SubResourceWriter.Update(ctx, o, options...))
}

// note keeps a Proxy that the API server has returned, unless that was the last of it.
func (c remembering) note(o client.Object, err error) error {
	if p, ok := o.(*v1alpha1.Proxy); ok {
		key := client.ObjectKeyFromObject(p)
		c.s.seen[key] = p.DeepCopy()
		if err != nil || p.DeletionTimestamp != nil && len(p.Finalizers) == 0 {
			delete(c.s.seen, key)
		}
	}
	return err
}

// restart loses everything that Usher held in memory. The new one writes through c.
func (s *simulation) restart(c client.Client) {
	s.proxies = s.reconciler(remembering{c, s})
	s.proxies.secrets.Live, s.proxies.secrets.Versions = notingVersions{plane.Client, map[client.ObjectKey]string{}}, s.proxies.client
}

type notingVersions struct {
	client.Reader
	last map[client.ObjectKey]string
}

func (r notingVersions) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	err := r.Reader.Get(ctx, key, o, options...)
	r.last[key] = o.GetResourceVersion()
	return err
}

func (s *simulation) patchProvider(spec string) {
	s.Helper()
	s.Must(plane.Client.Patch(s.Context(), s.pp, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))))
}

func (s *simulation) checkProvider() {
	r := &providerReconciler{cluster: s.proxies.cluster, backends: s.proxies.backends}
	_, _ = r.Reconcile(s.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(s.pp)})
}

// pass reconciles once. An error shows in the status, and is retried by the next pass.
func (s *simulation) pass(p *v1alpha1.Proxy) time.Duration {
	result, _ := s.proxies.Reconcile(s.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(p)})
	return result.RequeueAfter
}

// advance lets time pass, in which pods start.
func (s *simulation) advance(by time.Duration) {
	s.clock.Step(by)
	if s.pp.Spec.Type == v1alpha1.ProviderKubernetes {
		s.Must(standin.RunPods(s.Context(), plane.Client, s.name))
	}
}

// play reconciles every Proxy once in each step of a span of time.
func (s *simulation) play(span, step time.Duration, proxies ...*v1alpha1.Proxy) {
	for range span / step {
		s.advance(step)
		for _, p := range proxies {
			s.pass(p)
		}
	}
}

var simulatedNames atomic.Int32

func (s *simulation) addSimulated() *v1alpha1.Proxy {
	p := s.addProxy(fmt.Sprint("p", simulatedNames.Add(1)), v1alpha1.ProxySpec{Provider: s.pp.Name})
	s.seen[client.ObjectKeyFromObject(p)] = p.DeepCopy()
	return p
}

// addFleet returns Proxies that are Ready.
func (s *simulation) addFleet(size int) []*v1alpha1.Proxy {
	s.Helper()
	proxies := make([]*v1alpha1.Proxy, size)
	for i := range proxies {
		proxies[i] = s.addSimulated()
	}
	s.play(3*time.Minute, 30*time.Second, proxies...)
	for i, p := range proxies {
		proxies[i] = s.want(p, running)
	}
	return proxies
}

func (s *simulation) want(p *v1alpha1.Proxy, want string) *v1alpha1.Proxy {
	s.Helper()
	p = s.get(p)
	if summary(p) != want {
		s.Fatalf("got %q, want %q: %+v", summary(p), want, p.Status)
	}
	return p
}
