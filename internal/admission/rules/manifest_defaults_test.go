package rules_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	manifests "github.com/usher-k8s/usher/internal/multicluster/work"
	"github.com/usher-k8s/usher/test/fixture"
)

func carriedJob(metadata, labels, podSpec string) string {
	return object("batch/v1", "Job", "j", metadata, "template: {metadata: {"+labels+"}, spec: {restartPolicy: Never, "+podSpec+"}}")
}

func TestWhatIsSentToAMember(t *testing.T) {
	const classed = "nodeSelector: {gpu: h100}, tolerations: [{key: gpu, operator: Equal, value: h100}]"
	h100 := list(usher("GPUClass", "h100", "", h100Spec))
	hostname := func(name string) []string {
		return list(fixture.PolicyOn("pods", "CREATE", "defaults: [{path: spec.hostname, value: "+name+"}]"))
	}
	job, relabelled := carriedJob("", "", good), carriedJob("labels: {a: b}", "", good)
	rayJob := func(suspend bool, more string) string {
		return object("ray.io/v1", "RayJob", "r", "", fmt.Sprintf("suspend: %t, rayClusterSpec: {headGroupSpec: {template: {spec: %s}}}", suspend, fixture.Mapping(good, more)))
	}
	kept := list("warning spec.manifests[0]: keeps the defaults that it was created with, since the member cannot change them; give it a new name")
	for name, c := range map[string]struct {
		options
		// old is the manifest that the member has, which was admitted under oldPolicies and with no classes.
		old, manifest, want string
		oldPolicies         []string
		verdict             []string
	}{
		"a Job's class":           {manifest: carriedJob("", inH100, gpus(4)), want: carriedJob("", inH100, gpus(4)+", "+classed)},
		"a Pod's":                 {manifest: pod(inH100, gpus(4)), want: pod(inH100, gpus(4), classed)},
		"a PodTemplate's":         {manifest: template(inH100, gpus(4)), want: template(inH100, gpus(4), classed)},
		"whoever owns it":         {options: options{exempt: list("team")}, manifest: carriedJob(ownedBy, inH100, gpus(4)), want: carriedJob(ownedBy, inH100, gpus(4)+", "+classed)},
		"unless classes are off":  {options: options{off: gpuClasses}, manifest: carriedJob("", inH100, gpus(4)), want: carriedJob("", inH100, gpus(4))},
		"a default for pods":      {options: options{policies: hostname("a")}, manifest: job, want: carriedJob("", "", good+", hostname: a")},
		"in an operator's pods":   {options: options{policies: hostname("a")}, manifest: rayJob(false, ""), want: rayJob(false, "hostname: a")},
		"one for the kind itself": {options: options{policies: list(fixture.PolicyOn("jobs", "CREATE", "defaults: [{path: metadata.labels.a, value: b}]"))}, manifest: job, want: relabelled},
		"one that chooses a class": {
			options:  options{policies: list(fixture.PolicyOn("pods", "CREATE", `defaults: [{path: "metadata.labels['usher.dev/gpu-class']", value: h100}]`))},
			manifest: job, want: carriedJob("", inH100, good+", "+classed),
		},
		"an unchanged one has no new default": {options: options{policies: hostname("a")}, old: carriedJob("", inH100, good), manifest: carriedJob("", inH100, good), want: carriedJob("", inH100, good)},
		"and keeps an old one":                {oldPolicies: hostname("a"), old: job, manifest: job, want: carriedJob("", "", good+", hostname: a")},
		"a changed one has today's": {
			options: options{policies: hostname("b")}, oldPolicies: hostname("a"),
			old: deployment("", good), manifest: deployment("labels: {a: b}", good), want: deployment("labels: {a: b}", good+", hostname: b"),
		},
		"unless the member would refuse them": {
			options: options{policies: hostname("b")}, oldPolicies: hostname("a"), old: job, manifest: relabelled,
			want: carriedJob("labels: {a: b}", "", good+", hostname: a"), verdict: kept,
		},
		"or its operator would": {oldPolicies: hostname("a"), old: rayJob(true, ""), manifest: rayJob(false, ""), want: rayJob(false, "hostname: a"), verdict: kept},
	} {
		t.Run(name, func(t *testing.T) {
			mutate := func(o options, document, old string) (string, []string) {
				mutated, verdict := newReviewer(t, o, fixture.NewView(t, h100...), nil).Mutate(t.Context(), fixture.Request(t, document, old))
				encoded, _ := json.Marshal(mutated)
				return string(encoded), fixture.Lines(verdict)
			}
			var old string
			if c.old != "" {
				id := fixture.Object(t, c.old)
				group, _, _ := strings.Cut(id["apiVersion"].(string), "/")
				old, _ = mutate(options{policies: c.oldPolicies, off: gpuClasses}, work("", list(c.old), fmt.Sprintf(
					"status: {inventory: [{group: %s, kind: %s, namespace: team, name: %s}]}", group, id["kind"], fieldpath.MustParse("metadata.name").Get(id))), "")
			}
			mutated, verdict := mutate(c.options, workOf(c.manifest, configMap), old)
			w := fixture.Typed[v1alpha1.Work](t, mutated)
			w.Namespace = "team"
			sent, errs := manifests.Decode(w)
			if len(errs) > 0 || !cmp.Equal(sent[0].AsWritten(), fixture.Object(t, c.manifest)) || !cmp.Equal(c.verdict, verdict) {
				t.Fatalf("%v, %q for %s", errs, verdict, mutated)
			}
			if diff := cmp.Diff(fixture.Object(t, c.want), sent[0].Object); diff != "" {
				t.Errorf("what is sent (-want +got):\n%s", diff)
			}
			if again, _ := mutate(c.options, workOf(c.manifest, configMap), mutated); again != mutated {
				t.Errorf("the same file gives %s after %s", again, mutated)
			}
		})
	}
}

func TestManifestsAreHeldToTheHubsClasses(t *testing.T) {
	h100 := list(usher("GPUClass", "h100", "", h100Spec, "status: {total: 1, free: 1}"))
	const at = "Deny spec.manifests[0].spec.template."
	runOnEast(t, map[string]admission{
		"whose free devices are not the member's": {stored: h100, object: workOf(newRequest, template(inH100, gpus(4)), pod(inH100, gpus(4)))},
		"too many": {
			stored: h100, object: workOf(carriedJob(ownedBy, inH100, gpus(8))),
			want: list(at + "spec.containers: asks for 8 nvidia.com/gpu; a pod of GPUClass h100 may ask for 4"),
		},
		"another model": {
			stored: h100, object: workOf(carriedJob("", inH100, gpus(1)+", nodeSelector: {gpu: a100}")),
			want: list(at + `spec.nodeSelector.gpu: is "a100", but GPUClass h100 is on the nodes with "h100"; leave it out`),
		},
		"no such class": {
			object: workOf(carriedJob("", inH100, gpus(1))),
			want:   list(at + `metadata.labels['usher.dev/gpu-class']: GPUClass "h100" does not exist; kubectl get gpuclasses lists them`),
		},
	})
}

func TestOnlyAdmissionWritesAWorksDefaults(t *testing.T) {
	forged := annotations(`usher.dev/manifest-defaults: '{"ConfigMap./team/c": [{"op": "add", "path": "/data", "value": {"a": "b"}}]}'`)
	restored := work(strings.Replace(forged, "{", `{usher.dev/origin: '{"name": "w"}', `, 1), list(configMap))
	run(t, map[string]admission{
		"a create loses them":   {stored: east, object: work(forged, list(configMap)), mutated: work(annotations(), list(configMap))},
		"and so does an edit":   {old: workOf(configMap), object: work(forged, list(configMap)), mutated: work(annotations(), list(configMap))},
		"a replace keeps them":  {old: work(forged, list(configMap)), object: workOf(configMap), mutated: work(forged, list(configMap))},
		"and so does a restore": {stored: east, access: administrator, object: restored},
		"a later webhook is refused": {
			old: workOf(configMap), object: work(forged, list(configMap)), unmutated: true,
			want: list("Deny metadata.annotations['usher.dev/manifest-defaults']: is Usher's record of the manifests' defaults, which changes only with them; leave it out"),
		},
	})
}
