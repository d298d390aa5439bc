package rules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	capacitypod "github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/test/fixture"
)

type feature int

const (
	gpuClasses feature = iota + 1
	reservations
	proxies
	memberClusters
)

// options are how Usher is installed.
type options struct {
	// policies are specs, and are named a, b, c and so on.
	policies []string
	off      feature
	exempt   []string
	caps     reserve.Caps
	// workloads are WorkloadKinds.
	workloads []string
}

// newReviewer is the only place where these tests build a Reviewer. The ledger may be nil.
func newReviewer(t *testing.T, o options, cluster view.View, ledger budget.Ledger) *review.Reviewer {
	t.Helper()
	policies := fixture.Policies(t, o.policies...)
	var custom []*capacitypod.WorkloadKind
	for _, document := range o.workloads {
		custom = append(custom, capacitypod.NewWorkloadKind(fixture.Typed[v1alpha1.WorkloadKind](t, document)))
	}
	return &review.Reviewer{
		Settings: review.Settings{
			Exemptions: review.Exemptions{Namespaces: o.exempt},
			Kinds: rules.List(rules.Options{Namespace: "usher-system", Caps: o.caps, Features: rules.Features{
				GPUClasses: o.off != gpuClasses, Reservations: o.off != reservations, Proxies: o.off != proxies, MemberClusters: o.off != memberClusters,
			}}),
		},
		View: cluster, Policies: func() *policy.Set { return policies }, Ledger: ledger,
		Workloads: func() *capacitypod.Workloads { return capacitypod.NewWorkloads(custom...) },
	}
}

// admission is one write, which is mutated and then validated as the API server would have it.
type admission struct {
	// These five are the options.
	policies  []string
	off       feature
	exempt    []string
	caps      reserve.Caps
	workloads []string

	// stored is what the cluster has. cached, if it is not nil, is what lists give unless they are fresh.
	stored, cached []string
	// meanwhile, if it is not nil, is what the cluster has once a charge has been committed.
	meanwhile []string
	// failing maps a kind to the error that reading it gives.
	failing map[string]error
	access  authorizer.UnconditionalAuthorizer

	// budgets select the namespace. If it is nil there is no ledger.
	budgets []string
	// objection is what each budget says to a charge.
	objection string
	ledgerErr error
	lostName  string

	// object is created, or replaces old. If it is empty, old is deleted.
	object, old string
	subresource string
	dryRun      bool
	// unmutated skips mutation, as if a later webhook had produced the object.
	unmutated bool

	// mutated is the whole object after mutation, and is empty if that changes nothing.
	mutated string
	// want is mutation's verdict, each line after "mutation: ", and then validation's if that is reached.
	want []string
	// charges are the calls that the ledger gets.
	charges []string
}

func run(t *testing.T, cases map[string]admission) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, c.run)
	}
}

func (c admission) run(t *testing.T) {
	reviewer, ledger := c.start(t)
	request := fixture.Request(t, c.object, c.old)
	request.SubResource, request.DryRun = c.subresource, &c.dryRun
	if c.subresource == "scale" {
		request.Kind = metav1.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"}
	}
	submitted := request

	var got []string
	var verdict review.Verdict
	if !c.unmutated {
		request.Object, verdict = c.mutate(t, reviewer, request)
		for _, line := range fixture.Lines(verdict) {
			got = append(got, "mutation: "+line)
		}
	}
	if verdict.Allowed() {
		got = append(got, fixture.Lines(reviewer.Validate(t.Context(), request))...)
	}
	if diff := cmp.Diff(c.want, got); diff != "" {
		t.Errorf("the verdict (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(c.charges, ledger.Calls); diff != "" {
		t.Errorf("the charges (-want +got):\n%s", diff)
	}
	if !cmp.Equal(submitted.Object, fixture.Object(t, c.object)) || !cmp.Equal(submitted.OldObject, fixture.Object(t, c.old)) {
		t.Errorf("the request's objects were changed in place, to %v and %v", submitted.Object, submitted.OldObject)
	}
}

func (c admission) start(t *testing.T) (*review.Reviewer, *fixture.Ledger) {
	cluster := fixture.NewView(t, c.stored...)
	cluster.Errors, cluster.Access = c.failing, c.access
	if c.cached != nil {
		cluster.Cache = fixture.Store(t, c.cached...)
	}
	ledger := &fixture.Ledger{Objection: c.objection, Err: c.ledgerErr, LostName: c.lostName}
	for _, document := range c.budgets {
		ledger.Budgets = append(ledger.Budgets, fixture.Typed[v1alpha1.Budget](t, document))
	}
	if c.meanwhile != nil {
		ledger.AfterCommit = func() { cluster.Reader = fixture.Store(t, c.meanwhile...) }
	}
	o := options{policies: c.policies, off: c.off, exempt: c.exempt, caps: c.caps, workloads: c.workloads}
	if c.budgets == nil {
		return newReviewer(t, o, cluster, nil), ledger
	}
	return newReviewer(t, o, cluster, ledger), ledger
}

// mutate checks the mutated object, and that mutating it again changes nothing more.
func (c admission) mutate(t *testing.T, reviewer *review.Reviewer, request policy.Request) (map[string]any, review.Verdict) {
	want := fixture.Object(t, c.object)
	if c.mutated != "" {
		want = fixture.Object(t, c.mutated)
	}
	mutated, verdict := reviewer.Mutate(t.Context(), request)
	if diff := cmp.Diff(want, mutated); diff != "" {
		t.Errorf("the mutated object (-want +got):\n%s", diff)
	}
	request.Object = mutated
	if again, _ := reviewer.Mutate(t.Context(), request); !cmp.Equal(mutated, again) {
		t.Errorf("mutating twice changed more:\n%s", cmp.Diff(mutated, again))
	}
	return mutated, verdict
}

const (
	denyingBudget = "{metadata: {name: hard}, spec: {limits: {nvidia.com/gpu: 8, pods: 4}}}"
	warningBudget = "{metadata: {name: easy}, spec: {limits: {nvidia.com/gpu: 16}, validationActions: [Warn]}}"
)

var (
	// noBudget is a ledger in which no budget selects the namespace.
	noBudget  = []string{}
	oneBudget = []string{denyingBudget}
)

func away(kind string) map[string]error    { return map[string]error{kind: fixture.ErrAway} }
func unknown(kind string) map[string]error { return map[string]error{kind: fixture.ErrUnknown} }

func list(items ...string) []string { return items }

// object is a YAML document. Each of the last three arguments is a mapping's fields, and may be empty.
func object(apiVersion, kind, name, metadata, spec string, rest ...string) string {
	return fixture.Mapping(slices.Concat([]string{
		"apiVersion: " + apiVersion, "kind: " + kind, "metadata: " + fixture.Mapping("name: "+name, metadata), "spec: {" + spec + "}",
	}, rest)...)
}

func usher(kind, name, metadata, spec string, rest ...string) string {
	return object("usher.dev/v1alpha1", kind, name, metadata, spec, rest...)
}

func annotations(fields ...string) string { return "annotations: " + fixture.Mapping(fields...) }

// gpus is the containers field of a pod that asks for count GPUs.
func gpus(count int) string {
	return fmt.Sprintf("containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: %d}}}]", count)
}

// The digests of gpus(1), gpus(4) and gpus(8). Clusters store these, so they can never change.
const (
	digestOf1 = "9d17fa8169a3e645aeb7ea420fe4bc8d"
	digestOf4 = "b927e5eeae1e5793cdbe20c0f50fb9be"
	digestOf8 = "31a13776987009ffe49d9682ffc8eb7c"
)

func pod(metadata string, spec ...string) string {
	return object("v1", "Pod", "p", metadata, strings.Join(spec, ", "))
}

// template is the PodTemplate t.
func template(metadata string, spec ...string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PodTemplate, metadata: %s, template: {spec: %s}}", fixture.Mapping("name: t", metadata), fixture.Mapping(spec...))
}

const (
	reserveClass = "provisioningClassName: reserve.usher.dev"
	otherClass   = "provisioningClassName: check-capacity.autoscaling.x-k8s.io"
	twoPods      = "podSets: [{podTemplateRef: {name: t}, count: 2}]"
)

// request is the ProvisioningRequest r, for two pods of the template t.
func request(metadata, spec string, rest ...string) string {
	return object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "r", metadata, twoPods+", "+spec, rest...)
}

// recordOf8 is the annotation of a request whose template has gpus(4).
const recordOf8 = `usher.dev/demand: '{"resources":{"nvidia.com/gpu":"8","pods":"2"},"templates":{"t":"` + digestOf4 + `"}}'`

func condition(conditionType string) string {
	return "status: {conditions: [{type: " + conditionType + ", status: 'True'}]}"
}

func deployment(metadata, podSpec string) string {
	return object("apps/v1", "Deployment", "d", metadata,
		"selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {"+podSpec+"}}")
}

// refuseAll is a policy that nothing passes, and refusedByAll what it says.
const (
	refuseAll    = `{existingViolations: Deny, podTemplates: Ignore, validations: [{name: r, expression: "false", message: m}]}`
	refusedByAll = "Deny m (policy a, rule r)"
)

// forbidden is the refusal of a reference to what the requester may not read.
func forbidden(field, access string) string {
	return "Deny " + field + ": alice may not " + access + ", and Usher reads only what its requester may; ask for that right"
}
