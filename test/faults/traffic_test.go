package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/harness"
)

// pace is the least time between two requests of one sender.
const pace = 100 * time.Millisecond

func sizePolicy(message string) string {
	return `
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: size}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {team: a}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  defaults: [{path: data.size, value: small}]
  validations: [{expression: "object.data.size == 'small'", message: ` + message + `}]`
}

const podPolicy = `{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: unprivileged}, spec: {
  matchConstraints: {namespaceSelector: {matchLabels: {team: a}}, resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  validations: [{expression: "object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))"}]}}`

func podWith(container string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {generateName: p-}, spec: {containers: [{name: a, image: a, " + container + "}]}}"
}

func requestOf(count int) string {
	return fmt.Sprintf(`{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {generateName: job-},
  spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: gpu}, count: %d}]}}`, count)
}

const gpuTemplate = `{apiVersion: v1, kind: PodTemplate, metadata: {name: gpu},
  template: {spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]}}}`

// sender creates one kind of object over and over, and deletes each good one again.
type sender struct {
	name, document string
	bad            bool
}

// These need no replica.
const (
	unmatched    = "a Secret, which no policy matches"
	compliantPod = "a pod that meets its policy"
	complete     = "a ConfigMap that has its default"
)

var senders = []sender{
	{"a ConfigMap that needs its default", "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: c-}}", false},
	{"a request within the budget", requestOf(1), false},
	{unmatched, "{apiVersion: v1, kind: Secret, metadata: {generateName: s-}}", false},
	{compliantPod, podWith(""), false},
	{complete, "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: c-}, data: {size: small}}", false},
	{"a privileged pod", podWith("securityContext: {privileged: true}"), true},
	{"a ConfigMap that breaks the policy", "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: c-}, data: {size: huge}}", true},
	{"a request above the budget", requestOf(1_000_001), true},
}

type attempt struct {
	sender
	start, end time.Time
	err        error
}

// traffic is a steady flow of good and bad objects into one namespace.
type traffic struct {
	in        *installation
	namespace string

	mu       sync.Mutex
	failures []attempt
	answered map[string]int
}

func (in *installation) addTeam() (namespace string) {
	in.Helper()
	namespace = in.NewNamespace(in, "team", "a")
	in.Run(in, gpuTemplate, "create", "-n", namespace, "-f", "-")
	in.Run(in, sizePolicy("too large")+"\n---\n"+podPolicy+`
---
{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: a}, spec: {namespaceSelector: {matchLabels: {team: a}}, limits: {nvidia.com/gpu: 1000000}}}`,
		"apply", "--server-side", "-f", "-")
	in.Run(in, "", "wait", "--for=condition=Ready", "--timeout=60s", "policy.usher.dev/size", "policy.usher.dev/unprivileged", "budget/a")
	return namespace
}

// startTraffic flows until the test ends, and then checks that no bad object was stored.
func (in *installation) startTraffic() *traffic {
	in.Helper()
	tr := &traffic{in: in, namespace: in.addTeam(), answered: map[string]int{}}
	var sending sync.WaitGroup
	for _, s := range senders {
		object := harness.Object(in, tr.namespace, s.document)
		object.SetLabels(map[string]string{"bad": fmt.Sprint(s.bad)})
		sending.Go(func() {
			wait.NonSlidingUntilWithContext(in.Context(), func(ctx context.Context) { tr.send(ctx, s, object.DeepCopy()) }, pace)
		})
	}
	in.Cleanup(func() {
		sending.Wait()
		tr.wantNoBadObject()
	})
	tr.flow()
	return tr
}

func (tr *traffic) send(ctx context.Context, s sender, object *unstructured.Unstructured) {
	a := attempt{sender: s, start: time.Now()}
	a.err = tr.in.Client.Create(ctx, object)
	a.end = time.Now()
	if a.err == nil && !s.bad {
		_ = tr.in.Client.Delete(ctx, object) // What a fault leaves behind does no harm.
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.answered[s.name]++; a.err != nil && !s.bad {
		tr.failures = append(tr.failures, a)
	}
}

// flow waits until each sender has had ten more answers.
func (tr *traffic) flow() {
	tr.in.Helper()
	count := func(name string) int {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		return tr.answered[name]
	}
	wanted := map[string]int{}
	for _, s := range senders {
		wanted[s.name] = count(s.name) + 10
	}
	for name, want := range wanted {
		tr.in.eventually(func(context.Context) error {
			if got := count(name); got < want {
				return fmt.Errorf("%s has had %d answers, want %d", name, got, want)
			}
			return nil
		})
	}
}

// window is the time of a fault. The zero window excuses nothing.
type window struct {
	from, to time.Time
	// spares names the senders that must not fail even then.
	spares []string
}

// during runs a fault.
func during(fault func()) window {
	from := time.Now()
	fault()
	return window{from: from, to: time.Now()}
}

// wantFailuresOnly lets traffic flow on, then fails for each good request since the last call that
// failed and was not in flight during w. It returns how many were.
func (tr *traffic) wantFailuresOnly(fault string, w window) (excused int) {
	tr.in.Helper()
	tr.flow()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	unexcused := slices.DeleteFunc(slices.Clone(tr.failures), func(a attempt) bool {
		return !slices.Contains(w.spares, a.name) && a.end.After(w.from) && a.start.Before(w.to)
	})
	for _, a := range unexcused[:min(len(unexcused), 3)] {
		tr.in.Errorf("%s: %d good requests failed, such as %s, sent at %s: %.500v", fault, len(unexcused), a.name, a.start.Format(time.StampMilli), a.err)
	}
	excused, tr.failures = len(tr.failures)-len(unexcused), nil
	tr.in.Logf("%s: %d good requests failed while they might", fault, excused)
	return excused
}

func (tr *traffic) wantNoBadObject() {
	requests := &unstructured.UnstructuredList{}
	requests.SetGroupVersionKind(harness.Object(tr.in, "", requestOf(1)).GroupVersionKind())
	var configMaps corev1.ConfigMapList
	var pods corev1.PodList
	for _, list := range []client.ObjectList{requests, &configMaps, &pods} {
		if err := tr.in.Client.List(context.Background(), list, client.MatchingLabels{"bad": "true"}); err != nil {
			tr.in.Error(err)
		}
	}
	if stored := len(requests.Items) + len(configMaps.Items) + len(pods.Items); stored > 0 {
		tr.in.Errorf("%d bad objects were stored", stored)
	}
}
