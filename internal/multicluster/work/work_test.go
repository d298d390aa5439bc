package work

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return &value
}

func workWith(t *testing.T, spec string) *v1alpha1.Work {
	t.Helper()
	return parse[v1alpha1.Work](t, "{metadata: {name: w, namespace: team, uid: u-1}, spec: {cluster: east, "+spec+"}}")
}

// expect checks that errs is one error that starts with want, or none if want is empty.
func expect(t *testing.T, input string, errs field.ErrorList, want string) {
	t.Helper()
	var lines []string
	for _, err := range errs {
		lines = append(lines, err.Field+": "+err.Detail)
	}
	if got := strings.Join(lines, "\n"); len(errs) != min(1, len(want)) || !strings.HasPrefix(got, want) || strings.Contains(got, "sesame") {
		t.Errorf("%.200s gives %q, want %q", input, got, want)
	}
}

func TestValidateManifests(t *testing.T) {
	const configMap, secret = "{apiVersion: v1, kind: ConfigMap, ", "{apiVersion: v1, kind: Secret, metadata: {name: a}, "
	for manifests, want := range map[string]string{
		configMap + "metadata: {name: a}}, " + configMap + "metadata: {name: a, namespace: other}}": "",
		"{apiVersion: example.com/v1, kind: AllowList, metadata: {name: 'system:a', labels: null}}": "",
		"null":                                                                                       "[0]: is not an object",
		"{kind: Pod, metadata: {name: a}}":                                                           "[0].apiVersion: a manifest needs",
		"{apiVersion: v1, metadata: {name: a}}":                                                      "[0].kind: a manifest needs",
		"{apiVersion: v1, kind: List, items: []}":                                                    "[0].kind: a List cannot",
		"{apiVersion: v1, kind: PodList, items: []}":                                                 "[0].kind: a PodList cannot",
		"{apiVersion: ../v1, kind: Pod, metadata: {name: a}}":                                        `[0].apiVersion: "../v1" is not`,
		"{apiVersion: /v1, kind: Pod, metadata: {name: a}}":                                          `[0].apiVersion: "/v1" is not`,
		"{apiVersion: v1, kind: pods/exec, metadata: {name: a}}":                                     `[0].kind: "pods/exec" is not`,
		configMap + "metadata: 3}":                                                                   "[0].metadata.name: a manifest needs",
		configMap + "metadata: {generateName: a-}}":                                                  "[0].metadata.generateName: a Work finds",
		configMap + "metadata: {name: a/b}}":                                                         `[0].metadata.name: "a/b" is not`,
		configMap + "metadata: {name: a, namespace: 7}}":                                             `[0].metadata.namespace: "7" is not`,
		configMap + "metadata: {name: a, namespace: Team}}":                                          `[0].metadata.namespace: "Team" is not`,
		configMap + "metadata: {name: a, labels: {gpu: true}}}":                                      "[0].metadata.labels.gpu: is not a string",
		configMap + "metadata: {name: a, annotations: [a]}}":                                         "[0].metadata.annotations: is not a map",
		configMap + "metadata: {name: a, labels: {usher.dev/work-uid: u-2}}}":                        "[0].metadata.labels['usher.dev/work-uid']: Usher sets",
		secret + "data: {key: 'open sesame'}}":                                                       "[0].data.key: is not base64",
		secret + "stringData: {key: [sesame]}}":                                                      "[0].stringData.key: is not a string",
		configMap + "metadata: {name: a}, data: {a: " + strings.Repeat("x", maxManifestBytes) + "}}": ": has 524",
		"{apiVersion: a.io/v1, kind: A, metadata: {name: a}}, {apiVersion: a.io/v2, kind: A, metadata: {name: a, namespace: team}}": `[1]: A "a" is also spec.manifests[0]`,
	} {
		if want != "" {
			want = "spec.manifests" + want
		}
		_, errs := Validate(workWith(t, "manifests: ["+manifests+"]"))
		expect(t, manifests, errs, want)
	}
}

func TestValidateInterpreters(t *testing.T) {
	const job = "{group: batch, kind: Job, "
	for interpreters, want := range map[string]string{
		job + `status: object.status, health: "object.status.active > 0 ? 'Healthy' : 'Unknown'"}, {kind: Pod, health: 'true'}`: "",
		job + "}":                                                "[0]: an interpreter needs",
		job + "health: 'object.status.'}":                        "[0].health: does not compile: line 1, column 15",
		job + "health: self.ready}":                              "[0].health: does not compile: line 1, column 1: undeclared reference to 'self';",
		job + "health: '1 + 1'}":                                 "[0].health: gives int, but must give a bool",
		job + `health: "'Ready'"}`:                               `[0].health: gives "Ready", but`,
		job + "status: '[1]'}":                                   "[0].status: gives list(int), but must give a map",
		"{kind: Job, health: 'true'}":                            `[0]: matches no manifest; for spec.manifests[0], set group: "batch"`,
		"{kind: Secret, status: object.data}":                    "[0].kind: an interpreter could copy",
		job + "health: 'true'}, " + job + "status: object.spec}": "[1].kind: Job.batch has an interpreter already",
	} {
		if want != "" {
			want = "spec.interpreters" + want
		}
		_, errs := Validate(workWith(t, "manifests: [{apiVersion: batch/v1, kind: Job, metadata: {name: a}}], interpreters: ["+interpreters+"]"))
		expect(t, interpreters, errs, want)
	}
}

func TestPlacement(t *testing.T) {
	w, team := workWith(t, ""), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", Labels: map[string]string{"tier": "gold"}}}
	const barred = `spec.cluster: MemberCluster "east" does not allow`
	var cluster *v1alpha1.MemberCluster
	expect(t, "no cluster", ValidatePlacement(w, cluster, team), `spec.cluster: MemberCluster "east" does not exist`)
	for _, c := range []struct{ selector, placement, spec string }{
		{"{matchExpressions: [{key: tier, operator: Like}]}", barred, "spec.namespaceSelector: "},
		{"{matchLabels: {tier: silver}}", barred, ""},
		{"{matchLabels: {tier: gold, kubernetes.io/metadata.name: team}}", "", ""},
		{"{}", "", ""},
	} {
		cluster = parse[v1alpha1.MemberCluster](t, "{metadata: {name: east}, spec: {kubeconfigSecretRef: {name: east}, namespaceSelector: "+c.selector+"}}")
		expect(t, c.selector, ValidatePlacement(w, cluster, team), c.placement)
		expect(t, c.selector, ValidateCluster(cluster), c.spec)
	}
	cluster.DeletionTimestamp, cluster.Spec.KubeconfigSecretRef.Name = new(metav1.Now()), "other/east"
	expect(t, "a namespace in the name", ValidateCluster(cluster), "spec.kubeconfigSecretRef.name: ")
	expect(t, "a new Work", ValidatePlacement(w, cluster, team), `spec.cluster: MemberCluster "east" is being deleted`)
	w.Status.Inventory = []v1alpha1.InventoryEntry{{}}
	expect(t, "a Work that is there", ValidatePlacement(w, cluster, team), "")
}

func TestDesired(t *testing.T) {
	w := workWith(t, `manifests: [{apiVersion: v1, kind: Secret, data: {a: YQ==, b: YQ==}, stringData: {b: b},
		metadata: {name: copied, uid: old, resourceVersion: "7", managedFields: [{}], labels: {app: a}}}]`)
	manifests, _ := Decode(w)
	want := parse[map[string]any](t, `{apiVersion: v1, kind: Secret, data: {a: YQ==, b: Yg==},
		metadata: {name: copied, namespace: team, labels: {app: a, usher.dev/work-uid: u-1}, annotations: {usher.dev/work: team/w}}}`)
	if diff := cmp.Diff(*want, manifests[0].Desired(w, manifests[0].Namespace).Object); diff != "" {
		t.Error(diff)
	}
}

func TestMask(t *testing.T) {
	const long = "open <sesame>\n\"now\""
	manifests, _ := Decode(workWith(t, fmt.Sprintf(`manifests: [
		{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {long: %q, pin: "42", empty: ""}, data: {key: c2VzYW1l}},
		{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {plain: public}}]`, long)))
	mask := NewMask(manifests)
	for text, want := range map[string]string{
		"bad: " + long:                       "bad: (hidden)",
		fmt.Sprintf("%q", long):              `"(hidden)"`,
		`"open \u003csesame\u003e\n\"now\""`: `"(hidden)"`,
		fmt.Sprintf("%d", []byte(long)):      "(hidden)",
		"c2VzYW1l or sesame":                 "(hidden) or (hidden)",
		`"42" or NDI= of 142, in public`:     "(hidden) or (hidden) of 142, in public",
	} {
		if got := mask.Text(text); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
	status := map[string]any{"log": []any{map[string]any{"line": "sesame", "count": 1}}}
	if got := fmt.Sprint(mask.Fields(status), status); got != "map[log:[map[count:1 line:(hidden)]]] map[log:[map[count:1 line:sesame]]]" {
		t.Errorf("the masked status and the original are %s", got)
	}
}
