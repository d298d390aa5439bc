package reserve

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// killAfter kills the controllers once the API server has carried out a write that matches, before
// they hear of it, and then sets dead.
func killAfter(t *testing.T, f *harness.Fleet, write *regexp.Regexp) (dead *atomic.Bool) {
	var oneAtATime sync.Mutex
	dead = &atomic.Bool{}
	f.API.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet || harness.Caller(r) != "controllers-0" || dead.Load() {
			next.ServeHTTP(w, r)
			return
		}
		// A watch can tell of a write before its reply does, so the next write waits here.
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		switch reply := httptest.NewRecorder(); {
		case dead.Load():
		case !write.MatchString(r.Method + " " + r.URL.Path):
			next.ServeHTTP(w, r)
		default:
			if next.ServeHTTP(reply, r); reply.Code != http.StatusOK {
				w.WriteHeader(reply.Code)
				return
			}
			f.Usher.Kill()
			<-r.Context().Done()
			dead.Store(true)
		}
	})
	return dead
}

func TestAHandOverSurvivesAKillAtEachStep(t *testing.T) {
	f := harness.NewFleet(t, harness.FleetOptions{ControlPlane: controlplane.Options{Scheduler: true}, ProxyAPI: true, Plain: true})
	addBudget(t, f.Client)
	type state struct{ nominated, held, gated bool }
	for i, step := range []struct {
		name, write string
		want        state
	}{
		{"recorded", `^PUT .*/train/status$`, state{false, true, true}},
		{"nominated", `^PATCH .*/pods/consumer/status$`, state{true, true, true}},
		{"vacated", `^DELETE .*/pods/train-`, state{true, false, true}},
		{"ungated", `^PATCH .*/pods/consumer$`, state{true, false, false}},
	} {
		t.Run(step.name, func(t *testing.T) {
			ctx, namespace, node := t.Context(), f.NewNamespace(t, "team", "a"), fmt.Sprint("gpu-", i)
			must(t, f.AddNode(ctx, node, gpuNode, nil))
			template, pr := workers(namespace, 1)
			must(t, f.Client.Create(ctx, template))
			must(t, f.Client.Create(ctx, pr))
			await(t, f.Client, pr, "provisioned", func() bool { return isProvisioned(pr) })
			rival := worker(namespace, "rival")
			must(t, f.Client.Create(ctx, rival))
			await(t, f.Client, rival, "tried", func() bool { return len(rival.Status.Conditions) > 0 })

			dead, pod := killAfter(t, f, regexp.MustCompile(step.write)), consumer(namespace, "consumer")
			must(t, f.Client.Create(ctx, pod))
			controlplane.Eventually(t, func() error {
				if !dead.Load() {
					return fmt.Errorf("no write has matched %s", step.write)
				}
				return nil
			})
			must(t, f.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod))
			got := state{pod.Status.NominatedNodeName+pod.Spec.NodeName != "", len(podsIn(t, f.Client, placeholders)) > 0, len(pod.Spec.SchedulingGates) > 0}
			if got != step.want {
				t.Errorf("killed at %+v, want %+v", got, step.want)
			}

			must(t, f.Usher.Restart(ctx))
			await(t, f.Client, pod, "bound", func() bool { return pod.Spec.NodeName == node })
			extra := consumer(namespace, "extra")
			must(t, f.Client.Create(ctx, extra))
			await(t, f.Client, extra, "tried", func() bool {
				return len(extra.Status.Conditions) > 0 && extra.Status.Conditions[0].Reason == corev1.PodReasonUnschedulable
			})
			if left := podsIn(t, f.Client, placeholders); len(left) > 0 {
				t.Errorf("placeholder %s was re-created", left[0].Name)
			}
			// They would take the next step's node.
			must(t, f.Client.Delete(ctx, rival))
			must(t, f.Client.Delete(ctx, extra))
		})
	}
}
