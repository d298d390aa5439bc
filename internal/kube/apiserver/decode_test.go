package apiserver_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

const (
	pod    = `{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, livenessProbe: {tcpSocket: {port: 1}}}]}}`
	secret = `{apiVersion: v1, kind: Secret, metadata: {name: a}}`
	widget = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: 1}}`
	absent = `{apiVersion: a.io/v1, kind: Absent, metadata: {name: a}, spec: {size: 1}}`
)

func with(base, path string, value any) object {
	return must(fieldpath.MustParse(path).Set(parse[object](base), value))
}

func TestVariables(t *testing.T) {
	s := newServer()
	for _, c := range []struct{ base, typed, free string }{
		{pod, `metadata.name metadata.namespace metadata.labels['a.b/c'] spec.priority spec.hostPID spec.dnsPolicy spec.volumes
			spec.nodeSelector.a spec.containers[0].name spec.containers[0].resources.limits['nvidia.com/gpu']
			spec.containers[0].livenessProbe.tcpSocket.port`, "metadata.annotations.a spec.containers[0].image spec.containers[0].workingDir"},
		{secret, "data.a", "stringData.a"},
		{widget, "metadata.name spec.size spec.colour spec.code spec.since spec.port spec.network spec.weights.a", "spec.script spec.extra.a"},
		{absent, "metadata.labels.a", "spec.size"},
	} {
		for _, text := range []string{"${VAR}", "$VAR", "${VAR:=1}", "a-${var}"} {
			for path := range strings.FieldsSeq(c.typed) {
				got, result := admit(t, s, with(c.base, path, text), nil)
				if got != nil || len(result.Errors) > 0 || len(result.Undecided) != 1 ||
					!strings.HasPrefix(result.Undecided[0], path+": ") || strings.Contains(result.Undecided[0], text) {
					t.Errorf("%s in %s gave %v and %+v", text, path, got, result)
				}
			}
			for path := range strings.FieldsSeq(c.free) {
				if got, result := admit(t, s, with(c.base, path, text), nil); got == nil || len(result.Errors)+len(result.Undecided) > 0 {
					t.Errorf("%s in %s gave %+v", text, path, result)
				}
			}
		}
	}
	if _, result := admit(t, s, with(pod, "spec.priority", "$(VAR)"), nil); len(result.Errors) != 1 {
		t.Errorf("$(VAR), which nothing substitutes in a number, gave %+v", result)
	}
}

func TestEncrypted(t *testing.T) {
	const cipher = "ENC[AES256_GCM,data:c2VjcmV0,type:str]"
	s := newServer()
	encrypted := func(base, path string) object {
		o := with(base, path, cipher)
		o["sops"] = object{"version": "3"}
		return o
	}
	for _, path := range []string{"data.a", "stringData.a"} {
		got, result := admit(t, s, encrypted(secret, path), nil)
		expect(t, outcome{}, result)
		if get(got, "data.a") == nil || got["sops"] != nil {
			t.Errorf("with %s encrypted, got %v", path, got)
		}
	}
	for _, c := range []struct {
		base, path string
		warnings   []string
	}{
		{pod, "metadata.labels.a", nil},
		{widget, "spec.code", nil},
		{widget, "spec.size", []string{"encrypted values kept the CRD's validation rules from being checked"}},
	} {
		_, result := admit(t, s, encrypted(c.base, c.path), nil)
		expect(t, outcome{Warnings: c.warnings}, result)
	}
	_, result := admit(t, s, encrypted(pod, "spec.hostPID"), nil)
	expect(t, outcome{Undecided: []string{"spec.hostPID: is encrypted, and is not a string; decrypt it into usher check -"}}, result)
	if _, result := admit(t, s, with(secret, "data.a", cipher), nil); len(result.Errors) != 1 {
		t.Errorf("ciphertext in a plain Secret gave %+v", result)
	}
}

func TestValuesThatAreNotAtHand(t *testing.T) {
	const (
		ingress  = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a}, spec: {rules: [{}]}}`
		registry = `{apiVersion: v1, kind: Secret, metadata: {name: a}, type: kubernetes.io/dockerconfigjson, sops: {}}`
		tls      = `{apiVersion: v1, kind: Secret, metadata: {name: a}, type: kubernetes.io/tls, stringData: {tls.crt: a}, sops: {}}`
		login    = "stringData['.dockerconfigjson']"
		cipher   = "ENC[AES256_GCM,data:c2VjcmV0,type:str]"
		render   = ": holds a variable that has not been substituted; render the file first, as with envsubst"
	)
	s := newServer()
	for _, c := range []struct {
		base, path, value string
		want              outcome
	}{
		{ingress, "spec.rules[0].host", "app.${DOMAIN}", outcome{Undecided: []string{"spec.rules[0].host" + render}}},
		{registry, login, "${LOGIN}", outcome{Undecided: []string{"data['.dockerconfigjson']" + render}}},
		{registry, login, cipher, outcome{}},
		{tls, "stringData['tls.key']", cipher, outcome{}},
		{registry, login, "hunter2", outcome{Errors: []string{`data['.dockerconfigjson']: Invalid value: "<secret contents redacted>": must be a JSON object`}}},
	} {
		_, got := admit(t, s, with(c.base, c.path, c.value), nil)
		expect(t, c.want, got)
	}
}

func TestWhatOnlyAClusterKnowsIsAWarning(t *testing.T) {
	s := newServer()
	for written, want := range map[string]string{
		`{apiVersion: v1, kind: Service, metadata: {name: a},
			spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80, nodePort: 80}]}}`: "spec.ports[0].nodePort: a cluster refuses 80 unless it has changed the range 30000-32767",
		`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: a, namespace: b},
			spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a, adminAccess: true}}]}}}`: "adminAccess is refused unless namespace b has the label resource.kubernetes.io/admin-access=true",
	} {
		_, got := admit(t, s, parse[object](written), nil)
		expect(t, outcome{Warnings: []string{want}}, got)
	}
}

func TestVeryManyErrorsAreAllReportedWithoutBeingNarrowed(t *testing.T) {
	labels := object{}
	for i := range 1000 {
		labels[fmt.Sprint("a", i)] = fmt.Sprint("b ", i)
	}
	_, got := admit(t, newServer(), with(secret, "metadata.labels", labels), nil)
	if len(got.Errors) != len(labels) || !strings.HasPrefix(got.Errors[0], "metadata.labels: ") {
		t.Errorf("got %d errors, starting with %q", len(got.Errors), got.Errors[:min(1, len(got.Errors))])
	}
}

func TestTimesAreFixed(t *testing.T) {
	s := newServer()
	for path, written := range map[string]object{
		"status.conditions[0].lastTransitionTime": with(pod, "spec.schedulingGates", parse[any]("[{name: a}]")),
		"spec.taint.timeAdded":                    parse[object](`{apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, metadata: {name: a}, spec: {taint: {key: a, effect: NoSchedule}}}`),
	} {
		got, _ := admit(t, s, written, nil)
		expect(t, "2026-01-01T00:00:00Z", get(got, path))
	}
}

func TestKindWithoutCRD(t *testing.T) {
	got, result := admit(t, newServer(), with(absent, "metadata.lables", object{}), nil)
	expect(t, outcome{
		Errors:   []string{`metadata.lables: unknown field; did you mean "labels"?`},
		Warnings: []string{"no CRD for Absent.a.io was given, so its schema went unchecked"},
	}, result)
	expect(t, int64(1), get(got, "spec.size"))
}

func TestWholeNumbersWithAPoint(t *testing.T) {
	s := newServer()
	for base, name := range map[string]string{pod: "priority", widget: "size"} {
		got, findings := s.Decode(kindOf(s, parse[object](base)), fmt.Appendf(nil, `{"spec": {%q: 2.0}}`, name), false)
		expect(t, apiserver.Findings{}, findings)
		expect(t, int64(2), get(got, "spec."+name))
	}
}

func TestRedefault(t *testing.T) {
	s := newServer()
	for _, c := range []struct{ base, path, added, defaulted string }{
		{pod, "spec.initContainers", "[{name: b, image: b, odd: 1}]", "spec.initContainers[0].imagePullPolicy"},
		{widget, "spec.parts", "[{name: b, odd: 1}]", "spec.parts[0].count"},
	} {
		mutated := with(c.base, c.path, parse[any](c.added))
		before := runtime.DeepCopyJSON(mutated)
		got, findings := s.Redefault(kindOf(s, mutated), mutated)
		expect(t, apiserver.Findings{Warnings: []string{c.path + "[0].odd: a mutation set this unknown field, which the API server drops"}}, findings)
		expect(t, before, mutated)
		if get(got, c.defaulted) == nil || get(got, c.path+"[0].odd") != nil {
			t.Errorf("got %v", got)
		}
	}
}

func TestJobUpdateKeepsSelector(t *testing.T) {
	s := newServer()
	job := parse[object](`{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`)
	stored, _ := admit(t, s, job, nil)
	stored = parse[object](strings.ReplaceAll(string(must(json.Marshal(stored))), fmt.Sprint(get(stored, "metadata.uid")), "other"))
	updated, result := admit(t, s, job, stored)
	expect(t, outcome{}, result)
	expect(t, stored, updated)
}

// FuzzDecode also checks that an object is never dropped without a reason.
func FuzzDecode(f *testing.F) {
	s := newServer()
	var kinds []apiserver.Kind
	for i, written := range read[[]object]("testdata/accepted.yaml") {
		kinds = append(kinds, kindOf(s, written))
		f.Add(uint8(i), must(json.Marshal(written)), false)
		f.Add(uint8(i), []byte(`{"metadata": null, "spec": {"template": null, "versions": [null], "containers": [null]}}`), true)
		f.Add(uint8(i), []byte(`{"spec": {"overhead": {"cpu": "1e-999999999"}, "resources": {"limits": {"hugepages-1e-999999999": 1e-999999999}}}}`), false)
	}
	f.Fuzz(func(t *testing.T, index uint8, data []byte, encrypted bool) {
		kind := kinds[int(index)%len(kinds)]
		var result outcome
		got, findings := s.Decode(kind, data, encrypted)
		result.add(t, findings)
		if got != nil {
			for _, old := range []object{nil, got} {
				prepared, findings := s.Prepare(kind, got, old)
				result.add(t, findings)
				if prepared == nil && len(findings.Undecided) == 0 {
					t.Error("Prepare gave no object and no reason")
				}
			}
		} else if len(result.Errors)+len(result.Undecided) == 0 {
			t.Error("Decode gave no object and no reason")
		}
	})
}

func BenchmarkPod(b *testing.B) {
	s, written := newServer(), read[[]object]("testdata/accepted.yaml")[2]
	kind, data := kindOf(s, written), must(json.Marshal(written))
	for b.Loop() {
		decoded, _ := s.Decode(kind, data, false)
		s.Prepare(kind, decoded, nil)
	}
}
