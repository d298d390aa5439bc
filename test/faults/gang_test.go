package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/harness"
)

const (
	gangs, gangSize = 50, 4
	// The cluster fits three gangs, and each of the two budgets two.
	gangNodes, gangsInABudget = 3 * gangSize / 2, 2
)

// gangWatcher follows every pod in the order of their writes, and stands in for the kubelets.
type gangWatcher struct {
	*installation
	pods map[types.UID]*corev1.Pod
	// asked has the Jobs of each namespace, in the order of their first placeholders.
	asked          map[string][]string
	started, ended map[string]bool
}

// jobOf names the Job of a pod or a placeholder.
func jobOf(p *corev1.Pod) (namespace, name string) {
	if request, ok := p.Annotations["usher.dev/request"]; ok {
		namespace, name, _ = strings.Cut(request, "/")
		return namespace, name[:strings.LastIndex(name, "-")]
	}
	return p.Namespace, p.Labels[batchv1.JobNameLabel]
}

func (w *gangWatcher) see(event watch.Event) {
	p, ok := event.Object.(*corev1.Pod)
	if !ok {
		w.Fatalf("the watch gave %v", event.Object)
	}
	namespace, job := jobOf(p)
	if w.pods[p.UID] = p; job == "" || event.Type == watch.Deleted || p.Status.Phase == corev1.PodSucceeded {
		delete(w.pods, p.UID)
		return
	}
	if p.Namespace != namespace && !slices.Contains(w.asked[namespace], job) {
		w.asked[namespace] = append(w.asked[namespace], job)
	}
	if p.Namespace == namespace && p.Spec.NodeName != "" {
		w.seeBound(namespace, job)
	}
}

// seeBound checks a gang, one of whose pods has a node, and ends its pods once they all have.
func (w *gangWatcher) seeBound(namespace, job string) {
	var bound []*corev1.Pod
	var nominated, held, inNamespace int
	for _, other := range w.pods {
		if other.Namespace == namespace && other.Spec.NodeName != "" {
			inNamespace++
		}
		switch _, name := jobOf(other); {
		case name != job:
		case other.Spec.NodeName != "" && other.Namespace == namespace:
			bound = append(bound, other)
		case other.Spec.NodeName != "":
			held++
		case other.Status.NominatedNodeName != "":
			nominated++
		}
	}
	if !w.started[job] && len(bound)+nominated+held < gangSize {
		w.Errorf("Job %s started in part: %d pods are bound, %d nominated, and %d places held", job, len(bound), nominated, held)
	}
	if w.started[job] = true; inNamespace > gangsInABudget*gangSize {
		w.Errorf("namespace %s runs %d pods, above its budget", namespace, inNamespace)
	}
	// A gang does its work only once it is whole, so one that is not would never end.
	if len(bound) == gangSize && !w.ended[job] {
		w.ended[job] = true
		for _, member := range bound {
			w.must(w.Client.Status().Patch(w.Context(), member.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Succeeded"}}`))))
		}
	}
}

func (in *installation) addGangs() (teams []string) {
	for i := range gangNodes {
		in.must(in.AddNode(in.Context(), fmt.Sprint("gpu-", i), corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}, nil))
	}
	for _, team := range []string{"vision", "speech"} {
		teams = append(teams, in.NewNamespace(in, "team", team))
		in.Run(in, fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %s},
  spec: {namespaceSelector: {matchLabels: {team: %[1]s}}, limits: {nvidia.com/gpu: %d}}}`, team, gangsInABudget*gangSize*4), "create", "-f", "-")
		in.Run(in, "", "wait", "budget/"+team, "--for=condition=Ready", "--timeout=1m")
	}
	for i := range gangs {
		in.must(in.Client.Create(in.Context(), harness.Object(in, teams[i%2], fmt.Sprintf(`{apiVersion: batch/v1, kind: Job,
  metadata: {name: job%02d, labels: {usher.dev/gang: "true"}}, spec: {parallelism: %d, completions: %[2]d,
  template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 4}}}]}}}}`, i, gangSize))))
	}
	return teams
}

func TestFiftyGangsUnderKills(t *testing.T) {
	t.Parallel()
	in := install(t, harness.Namespace)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	var before corev1.PodList
	in.must(in.Client.List(ctx, &before))
	events, err := watchtools.NewRetryWatcherWithContext(ctx, before.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			return in.Client.Watch(ctx, &corev1.PodList{}, &client.ListOptions{Raw: &o})
		},
	})
	in.must(err)
	teams := in.addGangs()

	w := &gangWatcher{installation: in, pods: map[types.UID]*corev1.Pod{}, asked: map[string][]string{}, started: map[string]bool{}, ended: map[string]bool{}}
	random, kills := rand.New(rand.NewPCG(1, 2)), 0
	for untilKill := 300; len(w.ended) < gangs; untilKill-- {
		event, open := <-events.ResultChan()
		if !open {
			t.Fatalf("only %d gangs ran:\n%s", len(w.ended), in.Run(t, "", "get", "provreq,jobs", "-A"))
		}
		if w.see(event); untilKill > 0 {
			continue
		}
		// Each kill comes a random number of writes after the last, so at any step of any gang.
		untilKill, kills = 200+random.IntN(300), kills+1
		leader, replica := in.leader(), random.IntN(len(in.webhooks))
		in.controllers[leader].Kill()
		in.webhooks[replica].Kill()
		in.service.drop(in.webhooks[replica].webhook)
		// This spares the test the minute for which a dead leader's lease lasts.
		in.Run(t, "", "delete", "lease", "usher-controllers", "-n", in.namespace)
		in.controllers[leader], in.webhooks[replica] = in.controllers[leader].replacement(), in.webhooks[replica].replacement()
	}
	if kills < 5 {
		t.Errorf("Usher was killed only %d times", kills)
	}

	for _, namespace := range teams {
		// Those that fit a budget together ask in any order.
		for position, job := range slices.Sorted(slices.Values(w.asked[namespace])) {
			if at := slices.Index(w.asked[namespace], job); at <= position-gangsInABudget {
				t.Errorf("Job %s passed older ones: %v", job, w.asked[namespace])
			}
		}
		in.Run(t, "", "wait", "-n", namespace, "jobs", "--all", "--for=condition=Complete", "--timeout=1m")
	}
	in.Run(t, "", "wait", "budgets", "--all", `--for=jsonpath={.status.used.nvidia\.com/gpu}=0`, "--timeout=1m")
	in.eventually(func(context.Context) error {
		if left := in.Run(t, "", "get", "provreq,podtemplates", "-A", "-o", "name") + in.Run(t, "", "get", "pods", "-n", "usher-reservations", "-o", "name"); left != "" {
			return fmt.Errorf("left behind: %s", left)
		}
		return nil
	})
	if stray := in.Run(t, "", "get", "events", "-A", "-o", "name", "--field-selector=reason=NoPlaceholder") +
		in.Run(t, "", "get", "events", "-A", "-o", "name", "--field-selector=reason=NoReservation"); stray != "" {
		t.Errorf("pods were let go with no place: %s", stray)
	}
	in.wantNothingForbidden()
}
