package status

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestPools(t *testing.T) {
	const created = "creationTimestamp: '2026-08-03T09:00:00Z'"
	pool := func(name, spec, status string) Pool {
		return poolOf(read[v1alpha1.ProxyPool](t, "{metadata: {namespace: team, name: "+name+", "+created+"}, spec: {"+spec+"}, status: {"+status+"}}"))
	}
	member := func(name, ready string) Item {
		return proxyItem(read[v1alpha1.Proxy](t, "{metadata: {namespace: team, name: "+name+", "+created+
			", ownerReferences: [{apiVersion: usher.dev/v1alpha1, kind: ProxyPool, name: rolling, controller: true}]}, spec: {provider: local},"+
			"status: {phase: Running, conditions: [{type: Ready, status: '"+ready+"', reason: Unreachable}]}}"))
	}
	s := &Status{Namespace: "team", Proxies: []Item{member("rolling-a", "True"), member("rolling-b", "False")}, Pools: []Pool{
		pool("new", "replicas: 2", ""),
		pool("rolling", "replicas: 3, template: {provider: local}", `address: 'gateway:3128', readyReplicas: 2, externalMembers: 2, readyExternalMembers: 2, draining: [{name: x}],
			conditions: [{type: Ready, status: 'True', reason: Serving}, {type: Complete, status: 'False', reason: NoRoom, message: "full\nstale"}]`),
		pool("idle", "replicas: 0", "conditions: [{type: Ready, status: 'False', reason: NoReadyMember}, {type: Complete, status: 'True'}]"),
	}}
	var got strings.Builder
	if err := s.WriteText(&got, false, time.Date(2026, 8, 3, 9, 5, 0, 0, time.UTC)); err != nil {
		t.Fatal(err)
	}
	const want = `POOL     PROVIDER   READY  DRAINING  STATE    AGE  DETAIL
new      (default)  0/2    0         Pending  5m   waiting for Usher's controller
rolling  local      4/5    1         Serving  5m   waiting for room: full; stale
idle     (default)  0/0    0         Down     5m   waiting for spec.replicas or its list to ask for a member: NoReadyMember

PROXY      PROVIDER  STATE    AGE  DETAIL
rolling-b  local     Running  5m   waiting for its port to answer: Unreachable
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	const wantJSON = `{"namespace":"team","name":"rolling","created":"2026-08-03T09:00:00Z","source":"local","state":"Serving","waitingFor":"room",` +
		`"reason":"NoRoom","message":"full\nstale","address":"gateway:3128","members":5,"ready":4,"draining":1}`
	if encoded, err := json.Marshal(s.Pools[1]); err != nil || string(encoded) != wantJSON {
		t.Errorf("got %s, %v", encoded, err)
	}
}
