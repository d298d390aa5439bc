package review_test

import (
	"cmp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestMutationLandsWhereTheServerAllowsIt(t *testing.T) {
	const (
		app       = "containers: [{name: a, image: a}]"
		debugged  = app + ", ephemeralContainers: [{name: d1, image: a}"
		directory = `defaults: [{path: "spec.containers[*].workingDir", value: /srv}]`
		directing = `defaults: [{path: spec.template.spec.nodeSelector.a, value: b}, {path: "spec.template.spec.containers[*].resources.limits.cpu", value: "1"}]`
		limited   = "containers: [{name: a, image: a, resources: {limits: {cpu: '1'}}}]"
		cpu       = "spec.template.spec.containers[0].resources.limits.cpu"
	)
	object := func(apiVersion, kind, spec string) string {
		return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: a, namespace: team}, spec: {" + spec + "}}"
	}
	pod := func(spec string) string { return object("v1", "Pod", spec) }
	sized := func(resources string) string {
		return pod("containers: [{name: a, image: a, resources: {" + resources + "}}]")
	}
	job := func(suspend, spec string) string {
		return object("batch/v1", "Job", "suspend: "+suspend+", manualSelector: true, selector: {matchLabels: {a: b}},"+
			"template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, "+spec+"}}")
	}
	claim := func(size string) string {
		return strings.Replace(object("v1", "PersistentVolumeClaim", "accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}"),
			"spec:", "status: {phase: Bound}, spec:", 1)
	}
	proxy := func(spec string) string { return object("usher.dev/v1alpha1", "Proxy", "mode: Managed, "+spec) }

	// submitted defaults to stored, and want to submitted.
	for name, tc := range map[string]struct {
		policy, subresource, user string
		release                   apiserver.Release
		stored, submitted, want   string
		refused                   []string
	}{
		"a new debug container, and not an old one": {
			policy: `defaults: [{path: "spec.ephemeralContainers[*].workingDir", value: /srv}]`, subresource: "ephemeralcontainers",
			stored: pod(debugged + "]"), submitted: pod(debugged + ", {name: d2, image: a}]"), want: pod(debugged + ", {name: d2, image: a, workingDir: /srv}]"),
			refused: []string{"spec.ephemeralContainers[0].workingDir"}},
		"a resize": {
			policy: `defaults: [{path: "spec.containers[*].resources.requests.memory", value: 1Gi}]`, subresource: "resize",
			stored: sized("requests: {cpu: '1'}"), submitted: sized("requests: {cpu: '2'}"), want: sized("requests: {cpu: '2', memory: 1Gi}")},
		"a toleration, and not a sidecar": {
			policy: fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/tolerations', value: [{'key': 'k'}]}, " +
				"JSONPatch{op: 'add', path: '/spec/containers/-', value: {'name': 's', 'image': 's'}}"),
			stored: pod(app), want: pod(app + ", tolerations: [{key: k}]"), refused: []string{"spec.containers"}},
		"a suspended Job": {policy: directing, stored: job("true", app), want: job("true", limited+", nodeSelector: {a: b}")},
		"a suspended Job on 1.34": {policy: directing, release: 34,
			stored: job("true", app), want: job("true", app+", nodeSelector: {a: b}"), refused: []string{cpu}},
		"a running Job": {policy: directing, stored: job("false", app), refused: []string{cpu, "spec.template.spec.nodeSelector.a"}},
		"a field that only a newer server has": {policy: "defaults: [{path: spec.future, value: 1}]", release: 99,
			stored: pod(app), refused: []string{"spec.future"}},
		"a claim that its class may not let grow": {
			policy: fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/resources/requests/storage', value: '2Gi'}"),
			stored: claim("1Gi"), refused: []string{"spec.resources.requests.storage"}},
		"a CRD's transition rule": {
			policy: fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/provider', value: 'b'}, JSONPatch{op: 'add', path: '/spec/port', value: 8080}"),
			stored: proxy("provider: a"), want: proxy("provider: a, port: 8080"), refused: []string{"spec.provider"}},
		"a spec that an operator freezes": {policy: "defaults: [{path: spec.a, value: 1}, {path: spec.b, value: 1}]",
			stored: object("ray.io/v1", "RayJob", "a: 2, suspend: true"), submitted: object("ray.io/v1", "RayJob", "suspend: false"),
			want: object("ray.io/v1", "RayJob", "a: 2, suspend: false"), refused: []string{"spec.b"}},
		"a person is warned":                             {policy: directory, stored: pod(app), refused: []string{"spec.containers[0].workingDir"}},
		"a controller that leaves the spec alone is not": {policy: directory, user: "system:serviceaccount:a:b", stored: pod(app)},
	} {
		t.Run(name, func(t *testing.T) {
			reviewer, submitted := newReviewer(t, []string{tc.policy}), cmp.Or(tc.submitted, tc.stored)
			reviewer.View.(*fixture.View).Kubernetes = tc.release
			// The update removes a label, so it is more than bookkeeping.
			request := fixture.Request(t, submitted, strings.Replace(tc.stored, "namespace: team", "namespace: team, labels: {c: d}", 1))
			request.SubResource, request.UserInfo.Username = tc.subresource, cmp.Or(tc.user, fixture.User)

			mutated, verdict := reviewer.Mutate(t.Context(), request)
			if diff := gocmp.Diff(fixture.Object(t, cmp.Or(tc.want, submitted)), mutated); diff != "" || !verdict.Allowed() {
				t.Errorf("%q (-want +got):\n%s", fixture.Lines(verdict), diff)
			}
			var refused []string
			for _, warning := range verdict.Warnings {
				path, _, _ := strings.Cut(warning, ": ")
				refused = append(refused, path)
			}
			if diff := gocmp.Diff(tc.refused, refused); diff != "" {
				t.Errorf("%q (-want +got):\n%s", verdict.Warnings, diff)
			}
			request.Object = mutated
			if again, _ := reviewer.Mutate(t.Context(), request); !gocmp.Equal(again, mutated) {
				t.Errorf("mutating twice changed more:\n%s", gocmp.Diff(mutated, again))
			}
		})
	}
}

func TestWhichFieldsAnUpdateKeeps(t *testing.T) {
	const defaults = `defaults: [{path: spec.selector.matchLabels.a, value: b}, {path: spec.paused, value: true}]`
	object := func(kind, fields string) string { return fixture.Mapping(kind, fields) }
	const (
		deployment = "apiVersion: apps/v1, kind: Deployment"
		configMap  = "apiVersion: v1, kind: ConfigMap"
		proxy      = "apiVersion: usher.dev/v1alpha1, kind: Proxy"
		widget     = "apiVersion: example.com/v1, kind: Widget"
	)
	leftOut := func(path string) []string {
		return []string{"warning " + path + ": a policy's mutation was left out, because this update cannot make that change"}
	}
	selector := leftOut("spec.selector.matchLabels.a")
	for name, tc := range map[string]struct {
		kind, policy, stored, want string
		schemaErr                  error
		lines                      []string
	}{
		"one field of a built-in kind": {kind: deployment, policy: defaults, stored: "spec: {}", want: "spec: {paused: true}", lines: selector},
		"with the parents made for it": {kind: deployment, policy: "defaults: [{path: spec.selector.matchLabels.a, value: b}]", lines: selector},
		"the data of an immutable map": {kind: configMap, policy: "defaults: [{path: data.a, value: b}]", stored: "immutable: true", want: "immutable: true", lines: leftOut("data.a")},
		"but not of another":           {kind: configMap, policy: "defaults: [{path: data.a, value: b}]", want: "data: {a: b}"},
		"what a CRD's rules hold still": {
			kind: proxy, policy: "defaults: [{path: spec.mode, value: External}, {path: metadata.annotations.a, value: b}]", stored: "spec: {}",
			want: "spec: {}, metadata: {annotations: {a: b}}", lines: leftOut("spec.mode"),
		},
		"nothing of a kind whose schema is unknown": {
			kind: widget, policy: "defaults: [{path: spec.a, value: b}]", schemaErr: fixture.ErrUnknown, want: "spec: {a: b}",
		},
		"everything, while its schema cannot be read": {
			kind: widget, policy: "defaults: [{path: spec.a, value: b}]", schemaErr: fixture.ErrAway,
			lines: []string{"undecided defaults for Widget: the API server is away"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fixture.NewView(t)
			cluster.Errors = map[string]error{fixture.Schemas: tc.schemaErr}
			reviewer := newReviewer(t, []string{tc.policy})
			reviewer.View = cluster
			// The update removes a label, so it is more than bookkeeping.
			request := fixture.Request(t, object(tc.kind, tc.stored), fixture.Mapping(tc.kind, tc.stored, "metadata: {labels: {a: b}}"))
			mutated, verdict := reviewer.Mutate(t.Context(), request)
			if diff := gocmp.Diff(fixture.Object(t, object(tc.kind, tc.want)), mutated) + gocmp.Diff(tc.lines, fixture.Lines(verdict)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
