package reserve

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// BenchmarkGang times a Job of 1,000 pods from its creation until the last is bound, with the label and
// without. Each has a control plane of its own, on which the pods take every GPU.
func BenchmarkGang(b *testing.B) {
	for _, rates := range []string{"default-rates", "unthrottled"} {
		b.Run(rates, func(b *testing.B) {
			plain, gang := timeJob(b, rates == "default-rates", "false"), timeJob(b, rates == "default-rates", "true")
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(plain.Seconds(), "plain-s")
			b.ReportMetric(gang.Seconds(), "gang-s")
			b.ReportMetric(gang.Seconds()/plain.Seconds(), "ratio")
		})
	}
}

func timeJob(b *testing.B, defaultRates bool, label string) time.Duration {
	const pods = 1000
	c, err := harness.StartCluster(b.Context(), controlplane.Options{Scheduler: true, ControllerManager: true, DefaultRates: defaultRates})
	must(b, err)
	defer func() { must(b, c.Stop()) }()
	times(b, pods/8, func(i int) error { return c.AddNode(b.Context(), fmt.Sprint("gpu-", i), gpuNode, nil) })
	job := harness.Object(b, "default", fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: train, labels: {usher.dev/gang: %q}}
spec:
  parallelism: %d
  completions: %[2]d
  template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]}}`, label, pods))
	bound := map[string]bool{}
	return timeUntil(b, c.Client, &corev1.PodList{}, func() { must(b, c.Client.Create(b.Context(), job)) }, func(e watch.Event) bool {
		bound[e.Object.(*corev1.Pod).Name] = true
		return len(bound) == pods
	}, client.InNamespace("default"), client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("spec.nodeName", "")})
}
