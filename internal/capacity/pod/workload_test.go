package pod

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestTemplates(t *testing.T) {
	cases := map[string]struct {
		object string
		want   []string
	}{
		"Deployment":  {"spec: {template: {}}", []string{"1 spec.template"}},
		"StatefulSet": {"spec: {replicas: 0, template: {}}", []string{"0 spec.template"}},
		"ReplicaSet":  {"spec: {replicas: 3, template: {}}", []string{"3 spec.template"}},
		"DaemonSet":   {"spec: {template: {}}", []string{"1 spec.template"}},
		"PodTemplate": {"template: {}", []string{"1 template"}},
		"Job":         {"spec: {parallelism: 8, completions: 5, template: {}}", []string{"5 spec.template"}},
		"CronJob":     {"spec: {jobTemplate: {spec: {parallelism: 4, template: {}}}}", []string{"4 spec.jobTemplate.spec.template"}},
		"JobSet": {`spec: {replicatedJobs: [
			{name: a, replicas: 2, template: {spec: {parallelism: 3, template: {}}}},
			{name: b, replicas: 99999999999, template: {spec: {parallelism: 99999999999, template: {}}}}]}`,
			[]string{"6 spec.replicatedJobs[0].template.spec.template a", "4611686014132420609 spec.replicatedJobs[1].template.spec.template b"}},
		"RayCluster": {"spec: {headGroupSpec: {template: {}}, workerGroupSpecs: [{groupName: w, replicas: 2, numOfHosts: 4, template: {}}]}",
			[]string{"1 spec.headGroupSpec.template", "8 spec.workerGroupSpecs[0].template w"}},
		"RayJob": {"spec: {submitterPodTemplate: {}, rayClusterSpec: {workerGroupSpecs: [{minReplicas: 2, template: {}}]}}",
			[]string{"2 spec.rayClusterSpec.workerGroupSpecs[0].template", "1 spec.submitterPodTemplate"}},
		"PyTorchJob": {"spec: {pytorchReplicaSpecs: {Worker: {replicas: 7, template: {}}, Master: {template: {}}}}",
			[]string{"1 spec.pytorchReplicaSpecs.Master.template Master", "7 spec.pytorchReplicaSpecs.Worker.template Worker"}},
		"MPIJob": {"spec: {mpiReplicaSpecs: {Launcher: {}, Worker: {replicas: -1, template: {}}}}", []string{"0 spec.mpiReplicaSpecs.Worker.template Worker"}},
	}
	for _, kind := range WorkloadKinds {
		tc, ok := cases[kind.Kind]
		if !ok {
			t.Errorf("%s has no case", kind.Kind)
		}
		var object map[string]any
		if err := yaml.Unmarshal([]byte(tc.object), &object); err != nil {
			t.Fatal(err)
		}
		var got []string
		templates, _ := kind.Templates(t.Context(), nil, "", object)
		for _, template := range templates {
			got = append(got, strings.TrimSpace(fmt.Sprintln(template.Count, template.Path, template.Name)))
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", kind.Kind, diff)
		}
		if got, _ := kind.Templates(t.Context(), nil, "", map[string]any{"spec": "nonsense"}); got != nil {
			t.Errorf("%s with no templates: got %v", kind.Kind, got)
		}
	}
}
