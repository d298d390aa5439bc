package review_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

// newReviewer has a policy for each spec, named a, b, c and so on, and a view of documents.
func newReviewer(t *testing.T, specs []string, documents ...string) *review.Reviewer {
	t.Helper()
	policies := fixture.Policies(t, specs...)
	return &review.Reviewer{View: fixture.NewView(t, documents...), Policies: func() *policy.Set { return policies }}
}

func TestValidate(t *testing.T) {
	const small = `validations: [{name: r, expression: "object.spec.size < 3", message: m, fieldPath: spec.size}]`
	params := []string{
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: two, namespace: team, labels: {p: x}}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: one, namespace: team, labels: {p: x}}}",
	}
	for name, tc := range map[string]struct {
		policies    []string
		object, old string
		want        []string
	}{
		"kept":   {[]string{small}, "spec: {size: 1}", "", nil},
		"broken": {[]string{small}, "spec: {size: 3}", "", []string{"Deny spec.size: m (policy a, rule r)"}},
		"in name order, whatever ran first": {[]string{small + "\nvalidationActions: [Audit, Warn]", small}, "spec: {size: 3}", "",
			[]string{"Warn spec.size: m (policy a, rule r)", "Deny spec.size: m (policy b, rule r)"}},
		"an error fails": {[]string{small}, "spec: {}", "",
			[]string{"Deny spec.size: could not be evaluated: no such key: size (policy a, rule r)"}},
		"an ignored error is not silent": {[]string{small + "\nfailurePolicy: Ignore"}, "spec: {}", "",
			[]string{"warning policy a, rule r was skipped: no such key: size"}},
		"a policy that does not compile affects no other": {[]string{`validations: [{expression: "1"}]` + "\nfailurePolicy: Ignore", small}, "spec: {size: 1}", "",
			[]string{"warning policy a was skipped: it does not compile: spec.validations[0].expression: must give bool, but gives int"}},
		"a false condition outweighs an error": {
			[]string{small + "\nmatchConditions: [{name: x, expression: object.nope}, {name: z, expression: 'false'}]"}, "spec: {size: 3}", "", nil},
		"a message that fails gives way": {
			[]string{`validations: [{expression: "false", messageExpression: "object.nope", message: plain}, {expression: "1 >\n  2"}]`}, "spec: {}", "",
			[]string{"Deny plain (policy a, rule validations[0])", "Deny failed expression: 1 > 2 (policy a, rule validations[1])"}},
		"keys come in order": {[]string{`validations: [{name: r, expression: "false", messageExpression: "object.spec.map(k, k).join('')"}]`},
			"spec: {e: 1, b: 1, d: 1, a: 1, c: 1, f: 1}", "", []string{"Deny abcdef (policy a, rule r)"}},
		"a variable cannot use itself": {[]string{`{variables: [{name: v, expression: "dyn(variables).v"}], validations: [{name: r, expression: variables.v}]}`},
			"spec: {}", "", []string{"Deny could not be evaluated: variable v: variable v uses itself (policy a, rule r)"}},
		"an unused variable is not evaluated": {[]string{small + "\nvariables: [{name: v, expression: object.nope}]"}, "spec: {size: 1}", "", nil},
		"once for each parameter": {[]string{`{paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {selector: {matchLabels: {p: x}}},
			validations: [{name: r, expression: "false", messageExpression: params.metadata.name}]}`}, "spec: {}", "",
			[]string{"Deny one (policy a, rule r)", "Deny two (policy a, rule r)"}},
		"a missing parameter may be allowed": {
			[]string{small + "\nparamKind: {apiVersion: v1, kind: ConfigMap}\nparamRef: {name: nope, parameterNotFoundAction: Allow}"}, "spec: {size: 3}", "", nil},
		"what is unknown is undecided": {[]string{`validations: [{name: r, expression: "authorizer.path('/').check('get').allowed()"}]`}, "spec: {}", "",
			[]string{"undecided policy a, rule r: rights are not known"}},
		"another namespace": {[]string{small + "\nmatchConstraints: {namespaceSelector: {matchLabels: {tier: tin}}}"}, "spec: {size: 3}", "", nil},

		"only bookkeeping": {[]string{small + "\nexistingViolations: Deny"}, "spec: {size: 3}, metadata: {finalizers: [a]}", "spec: {size: 3}", nil},
		"already broken": {[]string{small}, "spec: {size: 3, other: 1}", "spec: {size: 3}",
			[]string{"Warn spec.size: already broken before this update: m (policy a, rule r)"}},
		"broken in a new way": {[]string{small}, "spec: {size: 4}", "spec: {size: 3}", []string{"Deny spec.size: m (policy a, rule r)"}},
		"newly selected": {[]string{small + "\nmatchConstraints: {objectSelector: {matchLabels: {x: z}}}"},
			"spec: {size: 3}, metadata: {labels: {x: z}}", "spec: {size: 3}, metadata: {}", []string{"Deny spec.size: m (policy a, rule r)"}},
		"nor one that compares with the old object": {
			[]string{`validations: [{name: r, expression: "object.?metadata.labels.o == oldObject.?metadata.labels.o", message: m}]`},
			"metadata: {labels: {o: b}}", "metadata: {labels: {o: a}}", []string{"Deny m (policy a, rule r)"}},
		"nor one about the requester": {[]string{`validations: [{name: r, expression: "request.?userInfo.username == optional.of('root')", message: m}]`},
			"metadata: {labels: {o: b}}", "metadata: {}", []string{"Deny m (policy a, rule r)"}},
		"a rule that excuses some users can be": {
			[]string{`validations: [{name: r, expression: "object.spec.size < 3 || request.userInfo.username == 'root'", message: m}]`},
			"spec: {size: 3}, metadata: {labels: {o: b}}", "spec: {size: 3}", []string{"Warn already broken before this update: m (policy a, rule r)"}},
		"a condition that failed before": {[]string{small + "\nmatchConditions: [{name: x, expression: object.nope}]"},
			"metadata: {labels: {o: b}}", "metadata: {}",
			[]string{"Warn already broken before this update: could not be evaluated: match condition x: no such key: nope (policy a)"}},
		"a rule about changes is never already broken": {
			[]string{`validations: [{name: r, expression: "!has(oldObject.metadata.labels.locked)", message: locked}]`},
			"metadata: {labels: {}}", "metadata: {labels: {locked: z}}", []string{"Deny locked (policy a, rule r)"}},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.old != "" {
				tc.old = fixture.Widget(tc.old)
			}
			verdict := newReviewer(t, tc.policies, params...).Validate(t.Context(), fixture.Request(t, fixture.Widget(tc.object), tc.old))
			if diff := cmp.Diff(tc.want, fixture.Lines(verdict)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	heavy := `{expression: "lists.range(30).all(i, object.spec.text.contains('z') || true)"},`
	for name, tc := range map[string]struct {
		validations string
		timeout     time.Duration
		want        error
	}{
		"one expression": {`{expression: "lists.range(90).all(i, object.spec.text.contains('z') || true)"}`, time.Minute, policy.ErrCost},
		"one policy":     {strings.Repeat(heavy, 20), time.Minute, policy.ErrCost},
		"the deadline":   {heavy, 0, policy.ErrDeadline},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), tc.timeout)
			defer cancel()
			reviewer := newReviewer(t, []string{"validations: [" + tc.validations + "]"})
			verdict := reviewer.Validate(ctx, fixture.Request(t, fixture.Widget("spec: {text: "+strings.Repeat("a", 200_000)+"}"), ""))
			if verdict.Allowed() || !strings.Contains(verdict.Violations[0].Message, tc.want.Error()) {
				t.Errorf("got %q, want a failure with %q", fixture.Lines(verdict), tc.want)
			}
		})
	}
}

func TestAuditAnnotations(t *testing.T) {
	reviewer := newReviewer(t, []string{`auditAnnotations:
- {key: size, valueExpression: "'size ' + string(object.spec.size)"}
- {key: none, valueExpression: "null"}`})
	verdict := reviewer.Validate(t.Context(), fixture.Request(t, fixture.Widget("spec: {size: 3}"), ""))
	if diff := cmp.Diff(map[string][]string{"a.size": {"size 3"}}, verdict.Annotations); diff != "" || !verdict.Allowed() {
		t.Errorf("%q (-want +got):\n%s", fixture.Lines(verdict), diff)
	}
}

func TestOfflineAPolicyThatRunsOutOfTimeDecidesNothing(t *testing.T) {
	const late = "it ran out of time; make the expression loop less"
	for offline, want := range map[bool]string{false: "Deny could not be evaluated: " + late + " (policy a, rule r)", true: "undecided policy a, rule r: " + late} {
		reviewer := newReviewer(t, nil)
		reviewer.Offline = offline
		r := reviewer.Start(fixture.Request(t, fixture.Widget(), ""))
		r.Record(fixture.Policy(t, "a", `validations: [{name: r, expression: "true"}]`), review.Deny, policy.Finding{Rule: "r", Err: policy.ErrTime})
		if diff := cmp.Diff([]string{want}, fixture.Lines(r.Verdict)); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}
