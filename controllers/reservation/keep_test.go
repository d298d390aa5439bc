package reservation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

func keeping(value provreqv1.Parameter) *provreqv1.ProvisioningRequest {
	return &provreqv1.ProvisioningRequest{Spec: provreqv1.ProvisioningRequestSpec{Parameters: map[string]provreqv1.Parameter{reserve.KeepPlaces: value}}}
}

func parsed[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestTheEarliestSignDecidesAFate(t *testing.T) {
	exit := func(name string, code int) string {
		return fmt.Sprintf("{name: %s, state: {terminated: {exitCode: %d}}}", name, code)
	}
	for name, c := range map[string]struct {
		restart, status string
		want            fate
		stopped         bool
	}{
		"running":                   {"Never", "phase: Running", running, false},
		"failed":                    {"Never", "phase: Failed", failed, false},
		"succeeded":                 {"Never", "phase: Succeeded", succeeded, false},
		"one of two is done":        {"Never", "containerStatuses: [" + exit("a", 0) + "]", running, false},
		"one of two has failed":     {"Never", "containerStatuses: [" + exit("a", 1) + "]", failed, false},
		"both are done":             {"OnFailure", "containerStatuses: [" + exit("a", 0) + "," + exit("b", 0) + "]", succeeded, true},
		"both have ended":           {"Never", "containerStatuses: [" + exit("a", 0) + "," + exit("b", 137) + "]", failed, true},
		"it is restarted":           {"OnFailure", "containerStatuses: [" + exit("a", 1) + "," + exit("b", 0) + "]", running, false},
		"it is always restarted":    {"Always", "containerStatuses: [" + exit("a", 0) + "," + exit("b", 0) + "]", running, false},
		"an init container is done": {"Never", "initContainerStatuses: [" + exit("init", 0) + "]", running, false},
		"an init container failed":  {"Never", "initContainerStatuses: [" + exit("init", 2) + "]", failed, true},
		"a sidecar failed":          {"Never", "initContainerStatuses: [" + exit("sidecar", 2) + "]", running, false},
		"evicted, and exited well":  {"Never", `phase: Succeeded, conditions: [{type: DisruptionTarget, status: "True"}]`, failed, false},
		"spared":                    {"Never", `conditions: [{type: DisruptionTarget, status: "False"}]`, running, false},
		"preempted":                 {"Never", `conditions: [{type: DisruptionTarget, status: "True", reason: PreemptionByScheduler}]`, preempted, false},
	} {
		pod := parsed[corev1.Pod](t, fmt.Sprintf(`{spec: {restartPolicy: %s, initContainers: [{name: init}, {name: sidecar, restartPolicy: Always}],
 containers: [{name: a}, {name: b}]}, status: {%s}}`, c.restart, c.status))
		if got, stopped := fateOf(pod); got != c.want || stopped != c.stopped {
			t.Errorf("%s: got fate %d and stopped %t, want %d and %t", name, got, stopped, c.want, c.stopped)
		}
	}
}

func TestAPlaceFollowsItsConsumer(t *testing.T) {
	now, earlier, here := time.Unix(2000, 0), time.Unix(1000, 0), tokenOf("here")
	type state struct {
		handedOver bool
		place      place
	}
	had := state{true, place{pod: "p", node: here}}
	leaving, vacant := state{false, had.place}, state{false, place{"p", here, now}}
	on := func(node string, f fate, terminal bool) *occupant {
		return &occupant{node: node, bound: true, fate: f, terminal: terminal}
	}
	for name, c := range map[string]struct {
		keep     provreqv1.Parameter
		before   state
		consumer *occupant
		want     state
	}{
		"running":              {reserve.KeepOnFailure, had, on("here", running, false), had},
		"not yet bound":        {reserve.KeepOnFailure, had, &occupant{}, had},
		"bound elsewhere":      {reserve.KeepOnFailure, had, on("there", running, false), state{true, place{pod: "p", node: tokenOf("there")}}},
		"failing":              {reserve.KeepOnFailure, had, on("here", failed, false), leaving},
		"failed":               {reserve.KeepOnFailure, leaving, on("here", failed, true), vacant},
		"gone":                 {reserve.KeepOnFailure, had, nil, vacant},
		"gone for a while":     {reserve.KeepOnFailure, state{false, place{"p", "", earlier}}, nil, state{false, place{"p", "", earlier}}},
		"preempted":            {reserve.KeepOnFailure, had, on("here", preempted, false), state{false, place{"p", "", now}}},
		"spared":               {reserve.KeepOnFailure, leaving, on("here", running, false), had},
		"succeeded":            {reserve.KeepOnFailure, had, on("here", succeeded, true), state{handedOver: true}},
		"succeeded, and kept":  {reserve.KeepAlways, had, on("here", succeeded, true), vacant},
		"succeeding, and kept": {reserve.KeepAlways, had, on("here", succeeded, false), leaving},
	} {
		pr := keeping(c.keep)
		record := handOverRecordOf(pr)
		if record.places[3] = c.before.place; c.before.handedOver {
			record.occupy(3, c.before.place)
		}
		record.follow(pr, map[token]*occupant{"p": c.consumer}, now)
		if got := (state{record.isHandedOver(3), record.places[3]}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestOnlyPlaceholdersThatCameLastAreIntruders(t *testing.T) {
	gpus := func(n int64) corev1.ResourceList {
		return corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(n, resource.DecimalSI)}
	}
	pod := func(name string, devices, bound int64) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(bound, 0)},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: gpus(devices)}}}},
		}
	}
	for name, c := range map[string]struct {
		pods []corev1.Pod
		want []string
		fits bool
	}{
		"there is room":          {[]corev1.Pod{pod("held", 4, 1)}, nil, true},
		"a placeholder took it":  {[]corev1.Pod{pod("held-old", 4, 1), pod("held-new", 4, 2), pod("daemon", 0, 3)}, []string{"held-new"}, true},
		"two took it":            {[]corev1.Pod{pod("worker", 4, 1), pod("held-a", 2, 2), pod("held-b", 2, 3)}, []string{"held-b", "held-a"}, true},
		"another pod took it":    {[]corev1.Pod{pod("held", 4, 1), pod("rival", 4, 2)}, nil, false},
		"within the same second": {[]corev1.Pod{pod("worker", 4, 1), pod("held", 4, 1)}, []string{"held"}, true},
	} {
		intruders, fits := intrudersOn(&corev1.Node{Status: corev1.NodeStatus{Allocatable: gpus(8)}}, c.pods, gpus(4),
			func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "held") })
		var got []string
		for _, pod := range intruders {
			got = append(got, pod.Name)
		}
		if !cmp.Equal(got, c.want) || fits != c.fits {
			t.Errorf("%s: got %v and %t, want %v and %t", name, got, fits, c.want, c.fits)
		}
	}
}
