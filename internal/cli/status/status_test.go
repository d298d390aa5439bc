package status

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

func read[T any](t *testing.T, document string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(document), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestWhatEachWaitsFor(t *testing.T) {
	request := func(document string) Item { return requestItem(read[provreqv1.ProvisioningRequest](t, document)) }
	proxy := func(document string) Item { return proxyItem(read[v1alpha1.Proxy](t, document)) }
	work := func(document string) Item { return WorkItem(read[v1alpha1.Work](t, document)) }
	const deleted = "deletionTimestamp: '2026-08-03T09:00:00Z'"
	for i, tc := range []struct {
		item Item
		want string
	}{
		{request("spec: {provisioningClassName: reserve.usher.dev}"), "Pending/Usher's controller/"},
		{request("spec: {provisioningClassName: other}"), "Pending/an autoscaler that serves its class/"},
		{request("status: {conditions: [{type: Accepted, status: 'True', reason: A}]}"), "Pending/capacity/A"},
		{request("status: {conditions: [{type: Provisioned, status: 'False', reason: WaitingForOlderRequest}]}"), "Pending/an older request/WaitingForOlderRequest"},
		{request("status: {conditions: [{type: Provisioned, status: 'True', reason: A}, {type: Failed, status: 'False'}]}"), "Provisioned//A"},
		{request("status: {conditions: [{type: Provisioned, status: 'True'}, {type: BookingExpired, status: 'True', reason: B}]}"), "BookingExpired//B"},
		{request("metadata: {" + deleted + ", finalizers: [a]}"), "Deleting/finalizer a/"},
		{proxy("{}"), "Pending/Usher's controller/"},
		{proxy("status: {phase: Running, conditions: [{type: Ready, status: 'True', reason: A}]}"), "Running//A"},
		{proxy("{metadata: {generation: 2}, status: {phase: Running, conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}}"), "Running/Usher's controller/"},
		{proxy("status: {phase: Pending, conditions: [{type: Ready, status: 'False', reason: QuotaExceeded}]}"), "Pending/quota at its provider/QuotaExceeded"},
		{proxy("{metadata: {" + deleted + ", finalizers: [usher.dev/proxy-instance]}, status: {conditions: [{type: Ready, status: 'False', reason: Deleting}]}}"), "Deleting/its provider/Deleting"},
		{proxy("metadata: {" + deleted + ", finalizers: [theirs]}"), "Deleting/finalizer theirs/"},
		{work("status: {health: Healthy, conditions: [{type: Ready, status: 'True', reason: Healthy}]}"), "Healthy//Healthy"},
		{work("status: {health: Unhealthy, conditions: [{type: Ready, status: 'False', reason: Unhealthy}]}"), "Unhealthy/its objects to be healthy/Unhealthy"},
		{work("status: {health: Unknown, conditions: [{type: Ready, status: Unknown, reason: ClusterUnavailable}]}"), "Unknown/its cluster/ClusterUnavailable"},
		{work("status: {health: Progressing, conditions: [{type: Ready, status: 'False', reason: Progressing}]}"), "Progressing//Progressing"},
		{work("status: {health: Failed, conditions: [{type: Ready, status: 'False', reason: Failed}]}"), "Failed//Failed"},
		{work("status: {health: Expired, conditions: [{type: Ready, status: 'False', reason: Expired}]}"), "Expired//Expired"},
		{work("status: {health: Unknown, conditions: [{type: Ready, status: 'False', reason: NotPlaced}]}"), "Unknown/a member that has room/NotPlaced"},
		{work("{spec: {suspend: true}, status: {conditions: [{type: Ready, status: 'False', reason: Suspended}]}}"), "Suspended/spec.suspend to be lifted/Suspended"},
	} {
		if got := tc.item.State + "/" + tc.item.WaitingFor + "/" + tc.item.Reason; got != tc.want {
			t.Errorf("case %d: got %q, want %q", i, got, tc.want)
		}
	}
}

const ready = "conditions: [{type: Ready, status: 'True'}]"

func example(t *testing.T) *Status {
	t.Helper()
	return &Status{
		Version: 1, Members: []Member{}, BudgetHours: []BudgetHours{}, Proxies: []Item{}, Pools: []Pool{}, Works: []Item{}, Forbidden: []string{"works"}, Missing: []string{}, HoldersForbidden: []string{},
		Budgets: append(
			budgetOf(read[v1alpha1.Budget](t, "{metadata: {name: a}, spec: {limits: {cpu: 4, memory: 1Ti}}, status: {used: {cpu: 5, memory: 512Gi}, "+ready+"}}")),
			budgetOf(read[v1alpha1.Budget](t, "{metadata: {name: new, generation: 1}, spec: {limits: {pods: 3}}}"))...),
		GPUClasses: []GPUClass{gpuClassOf(read[v1alpha1.GPUClass](t,
			"{metadata: {name: h100}, spec: {resourceName: nvidia.com/gpu}, status: {total: 32, free: 8, maxFreePerNode: 4, "+ready+"}}"))},
		Requests: []Item{requestItem(read[provreqv1.ProvisioningRequest](t, `{metadata: {namespace: team, name: r, creationTimestamp: '2026-08-03T09:00:00Z'},
			spec: {provisioningClassName: c}, status: {conditions: [{type: Provisioned, status: 'False', reason: Full, message: "no\troom\n\e[2J"}]}}`))},
	}
}

func TestABudgetThatMatchesNothingHasAProblem(t *testing.T) {
	limits := budgetOf(read[v1alpha1.Budget](t, `{spec: {limits: {cpu: 4}},
		status: {conditions: [{type: Ready, status: 'True'}, {type: Matching, status: 'False', reason: NoNamespace, message: none has the labels}]}}`))
	if got, want := limits[0].Problem, "NoNamespace: none has the labels"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestText(t *testing.T) {
	var got strings.Builder
	if err := example(t).WriteText(&got, false, time.Date(2026, 8, 3, 9, 5, 0, 0, time.UTC)); err != nil {
		t.Fatal(err)
	}
	const want = `BUDGET  RESOURCE  USED
a       cpu       ████████████████████████  5 of 4, over the limit
a       memory    ████████████░░░░░░░░░░░░  512Gi of 1Ti
new     pods      not counted, of 3  (waiting for Usher's controller)

GPU CLASS  RESOURCE        USED
h100       nvidia.com/gpu  ██████████████████░░░░░░  24 of 32, at most 4 free on one node

REQUEST  CLASS  STATE    AGE  DETAIL
team/r   c      Pending  5m   waiting for capacity: no room  [2J
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// The document is spelt out, because programs depend on its names.
func TestJSON(t *testing.T) {
	got, err := json.Marshal(example(t))
	const want = `{"version":1,"namespace":"","budgets":[{"name":"a","resource":"cpu","used":"5","limit":"4","holders":[]},` +
		`{"name":"a","resource":"memory","used":"512Gi","limit":"1Ti","holders":[]},` +
		`{"name":"new","resource":"pods","used":null,"limit":"3","problem":"waiting for Usher's controller","holders":[]}],` +
		`"budgetHours":[],"gpuClasses":[{"name":"h100","resource":"nvidia.com/gpu","total":32,"free":8,"maxFreePerNode":4}],"members":[],` +
		`"requests":[{"namespace":"team","name":"r","created":"2026-08-03T09:00:00Z","source":"c","state":"Pending",` +
		`"waitingFor":"capacity","reason":"Full","message":"no\troom\n\u001b[2J"}],"proxies":[],"pools":[],"works":[],"forbidden":["works"],"missing":[],` +
		`"holdersNamespace":"","holdersForbidden":[]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}
