package review_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/usher-k8s/usher/test/fixture"
)

const (
	twoRules = `validations: [{name: r, expression: "false", message: m}, {name: s, expression: "false", message: m}]`
	forever  = "expiresAt: '2999-01-01T00:00:00Z', "
)

var (
	bothDenied  = []string{"Deny m (policy a, rule r)", "Deny m (policy a, rule s)"}
	namedWidget = fixture.Widget("metadata: {name: web-1}")
)

func exception(spec string) string {
	return "{apiVersion: usher.dev/v1alpha1, kind: PolicyException, metadata: {name: e}, spec: {" + spec + "}}"
}

func TestWhatAnExceptionWaives(t *testing.T) {
	for name, tc := range map[string]struct {
		spec, object string
		want         []string
	}{
		"a whole policy":     {"policy: a", namedWidget, nil},
		"not another policy": {"policy: b", namedWidget, bothDenied},
		"one rule":           {"policy: a, rules: [s]", namedWidget, bothDenied[:1]},
		"a namespace":        {"policy: a, namespaces: [other, te*]", namedWidget, nil},
		"not another":        {"policy: a, namespaces: [other]", namedWidget, bothDenied},
		"a name":             {"policy: a, names: [web-1]", namedWidget, nil},
		"a prefix":           {"policy: a, names: [web-*]", namedWidget, nil},
		"only with a star":   {"policy: a, names: [web-]", namedWidget, bothDenied},
		"a generated name":   {"policy: a, names: [web-*]", fixture.Widget("metadata: {generateName: web-}"), nil},
		"all its fields":     {"policy: a, names: [web-1], namespaces: [other]", namedWidget, bothDenied},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := newReviewer(t, []string{twoRules}, exception(forever+tc.spec)).Validate(t.Context(), fixture.Request(t, tc.object, ""))
			if diff := cmp.Diff(tc.want, fixture.Lines(verdict)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			var used map[string][]string
			if len(tc.want) < len(bothDenied) {
				used = map[string][]string{"exceptions": {"e"}}
			}
			if diff := cmp.Diff(used, verdict.Annotations); diff != "" {
				t.Errorf("the audit annotations (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnExceptionExpires(t *testing.T) {
	expiry := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	reviewer := newReviewer(t, []string{twoRules}, exception("policy: a, expiresAt: '2030-01-01T00:00:00Z'"))
	for after, want := range map[time.Duration][]string{-time.Nanosecond: nil, 0: bothDenied, time.Hour: bothDenied} {
		reviewer.Clock = clocktesting.NewFakePassiveClock(expiry.Add(after))
		if diff := cmp.Diff(want, fixture.Lines(reviewer.Validate(t.Context(), fixture.Request(t, namedWidget, "")))); diff != "" {
			t.Errorf("%s after the expiry (-want +got):\n%s", after, diff)
		}
	}
}

func TestOnlyADenialReadsExceptionsAfresh(t *testing.T) {
	warns := twoRules + "\nvalidationActions: [Warn]"
	for name, tc := range map[string]struct {
		policy string
		err    error
		want   []string
	}{
		"a denial":  {policy: twoRules},
		"a warning": {policy: warns, want: []string{"Warn m (policy a, rule r)", "Warn m (policy a, rule s)"}},
		"a failed read waives nothing": {
			twoRules, fixture.ErrAway, append(bothDenied, "warning PolicyExceptions could not be read: the API server is away"),
		},
		"a request that breaks no rule reads none": {policy: `validations: [{expression: "true"}]`, err: fixture.ErrAway},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fixture.NewView(t, exception(forever+"policy: a"))
			cluster.Cache, cluster.Errors = fixture.Store(t), map[string]error{"PolicyException": tc.err}
			reviewer := newReviewer(t, []string{tc.policy})
			reviewer.View = cluster
			if diff := cmp.Diff(tc.want, fixture.Lines(reviewer.Validate(t.Context(), fixture.Request(t, namedWidget, "")))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestOnlyAnExceptionForAWholePolicyStopsItsMutations(t *testing.T) {
	const defaults = "defaults: [{path: spec.a, value: 1}]"
	defaulted := fixture.Widget("metadata: {name: web-1}, spec: {a: 1}")
	for name, tc := range map[string]struct{ policy, spec, want string }{
		"the whole policy": {defaults, "policy: a", namedWidget},
		"and its failures": {"defaults: [{path: spec.a, expression: object.nope}]", "policy: a", namedWidget},
		"one rule":         {defaults, "policy: a, rules: [r]", defaulted},
		"another object":   {defaults, "policy: a, names: [other]", defaulted},
	} {
		t.Run(name, func(t *testing.T) {
			mutated, verdict := newReviewer(t, []string{tc.policy}, exception(forever+tc.spec)).Mutate(t.Context(), fixture.Request(t, namedWidget, ""))
			if diff := cmp.Diff(fixture.Object(t, tc.want), mutated); diff != "" || fixture.Lines(verdict) != nil {
				t.Errorf("%q (-want +got):\n%s", fixture.Lines(verdict), diff)
			}
		})
	}
}
