package budget_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestWhatEachKindHolds(t *testing.T) {
	const (
		owner    = "ownerReferences: [{uid: u}]"
		consumer = "metadata: {annotations: {autoscaling.x-k8s.io/consume-provisioning-request: r}}"
		claim    = "{devices: {requests: [{name: r, exactly: {deviceClassName: a, count: 2}}]}}"
		twoCPUs  = "spec: {containers: [{resources: {requests: {cpu: 2}}}]}"
	)
	record := func(more string) string {
		return `annotations: {usher.dev/demand: '{"resources": {"cpu": "4"}` + more + `}'}`
	}
	request := func(condition string, metadata ...string) string {
		return "metadata: " + fixture.Mapping(metadata...) + ", status: {conditions: [{type: " + condition + ", status: 'True'}, {type: Failed, status: 'False'}]}"
	}
	tested := map[string]bool{}
	for name, tc := range map[string]struct {
		kind         budget.Kind
		fields, want string
		err          error
	}{
		"a request":                   {kind: budget.RequestKind, fields: request("Provisioned", record("")), want: "cpu=4"},
		"that failed":                 {kind: budget.RequestKind, fields: request("Failed", record(""))},
		"that was revoked":            {kind: budget.RequestKind, fields: request("CapacityRevoked", record(`, "owned": true`))},
		"that expired":                {kind: budget.RequestKind, fields: request("BookingExpired", record(""))},
		"that expired, with an owner": {kind: budget.RequestKind, fields: request("BookingExpired", record(`, "owned": true`), owner)},
		"with no record":              {kind: budget.RequestKind, fields: request("Provisioned"), err: budget.ErrNoRecord},
		"with no record, and expired": {kind: budget.RequestKind, fields: request("BookingExpired")},

		"a pod": {kind: budget.PodKind, fields: twoCPUs, want: "cpu=2 pods=1"},
		"that is shrinking": {
			kind: budget.PodKind, fields: "spec: {containers: [{name: a, resources: {requests: {cpu: 1, memory: 2}}}]}, status: {containerStatuses: [{name: a, resources: {requests: {cpu: 3, memory: 1}}}]}",
			want: "cpu=3 memory=2 pods=1",
		},
		"that asks for an absurd amount": {kind: budget.PodKind, fields: "spec: {containers: [{resources: {requests: {cpu: '1e999999999'}}}]}", want: "cpu=1e36 pods=1"},
		"that consumes":                  {kind: budget.PodKind, fields: consumer + ", " + twoCPUs, want: "cpu=2 pods=1"},
		"that has succeeded":             {kind: budget.PodKind, fields: consumer + ", status: {phase: Succeeded}, " + twoCPUs},
		"a pod that has failed":          {kind: budget.PodKind, fields: consumer + ", status: {phase: Failed}, " + twoCPUs},
		"a claim":                        {kind: budget.ClaimKind, fields: "spec: " + claim, want: "deviceclass.resource.kubernetes.io/a=2"},
		"a claim template":               {kind: budget.ClaimTemplateKind, fields: "spec: {spec: " + claim + "}", want: "deviceclass.resource.kubernetes.io/a=2"},
		"a proxy":                        {kind: budget.ProxyKind, want: "usher.dev/proxies=1"},
		"an External one":                {kind: budget.ProxyKind, fields: "spec: {mode: External}"},
		"a Work, by its record":          {kind: budget.WorkKind, fields: `metadata: {annotations: {usher.dev/demand: '{"listed": {"a": {"resources": {"cpu": "3"}}}}'}}`, want: "cpu=3"},
		"or else its manifests":          {kind: budget.WorkKind, fields: "spec: {manifests: [{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: p}}]}", want: "usher.dev/proxies=1"},
		"which may hold nothing":         {kind: budget.WorkKind, fields: "spec: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}]}"},
	} {
		tested[tc.kind.Resource] = true
		object := tc.kind.New()
		document, err := json.Marshal(fixture.Object(t, "{"+tc.fields+"}"))
		if err := errors.Join(err, json.Unmarshal(document, object)); err != nil {
			t.Fatal(err)
		}
		holder, err := tc.kind.HolderOf(t.Context(), object)
		if got := fixture.Resources(holder.Resources); got != tc.want || !errors.Is(err, tc.err) {
			t.Errorf("%s: got %q and %v, want %q and %v", name, got, err, tc.want, tc.err)
		}
	}
	for _, kind := range budget.Kinds {
		if !tested[kind.Resource] {
			t.Errorf("no case is about %s", kind.Resource)
		}
	}
}
