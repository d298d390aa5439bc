package inventory

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyChangesInCapacityAskForAPass(t *testing.T) {
	const (
		ready   = "conditions: [{type: Ready, status: 'True'}]"
		gpus    = "status: {allocatable: {example.com/gpu: 8}, " + ready + "}"
		withGPU = "containers: [{resources: {requests: {example.com/gpu: 1}}}]"
	)
	changes := 0
	i := New(Caches{}, func() { changes++ })
	for _, step := range []struct {
		node, pod string
		want      int
	}{
		{node: "{metadata: {name: a}, " + gpus + "}", want: 1},
		{node: "{metadata: {name: a, annotations: {note: new}}, " + gpus + "}"},
		{node: "{metadata: {name: a}, status: {allocatable: {example.com/gpu: 8}, conditions: [{type: Ready, status: 'True', lastHeartbeatTime: '2030-01-01T00:00:00Z'}]}}"},
		{node: "{metadata: {name: plain}, status: {allocatable: {cpu: 1}, " + ready + "}}"},
		{node: "{metadata: {name: plain, labels: {note: new}}, status: {allocatable: {cpu: 1}, " + ready + "}}"},
		{node: "{metadata: {name: b}, spec: {unschedulable: true}, " + gpus + "}"},
		{node: "{metadata: {name: b}, " + gpus + "}", want: 1},
		{pod: "{metadata: {name: p}, spec: {" + withGPU + "}}"},
		{pod: "{metadata: {name: p}, spec: {nodeName: a, " + withGPU + "}}", want: 1},
		{pod: "{metadata: {name: p}, spec: {nodeName: a, " + withGPU + "}, status: {phase: Running}}"},
		{pod: "{metadata: {name: q}, spec: {nodeName: a, containers: [{resources: {requests: {cpu: 1}}}]}}"},
	} {
		var err error
		changes = 0
		if step.node != "" {
			err = i.nodes.Update(decodeAll[corev1.Node](t, nil, step.node)[0])
		} else {
			err = i.pods.Update(decodeAll[corev1.Pod](t, nil, step.pod)[0])
		}
		if err != nil || changes != step.want {
			t.Errorf("%s%s: %d changes and %v, want %d", step.node, step.pod, changes, err, step.want)
		}
	}
}
