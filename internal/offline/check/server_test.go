package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/test/fixture"
)

// findings gives the start of each violation, with its line, and of each warning.
func findings(t *testing.T, text string, o Options) (found []string) {
	t.Helper()
	r, err := Run(t.Context(), manifest.Parse("a.yaml", []byte(text)), o)
	if err != nil {
		t.Fatal(err)
	}
	for _, result := range r.Results {
		for _, v := range result.Violations {
			found = append(found, fmt.Sprintf("%d: %.48s", v.Location.Line, v.Message))
		}
		for _, warning := range append(result.Warnings, result.Undecided...) {
			found = append(found, fmt.Sprintf("%.48s", warning))
		}
	}
	return found
}

func TestPodSecurity(t *testing.T) {
	const (
		spec       = "{containers: [{name: a, image: a, securityContext: {privileged: true}}]}"
		pod        = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: " + spec
		deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: " + spec + "}}}"
		warning    = `would violate PodSecurity "baseline:latest": pri`
	)
	for name, tc := range map[string]struct {
		label, object string
		want          []string
	}{
		"enforce refuses a pod":          {"enforce: baseline", pod, []string{`6: violates PodSecurity "baseline:latest": privileg`}},
		"enforce warns about a workload": {"enforce: baseline", deployment, []string{warning}},
		"warn warns about a pod":         {"warn: baseline", pod, []string{warning}},
		"audit says nothing":             {"audit: baseline", pod, nil},
		"privileged allows all":          {"enforce: privileged", pod, nil},
		"a misspelt level":               {"warn: basline", "", []string{`1: Invalid value: "basline": must be one of privile`}},
	} {
		t.Run(name, func(t *testing.T) {
			namespace := "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {pod-security.kubernetes.io/" + tc.label + "}}}"
			if diff := cmp.Diff(tc.want, findings(t, namespace+"\n---\n"+tc.object, Options{})); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAPodMeetsTheAdmissionPlugins(t *testing.T) {
	pod := func(spec string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {" + spec + "containers: [{name: a, image: a, resources: {limits: {cpu: 3}}}]}}"
	}
	limits := func(item string) string {
		return "{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, " + item + "}]}}\n---\n"
	}
	for name, tc := range map[string]struct {
		text    string
		options Options
		want    []string
	}{
		"a LimitRange refuses it":       {text: limits("max: {cpu: 1}") + pod(""), want: []string{`3: pods "a" is forbidden: maximum cpu usage per Con`}},
		"unless it is refused itself":   {text: limits("max: {cpu: 1}, default: {cpu: 2}, defaultRequest: {cpu: 1}") + pod(""), want: []string{`1: Invalid value: "1": default value 2 is greater t`}},
		"files need not have its class": {text: pod("priorityClassName: low, ")},
		"but a cluster does": {
			text: pod("priorityClassName: low, "), options: Options{Cluster: fixture.NewView(t)},
			want: []string{"the API server will refuse this pod until its Pr"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, findings(t, tc.text, tc.options)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAServerErrorIsAtTheLineThatCausesIt(t *testing.T) {
	for written, want := range map[string]string{
		"kind: ConfigMap\nmetadata:\n  name: a\n  labels:\n    a: b\n    c: d e":                               `7: Invalid value: "d e": a valid label must be an e`,
		"kind: Secret\nmetadata: {name: a}\nstringData:\n  a: b\n  c/d: e":                                     `6: Invalid value: "c/d": a valid config key must co`,
		"kind: Service\nmetadata: {name: a}\nspec:\n  type: NodePort\n  clusterIP: None\n  ports: [{port: 1}]": `6: Invalid value: "None": may not be set to 'None' `,
	} {
		if diff := cmp.Diff([]string{want}, findings(t, "apiVersion: v1\n"+written, Options{})); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestUpdateKeepsWhatOthersSetAndNobodyCanRemove(t *testing.T) {
	const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a, namespace: default},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	cluster := fixture.NewView(t, strings.Replace(claim, "spec: {", "spec: {volumeName: v, storageClassName: fast, ", 1))
	for written, want := range map[string][]string{
		claim: nil,
		strings.Replace(claim, "spec: {", "spec: {storageClassName: slow, ", 1): {"2: Forbidden: spec is immutable after creation exce"},
	} {
		if diff := cmp.Diff(want, findings(t, written, Options{Cluster: cluster})); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}
