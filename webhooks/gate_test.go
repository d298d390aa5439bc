package webhooks

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/internal/kube/pathsecret"
)

func storedWith(p paths) storedConfiguration {
	stored := emptyConfiguration(validatePath)
	stored.SetName("usher")
	testConfigurer.fill(stored, configuration{}, p, nil)
	return stored
}

func TestWhatAReplicaAcceptsThroughARotation(t *testing.T) {
	start := time.Now()
	for _, first := range []string{pathsecret.New(), ""} {
		staged := paths{current: first}.staged()
		published := staged.published("r", start)
		var running *acceptance
		for _, step := range []struct {
			name  string
			paths paths
			at    time.Duration
			// want says whether the first and the next secret are accepted.
			want [2]bool
		}{
			{"at first", paths{current: first}, -2 * time.Second, [2]bool{true, false}},
			{"staged", staged, -time.Second, [2]bool{true, true}},
			{"published", published, 0, [2]bool{true, true}},
			{"retiring", published, retirement - time.Second, [2]bool{true, true}},
			{"retired", published, retirement, [2]bool{false, true}},
		} {
			stored, now := storedWith(step.paths), start.Add(step.at)
			if got, _ := pathsIn(stored); got != step.paths {
				t.Errorf("%s: stored %+v, and read %+v", step.name, step.paths, got)
			}
			running = running.following([]storedConfiguration{stored}, now)
			for replica, a := range map[string]*acceptance{"running": running, "new": (*acceptance)(nil).following([]storedConfiguration{stored}, now)} {
				if got := [2]bool{a.has(digestOf(first), now), a.has(digestOf(staged.next), now)}; got != step.want || first != "" && a.has(digestOf(""), now) {
					t.Errorf("%s: a %s replica accepts %v, want %v", step.name, replica, got, step.want)
				}
			}
		}
		later := start.Add(time.Hour)
		emptied := running.following([]storedConfiguration{emptyConfiguration(validatePath)}, later)
		if next := digestOf(staged.next); !emptied.has(next, later) || emptied.has(next, later.Add(retirement)) || emptied.has(digestOf(""), later) {
			t.Errorf("once the configuration is emptied, a replica accepts %v", emptied.until)
		}
	}
}

func TestWhenARotationIsDue(t *testing.T) {
	now := time.Now()
	aged := func(age time.Duration) paths { return paths{}.staged().published("old", now.Add(-age)) }
	for name, tc := range map[string]struct {
		paths   paths
		request string
		want    bool
	}{
		"the first secret, before a replica starts": {paths{current: "s"}, "", false},
		"and once one has":                          {paths{current: "s"}, "new", true},
		"no secret":                                 {paths{}, "", true},
		"nothing new":                               {aged(time.Minute), "old", false},
		"a request":                                 {aged(minSecretAge), "new", true},
		"a request too soon":                        {aged(minSecretAge - time.Second), "new", false},
		"old age":                                   {aged(maxSecretAge), "old", true},
		"a request, after a clock that was ahead": {aged(-time.Minute), "new", true},
	} {
		if got := tc.paths.isDue(tc.request, now); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// gatedReplica has no watch, as if that were far behind.
type gatedReplica struct {
	gate
	*testing.T
	api              client.Client
	validate         *handler
	reads, exposures atomic.Int64
}

func newGatedReplica(t *testing.T, p paths) *gatedReplica {
	g := &gatedReplica{T: t}
	_, g.validate = newHandlers(t)
	g.api = fake.NewClientBuilder().WithObjects(storedWith(p).Object).WithInterceptorFuncs(interceptor.Funcs{
		Get: func(ctx context.Context, next client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			g.reads.Add(1)
			return next.Get(ctx, key, object)
		},
	}).Build()
	g.gate = gate{accepted: newAcceptedPaths(g.api, "usher"), exposed: func() { g.exposures.Add(1) }}
	var running sync.WaitGroup
	running.Go(func() { _ = g.accepted.run(t.Context()) }) // It returns nil.
	t.Cleanup(running.Wait)
	return g
}

func (g *gatedReplica) call(ctx context.Context, secret string) int {
	recorder := httptest.NewRecorder()
	g.before(g.validate).ServeHTTP(recorder,
		httptest.NewRequestWithContext(ctx, http.MethodPost, validatePath+"/"+secret, bytes.NewReader(creationOf(0, []byte(fuzzedKinds[0].object)))))
	return recorder.Code
}

func TestAReplicaWhoseWatchIsBehindStillKnowsTheCaller(t *testing.T) {
	first, restored := pathsecret.New(), pathsecret.New()
	g := newGatedReplica(t, paths{current: first})
	if known, other := g.call(t.Context(), first), g.call(t.Context(), restored); known != http.StatusOK || other != http.StatusForbidden {
		t.Fatalf("got %d and %d", known, other)
	}
	replaced := storedWith(paths{current: restored})
	replaced.SetResourceVersion("999") // The fake client's first.
	if err := g.api.Update(t.Context(), replaced.Object); err != nil {
		t.Fatal(err)
	}
	if code := g.call(t.Context(), restored); code != http.StatusOK {
		t.Errorf("the stored path got %d", code)
	}
	g.needsCertificate = true
	if code := g.call(t.Context(), restored); code != http.StatusForbidden {
		t.Errorf("with no certificate, it got %d", code)
	}
}

func TestStrangersCauseFewReadsAndNoRotation(t *testing.T) {
	secret := pathsecret.New()
	g, start := newGatedReplica(t, paths{current: secret}), time.Now()
	abandoned, cancel := context.WithCancel(t.Context())
	cancel()
	var calls sync.WaitGroup
	for i := range 500 {
		calls.Go(func() {
			if code := g.call([]context.Context{t.Context(), abandoned}[i%2], pathsecret.New()); code != http.StatusForbidden {
				t.Errorf("a stranger got %d", code)
			}
		})
	}
	calls.Wait()
	// Each read is of two objects, and the first reads them twice.
	if most := 2 * (1 + readsPerSecond*(time.Since(start).Seconds()+1)); float64(g.reads.Load()) > most {
		t.Errorf("there were %d reads, want at most %.0f", g.reads.Load(), most)
	}
	if g.call(t.Context(), secret); g.exposures.Load() != 0 {
		t.Error("a rotation was asked for, though the API server has had every answer")
	}
	if g.call(abandoned, secret); g.exposures.Load() != 1 {
		t.Error("no rotation was asked for, though the API server has hung up")
	}
}
