package policy_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/test/fixture"
)

func configuration(expression string) string {
	return fmt.Sprintf("mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}]", expression)
}

func podWith(spec string) string { return "{apiVersion: v1, kind: Pod, spec: {" + spec + "}}" }

// requireMutation checks what a policy makes of an object. With an error, that must be the object as it was.
func requireMutation(t *testing.T, p *policy.Policy, object, want, wantErr string) {
	t.Helper()
	mutated, err := p.Mutate(t.Context(), input(fixture.Request(t, object, ""), fixture.NewView(t)))
	gotErr := ""
	if err != nil {
		gotErr, want = err.Error(), object
	}
	if diff := cmp.Diff(wantErr, gotErr) + cmp.Diff(fixture.Object(t, want), mutated.Object); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestValuesThatAnExpressionWrites(t *testing.T) {
	for expression, tc := range map[string]struct{ want, err string }{
		"[dyn(true), dyn(1), dyn(2u), dyn(null)]": {want: "[true, 1, 2, null]"},
		"[3.0, 0.5]":              {want: "[3, 0.5]"},
		"{'a': optional.of('b')}": {want: "{a: b}"},
		"b'hi'":                   {want: "aGk="},
		"[dyn(duration('90s')), dyn(timestamp(0))]": {want: "[90s, '1970-01-01T00:00:00Z']"},
		"quantity('1Gi').add(quantity('1Gi'))":      {want: "2Gi"},
		"quantity('2048Mi')":                        {want: "2Gi"},
		"Object.spec{a: object.kind}":               {want: "{a: Widget}"},
		"1.0 / 0.0":                                 {err: "+Inf cannot be written to an object"},
		"{1: 2}":                                    {err: "only a map with string keys can be written to an object"},
		"{'a': [url('https://example.com')]}":       {err: "a kubernetes.URL cannot be written to an object; convert it with string()"},
	} {
		t.Run(expression, func(t *testing.T) {
			if tc.err != "" {
				tc.err = "default for spec: " + tc.err
			}
			p := fixture.Policy(t, "p", fmt.Sprintf("defaults: [{path: spec, expression: %q}]", expression))
			requireMutation(t, p, fixture.Widget(), fixture.Widget("spec: "+tc.want), tc.err)
		})
	}
}

func TestMutations(t *testing.T) {
	const one = "containers: [{name: a, image: a}]"
	patch := fixture.JSONPatch
	for name, tc := range map[string]struct{ spec, before, after, err string }{
		"a configuration merges lists by key": {
			spec:   configuration("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', image: 'b'}, Object.spec.containers{name: 'c'}]}}"),
			before: "containers: [{name: a, image: a, tty: true}]", after: "containers: [{name: a, image: b, tty: true}, {name: c}]",
		},
		"replaces an atomic one": {
			spec: configuration("Object{spec: Object.spec{tolerations: [Object.spec.tolerations{key: 'b'}]}}"), before: "tolerations: [{key: a}]", after: "tolerations: [{key: b}]",
		},
		"and keeps unknown fields": {spec: configuration("Object{spec: Object.spec{hostname: 'h'}}"), before: "future: 1", after: "future: 1, hostname: h"},
		"it must be an Object":     {spec: configuration("dyn(1)"), err: "mutations[0]: it must give an Object"},
		"it may fail":              {spec: configuration("object.nope"), err: "mutations[0]: no such key: nope"},

		"a patch may copy":  {spec: patch("JSONPatch{op: 'copy', from: '/spec/hostname', path: '/spec/subdomain'}"), before: "hostname: h", after: "hostname: h, subdomain: h"},
		"or move":           {spec: patch("JSONPatch{op: 'move', from: '/spec/hostname', path: '/spec/subdomain'}"), before: "hostname: h", after: "subdomain: h"},
		"it must be a list": {spec: `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "dyn(1)"}}]`, err: "mutations[0]: it must give a list of JSONPatch"},
		"of patches":        {spec: patch("dyn(1)"), err: "mutations[0]: it must give a list of JSONPatch"},
		"with values":       {spec: patch("JSONPatch{op: 'add', path: '/a', value: {1: 2}}"), err: "mutations[0]: value for /a: only a map with string keys can be written to an object"},
		"a sidecar that the API server has added to is not added again": {
			spec:   patch("JSONPatch{op: 'add', path: '/spec/containers/-', value: Object.spec.containers{name: 'a', tty: false, args: ['x']}}"),
			before: "containers: [{name: a, image: a, args: [x, z]}]", after: "containers: [{name: a, image: a, args: [x, z]}]",
		},
		"nor is an element of a nested list": {
			spec:   patch("JSONPatch{op: 'add', path: '/spec/containers/0/args/-', value: 'x'}"),
			before: "containers: [{name: a, args: [w]}]", after: "containers: [{name: a, args: [w, x]}]",
		},

		"a default may be skipped by a condition": {
			spec: "{matchConditions: [{name: c, expression: 'false'}], defaults: [{path: spec.hostname, value: h}]}", before: one, after: one,
		},
		"a condition may fail": {
			spec: "{matchConditions: [{name: c, expression: object.nope}], defaults: [{path: spec.hostname, value: h}]}", err: "match condition c: no such key: nope",
		},
		"mutations see the defaults": {
			spec: "{defaults: [{path: spec.hostname, value: h}], " + configuration("Object{spec: Object.spec{subdomain: object.spec.hostname}}") + "}", after: "hostname: h, subdomain: h",
		},
		"no namespace may change": {spec: configuration("Object{metadata: Object.metadata{namespace: 'a'}}"), err: "it changes metadata.namespace, which no mutation may"},
		"a missing parameter stops it": {
			spec: "{paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {name: c}, defaults: [{path: spec.hostname, value: h}]}",
			err:  `its parameter, ConfigMap "c" in namespace team, is missing; create it`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			requireMutation(t, fixture.Policy(t, "p", tc.spec), podWith(tc.before), podWith(tc.after), tc.err)
		})
	}
}

func TestAConfigurationNeedsASchema(t *testing.T) {
	requireMutation(t, fixture.Policy(t, "p", configuration("Object{a: 1}")), fixture.Widget(), "",
		"mutations[0]: the API server publishes no schema for Widget to merge by; use a JSONPatch")
}
