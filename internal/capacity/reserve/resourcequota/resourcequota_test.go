package resourcequota_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/capacity/reserve/resourcequota"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

const worker = `
priorityClassName: batch
initContainers: [{name: logs, restartPolicy: Always, resources: {requests: {cpu: 1}}}]
containers: [{name: main, resources: {requests: {cpu: 2, nvidia.com/gpu: 4}, limits: {cpu: 3, nvidia.com/gpu: 4}}}]`

func workers(t *testing.T, count int64) resourcequota.Pods {
	t.Helper()
	return resourcequota.Pods{resourcequota.PodOf(new(parse[corev1.PodSpec](t, worker))): count}
}

func TestExceeds(t *testing.T) {
	const ofClass = `hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: `
	for spec, want := range map[string]string{
		`hard: {requests.nvidia.com/gpu: 8}`:            "",
		`hard: {requests.nvidia.com/gpu: 0}`:            "ResourceQuota q allows 0 of requests.nvidia.com/gpu, and the request needs 8",
		`hard: {cpu: 5}`:                                "ResourceQuota q allows 5 of cpu, and the request needs 6",
		`hard: {count/pods: 1}`:                         "ResourceQuota q allows 1 of count/pods, and the request needs 2",
		`hard: {limits.cpu: 100}`:                       "ResourceQuota q refuses the pods, which must specify limits.cpu for: logs",
		`hard: {secrets: 0, requests.amd.com/gpu: "0"}`: "",
		`hard: {cpu: "1e999999"}`:                       "",
		`hard: {pods: 0}, scopes: [Terminating]`:        "",
		`hard: {pods: 0}, scopes: [BestEffort]`:         "",
		`hard: {pods: 0}, scopes: [NotTerminating]`:     "ResourceQuota q allows 0 of pods, and the request needs 2",
		ofClass + `[batch]}]}`:                          "ResourceQuota q allows 1 of pods, and the request needs 2",
		ofClass + `[urgent]}]}`:                         "",
	} {
		quotas := parse[[]corev1.ResourceQuota](t, `[{metadata: {name: q}, spec: {`+spec+`}}]`)
		if got, err := resourcequota.Exceeds(quotas, workers(t, 2)); got != want || err != nil {
			t.Errorf("under %s: got %q and %v, want %q", spec, got, err, want)
		}
	}
}

func TestLacks(t *testing.T) {
	request := func(places, consumers int64) resourcequota.Request {
		return resourcequota.Request{Places: workers(t, places), Consumers: workers(t, consumers)}
	}
	for name, c := range map[string]struct {
		used       string
		own, other resourcequota.Request
		want       string
	}{
		"it just fits":                        {"4", request(2, 0), request(1, 0), ""},
		"pods have the quota":                 {"12", request(2, 0), request(0, 0), "pods use 12 and other requests hold 0, and this one needs 8 more"},
		"those pods are its own":              {"12", request(2, 1), request(0, 0), ""},
		"another request has the quota":       {"0", request(2, 0), request(3, 0), "pods use 0 and other requests hold 12, and this one needs 8 more"},
		"another's pods count once":           {"8", request(2, 0), request(2, 2), ""},
		"another's surplus pods give nothing": {"12", request(2, 0), request(1, 3), "pods use 12 and other requests hold 0, and this one needs 8 more"},
		"its pods took what another holds":    {"8", request(2, 2), request(3, 0), "pods use 8 and other requests hold 12, and this one needs 0 more"},
		"and that one waits for them to end":  {"12", request(2, 2), resourcequota.Request{Places: workers(t, 3), Started: true}, ""},
	} {
		quotas := parse[[]corev1.ResourceQuota](t,
			`[{metadata: {name: q}, spec: {hard: {requests.nvidia.com/gpu: 16}}, status: {used: {requests.nvidia.com/gpu: `+c.used+`}}}]`)
		if c.want != "" {
			c.want = "ResourceQuota q allows 16 of requests.nvidia.com/gpu, of which " + c.want
		}
		if got, err := resourcequota.Lacks(quotas, c.own, []resourcequota.Request{c.other}); got != c.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}
