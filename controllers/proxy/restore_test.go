package proxy

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/kube/drain"
	"github.com/usher-k8s/usher/internal/kube/managed"
	"github.com/usher-k8s/usher/internal/kube/origin"
	"github.com/usher-k8s/usher/test/controlplane"
)

// backup is a running Proxy and its Secrets, which are then removed behind Usher's back.
type backup struct {
	proxy                  *v1alpha1.Proxy
	credentials, published *corev1.Secret
}

func (s *simulation) backUpAndLose() backup {
	p := s.addFleet(1)[0]
	b := backup{p, s.secret(credentialsSecretName(p)), s.secret(p.Name + "-proxy")}
	s.abandon(p)
	s.delete(b.credentials)
	s.delete(b.published)
	return b
}

// restoreAs creates objects as Velero does, for an Usher with an installation ID.
func (s *simulation) restoreAs(installation string, objects ...client.Object) {
	s.options.InstallationID = installation
	s.restart(plane.Client)
	for _, o := range objects {
		o = o.DeepCopyObject().(client.Object)
		o.SetUID("")
		o.SetResourceVersion("")
		o.SetOwnerReferences(nil)
		s.Create(o)
	}
}

func (s *simulation) settle(p *v1alpha1.Proxy) *v1alpha1.Proxy {
	s.Helper()
	s.play(5*time.Minute, 30*time.Second, p)
	return s.want(p, running)
}

func (s *simulation) refreshProvider() {
	s.checkProvider()
	s.Must(plane.Client.Get(s.Context(), client.ObjectKeyFromObject(s.pp), s.pp))
}

func (s *simulation) wantMachines(want ...string) {
	s.Helper()
	var got []string
	for _, m := range s.cloud.Machines() {
		got = append(got, m.Name)
	}
	if !slices.Equal(got, want) {
		s.Errorf("got the machines %v, want %v", got, want)
	}
}

func (s *simulation) sweepAWhile() {
	for range 5 {
		s.advance(5 * time.Minute)
		s.Must(s.sweeper().sweepAll(s.Context()))
	}
}

func TestWhatARestoredProxyKeeps(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		restored        func(backup) []client.Object
		login, instance bool
	}{
		"everything":           {func(b backup) []client.Object { return []client.Object{b.proxy, b.credentials, b.published} }, true, true},
		"only the credentials": {func(b backup) []client.Object { return []client.Object{b.proxy, b.credentials} }, true, true},
		"only the URL":         {func(b backup) []client.Object { return []client.Object{b.proxy, b.published} }, true, true},
		"no Secret":            {func(b backup) []client.Object { return []client.Object{b.proxy} }, false, false},
		"a backup of an earlier release": {func(b backup) []client.Object {
			b.proxy.Annotations, b.credentials.Annotations, b.published.Annotations = nil, nil, nil
			return []client.Object{b.proxy, b.credentials, b.published}
		}, true, false},
		"a copy under another name": {func(b backup) []client.Object {
			b.proxy.Name += "-copy"
			return []client.Object{b.proxy, b.credentials, b.published}
		}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(t, v1alpha1.ProviderHetzner)
			b := s.backUpAndLose()
			s.restoreAs("restored", c.restored(b)...)
			p := s.settle(b.proxy)
			login, instance := credentialsIn(s.secret(credentialsSecretName(p))) == credentialsIn(b.credentials), p.Status.ProviderID == b.proxy.Status.ProviderID
			if login != c.login || instance != c.instance {
				t.Errorf("it kept its login: %t, and its instance: %t", login, instance)
			}
		})
	}
}

func TestARestoredProxyWaitsForItsCredentials(t *testing.T) {
	s := newSimulation(t, v1alpha1.ProviderHetzner)
	b := s.backUpAndLose()
	s.restoreAs(s.name, b.proxy)
	s.play(time.Minute, 30*time.Second, b.proxy)
	s.wantMessage(s.want(b.proxy, "Pending False Unknown False CredentialsUnavailable").Status.Conditions, b.credentials.Name)
	s.sweepAWhile()
	s.restoreAs(s.name, b.credentials)
	s.settle(b.proxy)
	s.wantMachines(instanceName(b.proxy))
}

func TestAnotherInstallationsInstanceGoesOnlyAfterTheTakeOver(t *testing.T) {
	t.Parallel()
	for name, clone := range map[string]func(*simulation) *v1alpha1.Proxy{
		"from a backup": func(s *simulation) *v1alpha1.Proxy {
			b := s.backUpAndLose()
			s.restoreAs("clone", b.proxy, b.credentials)
			return b.proxy
		},
		"from a snapshot of etcd": func(s *simulation) *v1alpha1.Proxy {
			p := s.addFleet(1)[0]
			s.restoreAs("clone")
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(t, v1alpha1.ProviderEC2)
			original := clone(s)
			s.settle(original)
			s.patch(original, `{"spec": {"port": 8080}}`)
			p := s.settle(original)
			if instanceName(p) == instancePrefix(original)+"2" {
				t.Error("the clone has taken the name of its original's next instance")
			}
			s.sweepAWhile()
			s.wantMachines(instanceName(original), instanceName(p))

			s.patch(s.pp, `{"metadata": {"annotations": {"usher.dev/take-over": "true"}}}`)
			s.refreshProvider()
			s.sweepAWhile()
			s.wantMachines(instanceName(p))
		})
	}
}

func TestAForgedRecordGetsNoLivingProxysInstance(t *testing.T) {
	s := newSimulation(t, v1alpha1.ProviderHetzner)
	victim := s.addFleet(1)[0]
	forged := &v1alpha1.Proxy{ObjectMeta: s.meta("forged"), Spec: victim.Spec}
	record := origin.Of(victim)
	record.Name, record.UIDs = forged.Name, []types.UID{"earlier"}
	forged.Annotations = map[string]string{v1alpha1.AnnotationOrigin: record.String()}
	s.restoreAs(s.name, forged, newSecret(forged, "proxy-credentials-earlier", s.secret(credentialsSecretName(victim)).Data))
	s.delete(s.settle(forged))
	s.play(3*time.Minute, 30*time.Second, forged)
	s.wantMachines(instanceName(victim))
}

// blind accepts creates, and shows nothing.
type blind struct{ provider.Provider }

func (blind) List(context.Context) ([]provider.Instance, error) { return nil, nil }
func (blind) Delete(context.Context, string) error              { return provider.ErrNotFound }
func (blind) Get(context.Context, string) (provider.Instance, error) {
	return provider.Instance{}, provider.ErrNotFound
}

func TestAProviderThatShowsNothingGetsAFewAttempts(t *testing.T) {
	s := newSimulation(t, v1alpha1.ProviderHetzner)
	s.options.wrapProvider = func(p provider.Provider) provider.Provider { return blind{p} }
	s.restart(plane.Client)
	p := s.addSimulated()
	const stopped = "Failed False Unknown False InstanceNeverSeen"
	for round, change := range []func(){
		func() {},
		func() { s.patch(p, `{"spec": {"port": 8080}}`) },
		func() { s.patchProvider(`{"maxReplacements": 1}`) },
	} {
		change()
		s.play(20*time.Minute, time.Minute, p)
		s.restart(plane.Client)
		s.play(3*time.Hour, time.Hour, p)
		s.wantMessage(s.want(p, stopped).Status.Conditions, instancePrefix(p), "to try again")
		if got := len(s.cloud.Machines()); got != (round+1)*maxUnseenInstances {
			t.Fatalf("round %d ends with %d machines", round, got)
		}
	}
}

func TestAnEvictedProxyComesBackAtItsAddress(t *testing.T) {
	s := newSimulation(t, v1alpha1.ProviderKubernetes)
	p := s.addFleet(1)[0]
	address := s.variable(p, "HTTP_PROXY")
	for range maxUnseenInstances + 1 {
		s.delete(&corev1.Pod{ObjectMeta: s.meta(instanceName(p))})
		if p = s.settle(p); s.variable(p, "HTTP_PROXY") != address {
			t.Fatalf("attempt %d has another URL", p.Status.Attempt)
		}
	}

	pod := &corev1.Pod{ObjectMeta: s.meta(instanceName(p))}
	s.patch(pod, `{"metadata": {"ownerReferences": null, "annotations": null}}`)
	s.Must(s.sweeper().sweepAll(t.Context()))
	s.Must(plane.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
	if drain.Blocks(pod) || pod.Annotations[drain.SafeToEvict] != "true" {
		t.Errorf("a pod of an earlier release is left with %+v", pod.ObjectMeta)
	}
}

func TestAProviderSweepsBeforeItGoes(t *testing.T) {
	s := newSimulation(t, v1alpha1.ProviderHetzner)
	s.abandon(s.addFleet(1)[0])
	credentials := s.secret("cloud")
	s.delete(credentials)
	s.delete(s.pp)
	s.restart(plane.Client)
	s.refreshProvider()
	s.wantMessage(s.pp.Status.Conditions, "waits for a last sweep", "remove the finalizer")

	s.restoreAs(s.name, credentials)
	s.refreshProvider()
	s.wantMessage(s.pp.Status.Conditions, "waits for what no Proxy owns")
	controlplane.Eventually(t, func() error {
		s.advance(time.Minute)
		if s.checkProvider(); s.exists(s.pp) {
			return errors.New("the provider is still there")
		}
		return nil
	})
	if s.wantMachines(); s.cloud.Firewalls() != 0 {
		t.Error("a firewall is left")
	}
}

func TestAProviderThatNeverWorkedJustGoes(t *testing.T) {
	h := newHarness(t)
	h.options.LocalDir = ""
	h.start().awaitProvider(h.provider(), "False TypeDisabled")
	h.delete(h.provider())
	h.awaitGone(h.provider())
}

func TestMadeFor(t *testing.T) {
	p := &v1alpha1.Proxy{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "new"}}
	ours := managed.Labels()
	owner := func(kind, name string) []metav1.OwnerReference {
		return []metav1.OwnerReference{{APIVersion: "usher.dev/v1alpha1", Kind: kind, Name: name, UID: "old", Controller: new(true)}}
	}
	for name, c := range map[string]struct {
		meta metav1.ObjectMeta
		want bool
	}{
		"a dangling owner":        {metav1.ObjectMeta{OwnerReferences: owner("Proxy", "a")}, true},
		"the label alone":         {metav1.ObjectMeta{Labels: ours}, true},
		"no mark":                 {metav1.ObjectMeta{}, false},
		"another Proxy's":         {metav1.ObjectMeta{Labels: ours, OwnerReferences: owner("Proxy", "b")}, false},
		"another kind's":          {metav1.ObjectMeta{Labels: ours, OwnerReferences: owner("GPUClass", "a")}, false},
		"another's, and restored": {metav1.ObjectMeta{Labels: ours, Annotations: map[string]string{proxyAnnotation: "b"}}, false},
	} {
		if got := madeFor(&corev1.Secret{ObjectMeta: c.meta}, p); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
