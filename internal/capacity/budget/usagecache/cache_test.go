package usagecache

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/fixture"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func namespace(team string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", ResourceVersion: "1", Labels: map[string]string{"team": team}}}
}

// newCache has the namespace "team", with the label team=a.
func newCache(t *testing.T, o Options) *Cache {
	c := New(o)
	must(t, c.StoreFor(t.Context(), budget.NamespaceKind).Add(namespace("a")))
	return c
}

func cpusOfTeamA(t *testing.T, c *Cache) (used string) {
	b := fixture.Typed[v1alpha1.Budget](t, "spec: {namespaceSelector: {matchLabels: {team: a}}, limits: {cpu: 8}}")
	c.With(func(u *budget.Usage) { used = new(u.Used(b)[corev1.ResourceCPU]).String() })
	return used
}

func TestEvents(t *testing.T) {
	pod := func(namespace, name string, phase corev1.PodPhase) *corev1.Pod {
		return fixture.Typed[corev1.Pod](t, fmt.Sprintf(`
metadata: {namespace: %s, name: %[2]s, uid: %[2]s, resourceVersion: "100"}
spec: {containers: [{resources: {requests: {cpu: 1}}}]}
status: {phase: %[3]q}`, namespace, name, phase))
	}
	const added, freed, all = "team=a true", "team=a false", " false"
	// Each case starts from a cache that has the pod "running".
	for name, test := range map[string]struct {
		deliver func(pods, namespaces *Store) error
		want    []string
	}{
		"a bookmark":           {func(s, _ *Store) error { return s.Bookmark("100") }, []string{"1"}},
		"an exempt pod comes":  {func(s, _ *Store) error { return s.Add(pod("exempt", "new", "")) }, []string{"1"}},
		"and goes":             {func(s, _ *Store) error { return s.Delete(pod("exempt", "new", "")) }, []string{"1"}},
		"a pod comes":          {func(s, _ *Store) error { return s.Add(pod("team", "new", "")) }, []string{added, "2"}},
		"its status changes":   {func(s, _ *Store) error { return s.Update(pod("team", "running", "Running")) }, []string{"1"}},
		"it finishes":          {func(s, _ *Store) error { return s.Update(pod("team", "running", "Failed")) }, []string{freed, "0"}},
		"it goes":              {func(s, _ *Store) error { return s.Delete(pod("team", "running", "")) }, []string{freed, "0"}},
		"a new listing":        {func(s, _ *Store) error { return s.Replace([]any{s.Trim(pod("team", "new", ""))}, "100") }, []string{all, "1"}},
		"its namespace leaves": {func(_, s *Store) error { return s.Update(namespace("b")) }, []string{"team=b false", freed, "0"}},
		"or is deleted":        {func(_, s *Store) error { return s.Delete(namespace("a")) }, []string{all, freed, "0"}},
		"or is not listed":     {func(_, s *Store) error { return s.Replace(nil, "100") }, []string{all, "0"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCache(t, Options{ExemptNamespaces: []string{"exempt"}})
			pods, running := c.StoreFor(t.Context(), budget.PodKind), pod("team", "running", "")
			running.ResourceVersion = "50"
			must(t, pods.Add(running))
			var got []string
			c.OnChange(func(change Change) { got = append(got, fmt.Sprint(change.Namespace, " ", change.Added)) })
			c.OnChange(func(Change) {}) // A second listener must not displace the first.
			must(t, test.deliver(pods, c.StoreFor(t.Context(), budget.NamespaceKind)))
			if diff := cmp.Diff(test.want, append(got, cpusOfTeamA(t, c))); diff != "" {
				t.Errorf("the changes, and then the usage (-want +got):\n%s", diff)
			}
		})
	}
}

func TestARequestThatIsOlderThanUsherIsCountedAndRecorded(t *testing.T) {
	const template = "{apiVersion: v1, kind: PodTemplate, metadata: {name: worker}, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 2}}}]}}}"
	for _, records := range []bool{false, true} {
		stored := fixture.Store(t, template,
			"{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: train}, spec: {podSets: [{count: 3, podTemplateRef: {name: worker}}]}}")
		c, request := newCache(t, Options{Client: stored}), &provreqv1.ProvisioningRequest{}
		if records {
			c.NewPodFactory = fixture.PodFactory(stored)
		}
		key, requests := client.ObjectKey{Namespace: "team", Name: "train"}, c.StoreFor(t.Context(), budget.RequestKind)
		must(t, stored.Get(t.Context(), key, request))
		must(t, requests.Add(request))
		must(t, stored.Get(t.Context(), key, request))
		if record := budget.RecordOf(request); cpusOfTeamA(t, c) != "6" || (record != nil && record.Resources.Cpu().String() == "6") != records {
			t.Errorf("%s CPUs are used, and the record is %v", cpusOfTeamA(t, c), record)
		}

		// Without its record or its template, it keeps what it was counted with.
		must(t, stored.Delete(t.Context(), &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "worker"}}))
		request.Annotations = nil
		if must(t, requests.Update(request)); cpusOfTeamA(t, c) != "6" {
			t.Errorf("%s CPUs are used", cpusOfTeamA(t, c))
		}
	}
}

func TestAKindCanComeAndGo(t *testing.T) {
	// The default handlers pace errors by the real clock, which a bubble cannot wait for.
	utilruntime.ErrorHandlers = nil
	synctest.Test(t, func(t *testing.T) {
		var served atomic.Bool
		var events atomic.Pointer[watch.FakeWatcher]
		notFound := apierrors.NewNotFound(schema.GroupResource{}, "")
		c := newCache(t, Options{Client: interceptor.NewClient(nil, interceptor.Funcs{
			List: func(_ context.Context, _ client.WithWatch, list client.ObjectList, _ ...client.ListOption) error {
				if !served.Load() {
					return notFound
				}
				if list.SetResourceVersion("7"); list.GetObjectKind().GroupVersionKind().Empty() {
					list.(*provreqv1.ProvisioningRequestList).Items = []provreqv1.ProvisioningRequest{*fixture.Typed[provreqv1.ProvisioningRequest](t,
						`metadata: {namespace: team, name: r, annotations: {usher.dev/demand: '{"resources": {"cpu": "4"}}'}}`)}
				}
				return nil
			},
			Watch: func(_ context.Context, _ client.WithWatch, _ client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
				switch {
				case !served.Load():
					return nil, notFound
				case new(client.ListOptions).ApplyOptions(opts).Raw.SendInitialEvents != nil:
					return nil, apierrors.NewBadRequest("this server cannot stream a list")
				}
				events.Store(watch.NewFake())
				return events.Load(), nil
			},
		})})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go c.watch(ctx, budget.RequestKind)

		for _, want := range []string{"0", "4", "0", "4"} {
			if served.Store(want == "4"); want == "0" && events.Load() != nil {
				events.Load().Stop()
			}
			if time.Sleep(5 * time.Second); cpusOfTeamA(t, c) != want {
				t.Fatalf("%s CPUs are used, want %s", cpusOfTeamA(t, c), want)
			}
		}
	})
}
