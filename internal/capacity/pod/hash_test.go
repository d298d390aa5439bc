package pod_test

import (
	"testing"

	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// Hashes are stored in clusters, so a change to this one breaks upgrades.
func TestHashIsPinned(t *testing.T) {
	// The first half of the SHA-256 of {"a":{"containers":[{"image":"x","name":"main"}]}}.
	const want = "3d17323829363020a367065a50c5db3b"
	if got := pod.HashSpecs([]pod.Set{{TemplateName: "a", Template: template(t, `containers: [{name: main, image: x}]`)}}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHash(t *testing.T) {
	set := func(name, spec string) pod.Set {
		return pod.Set{TemplateName: name, Template: template(t, spec)}
	}
	a, b := set("a", `containers: [{resources: {limits: {cpu: 1}}}]`), set("b", `topologySpreadConstraints: [{}]`)
	relabelled := pod.Set{TemplateName: "a", Count: 7, Template: a.Template.DeepCopy()}
	relabelled.Template.Labels = map[string]string{"x": "y"}
	base := pod.HashSpecs([]pod.Set{a, b})
	for name, tc := range map[string]struct {
		sets []pod.Set
		same bool
	}{
		"order and repeats": {[]pod.Set{b, a, b}, true},
		"count and labels":  {[]pod.Set{relabelled, b}, true},
		"spelling":          {[]pod.Set{set("a", `{securityContext: {}, containers: [{resources: {limits: {cpu: 1000m}}}]}`), b}, true},
		"another quantity":  {[]pod.Set{set("a", `containers: [{resources: {limits: {cpu: 2}}}]`), b}, false},
		"another name":      {[]pod.Set{{TemplateName: "c", Template: a.Template}, b}, false},
		"an empty selector": {[]pod.Set{a, set("b", `topologySpreadConstraints: [{labelSelector: {}}]`)}, false},
		"no template":       {[]pod.Set{a, {TemplateName: "b"}}, false},
	} {
		if same := pod.HashSpecs(tc.sets) == base; same != tc.same {
			t.Errorf("%s: same hash is %t, want %t", name, same, tc.same)
		}
	}
}
