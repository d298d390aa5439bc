package status

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestMembersAndTheirWorks(t *testing.T) {
	s := &Status{Namespace: "team", GPUClasses: []GPUClass{{Name: "h100", Resource: "nvidia.com/gpu"}}}
	for _, document := range []string{
		`{metadata: {name: east, labels: {region: us}}, status: {kubernetesVersion: v1.34.3, conditions: [{type: Ready, status: 'True', reason: Reachable}], gpuClasses: [
			{name: a100, total: 8}, {name: h100, total: 16, free: 12, maxFreePerNode: 8}, {name: l4}]}}`,
		`{metadata: {name: old}, status: {conditions: [{type: Ready, status: 'True', message: it may not list nodes}]}}`,
		`{metadata: {name: lost}, status: {conditions: [{type: Ready, status: 'False', reason: Unreachable, message: no answer}]}}`,
		`{metadata: {name: new}}`,
	} {
		s.Members = append(s.Members, memberOf(read[v1alpha1.MemberCluster](t, document)))
	}
	for _, document := range []string{
		`{metadata: {name: placed, creationTimestamp: '2026-08-03T09:00:00Z'},
			status: {cluster: east, health: Progressing, conditions: [{type: Ready, status: 'False', reason: Progressing, message: it runs}]}}`,
		`{metadata: {name: queued, creationTimestamp: '2026-08-03T09:00:00Z'}, status: {conditions: [{type: Ready, status: 'False', reason: NotPlaced, message: all are full}]}}`,
	} {
		s.Works = append(s.Works, WorkItem(read[v1alpha1.Work](t, document)))
	}
	var got strings.Builder
	if err := s.WriteText(&got, false, time.Date(2026, 8, 3, 9, 5, 0, 0, time.UTC)); err != nil {
		t.Fatal(err)
	}
	const want = `GPU CLASS  RESOURCE        USED
h100       nvidia.com/gpu  not counted

MEMBER  STATE        VERSION  FREE
east    Ready        v1.34.3  0 of 8 a100; 12 of 16 h100, at most 8 on one node
old     Ready        -        not counted  (it may not list nodes)
lost    Unreachable  -        not counted  (no answer)
new     Pending      -        not counted  (waiting for Usher's controller)

WORK    CLUSTER  STATE        AGE  DETAIL
placed  east     Progressing  5m   it runs
queued  -        Pending      5m   waiting for a member that has room: all are full
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	s.Members[0].GPUClasses = s.Members[0].GPUClasses[1:2]
	const wantJSON = `[{"name":"east","labels":{"region":"us"},"ready":true,"reason":"Reachable","kubernetesVersion":"v1.34.3",` +
		`"gpuClasses":[{"name":"h100","total":16,"free":12,"maxFreePerNode":8}]},{"name":"new","ready":false,"gpuClasses":[]}]`
	if encoded, err := json.Marshal([]Member{s.Members[0], s.Members[3]}); err != nil || string(encoded) != wantJSON {
		t.Errorf("got %s, %v\nwant %s", encoded, err, wantJSON)
	}
}
