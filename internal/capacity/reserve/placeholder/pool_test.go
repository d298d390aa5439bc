package placeholder_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
)

func TestAPoolIsTooSmallOnlyIfThatIsCertain(t *testing.T) {
	var nodes []*corev1.Node
	for i, zone := range []string{"a", "a", "a", "b"} {
		nodes = append(nodes, parse[corev1.Node](t, fmt.Sprintf(
			`{metadata: {name: n%d, labels: {host: n%[1]d, zone: %s}}, status: {allocatable: {cpu: 300m, nvidia.com/gpu: 8, pods: 110}}}`, i, zone)))
	}
	asking := func(requests string) string { return `containers: [{resources: {requests: {` + requests + `}}}]` }
	rule := func(kind, key, app string) string {
		return asking("nvidia.com/gpu: 1") + `, affinity: {` + kind + `: {requiredDuringSchedulingIgnoredDuringExecution:
 [{topologyKey: ` + key + `, labelSelector: {matchLabels: {app: ` + app + `}}}]}}`
	}
	for spec, most := range map[string]int64{
		asking("nvidia.com/gpu: 8"):               4,
		asking("nvidia.com/gpu: 3"):               8,
		asking("cpu: 100m"):                       12,
		asking(""):                                440,
		`containers: [{ports: [{hostPort: 80}]}]`: 4,
		rule("podAntiAffinity", "host", "train"):  4,
		rule("podAntiAffinity", "zone", "train"):  2,
		rule("podAntiAffinity", "rack", "train"):  32,
		rule("podAntiAffinity", "host", "other"):  32,
		rule("podAffinity", "zone", "train"):      24,
	} {
		pod := build(t, request(t, `{metadata: {labels: {app: train}}, spec: {`+spec+`}}`))
		for _, count := range []int64{most, most + 1} {
			if size, tooFew := placeholder.Pool([]placeholder.Group{{Pod: pod, Count: count, Nodes: nodes}}); size != 4 || tooFew != (count > most) {
				t.Errorf("for %d of %s: got %d nodes, and too few is %t", count, spec, size, tooFew)
			}
		}
	}

	whole := build(t, request(t, `spec: {`+asking("nvidia.com/gpu: 8")+`}`))
	if _, tooFew := placeholder.Pool([]placeholder.Group{{Pod: whole, Count: 1, Nodes: nodes}, {Pod: whole, Count: 4, Nodes: nodes}}); !tooFew {
		t.Error("a master and four workers fit four nodes")
	}
}
