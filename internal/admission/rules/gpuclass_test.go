package rules_test

import (
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

const (
	inH100      = "labels: {usher.dev/gpu-class: h100}"
	onH100      = "nodeSelector: {gpu: h100}"
	toleratesIt = "tolerations: [{key: gpu, operator: Equal, value: h100}]"
	h100Spec    = "resourceName: nvidia.com/gpu, maxCount: 4, nodeSelector: {gpu: h100}, tolerations: [{key: gpu, value: h100}]"
)

var h100 = list(usher("GPUClass", "h100", "", h100Spec))

func TestGPUClassRules(t *testing.T) {
	class := func(spec string) string { return usher("GPUClass", "c", "", spec) }
	const pairing = "use the operator Exists with no value, or Equal with a key"
	licensed := class("license: {secretName: s, namespaceSelector: {}}")
	run(t, map[string]admission{
		"valid": {object: class(h100Spec)},
		"everything wrong": {
			object: class(`nodeSelector: {b: ` + strings.Repeat("x", 64) + `, /a: x},
				license: {secretName: s, namespaceSelector: {matchExpressions: [{key: k, operator: Near}]}},
				tolerations: [{key: k, operator: Like}, {operator: Exists, value: v}, {value: v}, {key: "a b"}, {key: k, effect: Never},
					{key: k, tolerationSeconds: 1}, {operator: Exists, effect: NoExecute, tolerationSeconds: 1}]`),
			want: list(
				`Deny spec.nodeSelector: "/a": prefix part must be non-empty`,
				`Deny spec.nodeSelector: "`+strings.Repeat("x", 64)+`": must be no more than 63 bytes`,
				`Deny spec.tolerations[0]: the operator is "Like"; use Exists or Equal`,
				"Deny spec.tolerations[1]: "+pairing,
				"Deny spec.tolerations[2]: "+pairing,
				"Deny spec.tolerations[3]: the key and the value must be valid in a label",
				`Deny spec.tolerations[4]: the effect is "Never"; use NoSchedule, PreferNoSchedule or NoExecute`,
				"Deny spec.tolerations[5]: tolerationSeconds needs the effect NoExecute",
				`Deny spec.license.namespaceSelector: "Near" is not a valid label selector operator`),
		},
		"a broken class can still be edited": {
			old: class("maxCount: 8, tolerations: [{operator: Equal}]"), object: class("maxCount: 4, tolerations: [{operator: Equal}]"),
			want: list("warning spec.tolerations[0]: already broken before this update: " + pairing),
		},
		"but not broken in another way": {
			old: class("tolerations: [{operator: Equal}]"), object: class("tolerations: [{operator: Equal, value: v}]"),
			want: list("Deny spec.tolerations[0]: " + pairing),
		},
		"a licence that its author may read": {access: fixture.Granting("get /secrets usher-system/s"), object: licensed},
		"or may not": {
			access: fixture.Granting("get /secrets team/s"), object: licensed,
			want: list(forbidden("spec.license.secretName", "get secrets/s in namespace usher-system")),
		},
		"unknown rights are left to the cluster": {object: licensed},
		"an unchanged spec needs no right":       {access: fixture.Granting(), old: licensed, object: strings.Replace(licensed, "name: c", "name: c, labels: {a: b}", 1)},
		"rights that cannot be read":             {failing: away(fixture.Rights), object: licensed, want: list("undecided built-in rules for GPUClass: the API server is away")},
		"a class that does not fit its kind": {
			object: class("model: [a]"), want: list("undecided built-in rules for GPUClass: the object does not fit its kind: unrecognized type: string"),
		},
	})
}

func TestPodsOfAClass(t *testing.T) {
	const label = "Deny metadata.labels['usher.dev/gpu-class']: "
	bare, placed := pod(inH100, gpus(4)), pod(inH100, gpus(4), onH100, toleratesIt)
	run(t, map[string]admission{
		"get its selector and tolerations": {stored: h100, object: bare, mutated: placed},
		"beside their own": {
			stored: h100, object: pod(inH100, gpus(4), "nodeSelector: {zone: a}, tolerations: [{key: own}]"),
			mutated: pod(inH100, gpus(4), "nodeSelector: {zone: a, gpu: h100}, tolerations: [{key: own}, {key: gpu, operator: Equal, value: h100}]"),
		},
		"but no toleration twice": {stored: h100, object: pod(inH100, gpus(4), onH100, "tolerations: [{key: gpu, value: h100}]")},
		"when a policy chooses the class": {
			policies: list(`defaults: [{path: "metadata.labels['usher.dev/gpu-class']", value: h100}]`), stored: h100, object: pod("", gpus(4)), mutated: placed,
		},
		"before a policy looks": {
			policies: list(`defaults: [{path: spec.hostname, expression: object.spec.nodeSelector.gpu}]`), stored: h100, object: bare,
			mutated: pod(inH100, gpus(4), onH100, toleratesIt, "hostname: h100"),
		},
		"may not contradict it, or ask for too many": {
			stored: h100, object: pod(inH100, gpus(5), "nodeSelector: {gpu: a100}", toleratesIt),
			want: list(
				`Deny spec.nodeSelector.gpu: is "a100", but GPUClass h100 is on the nodes with "h100"; leave it out`,
				"Deny spec.containers: asks for 5 nvidia.com/gpu; a pod of GPUClass h100 may ask for 4"),
		},
		"nor lose the selector later": {
			stored: h100, object: bare, unmutated: true, want: list(`Deny spec.nodeSelector.gpu: is "", but GPUClass h100 is on the nodes with "h100"; leave it out`),
		},
		"a class with no maximum": {stored: list(usher("GPUClass", "h100", "", "resourceName: nvidia.com/gpu")), object: pod(inH100, gpus(64))},
		"a misspelt class":        {stored: h100, object: pod("labels: {usher.dev/gpu-class: h10}"), want: list(label + `GPUClass "h10" does not exist; did you mean "h100"?`)},
		"an unknown class":        {object: bare, want: list(label + `GPUClass "h100" does not exist; kubectl get gpuclasses lists them`)},
		"an empty name":           {object: pod("labels: {usher.dev/gpu-class: ''}"), want: list(label + `GPUClass "" does not exist; kubectl get gpuclasses lists them`)},
		"built-in rules come first": {
			policies: list(refuseAll), object: bare, want: list(label+`GPUClass "h100" does not exist; kubectl get gpuclasses lists them`, refusedByAll),
		},

		"a stored pod is left alone": {stored: h100, old: pod("", gpus(8)), object: pod(inH100, gpus(8))},
		"so is an exempt one":        {exempt: list("team"), stored: h100, object: pod(inH100, gpus(8))},
		"and one in kube-system":     {stored: h100, object: pod("namespace: kube-system, "+inH100, gpus(8))},
		"and a workload": {stored: h100, object: deployment(inH100, gpus(8)),
			want: list("warning the label usher.dev/gpu-class is on the Deployment, where it does nothing; move it to spec.template.metadata.labels")},

		"classes that cannot be read": {failing: away("GPUClass"), object: bare, want: list("mutation: undecided defaults for Pod: listing GPUClasses: the API server is away")},
		"classes that are unknown":    {failing: unknown("GPUClass"), object: bare, want: list("undecided built-in rules for Pod: listing GPUClasses: it is not in the input")},
		"LimitRanges that cannot be read": {
			stored: h100, failing: away("LimitRange"), object: template(inH100, gpus(1)), unmutated: true,
			want: list("undecided built-in rules for PodTemplate: listing the LimitRanges of namespace team: the API server is away"),
		},
		"a malformed pod": {
			stored: h100, object: pod(inH100, "hostname: [a]"),
			want: list("undecided built-in rules for Pod: the pod template has a value of the wrong type: unrecognized type: string"),
		},
	})
}

func TestTemplatesOfAClass(t *testing.T) {
	inner := func(document string) string {
		return strings.Replace(document, "template: {", "template: {metadata: {"+inH100+"}, ", 1)
	}
	large := template(inH100, gpus(8), onH100, toleratesIt)
	tooMany := list("Deny template.spec.containers: asks for 8 nvidia.com/gpu; a pod of GPUClass h100 may ask for 4")
	run(t, map[string]admission{
		"by their own label": {stored: h100, object: template(inH100, gpus(4)), mutated: template(inH100, gpus(4), onH100, toleratesIt)},
		"by their pods', which wins": {
			stored: h100, object: inner(template("labels: {usher.dev/gpu-class: other}", gpus(4))),
			mutated: inner(template("labels: {usher.dev/gpu-class: other}", gpus(4), onH100, toleratesIt)),
		},
		"an unknown class": {
			object: inner(template("", gpus(4))),
			want:   list(`Deny template.metadata.labels['usher.dev/gpu-class']: GPUClass "h100" does not exist; kubectl get gpuclasses lists them`),
		},
		"too many GPUs":                     {stored: h100, object: large, want: tooMany},
		"an update is mutated and judged":   {stored: h100, old: template(inH100, gpus(4)), object: template(inH100, gpus(8)), mutated: large, want: tooMany},
		"also when only the label is new":   {stored: h100, old: template("", gpus(8), onH100, toleratesIt), object: large, want: tooMany},
		"but not when neither has changed":  {stored: h100, old: large, object: template(inH100+", "+annotations("a: b"), gpus(8), onH100, toleratesIt)},
		"bookkeeping is not even defaulted": {stored: h100, old: template(inH100, gpus(8)), object: template(inH100+", finalizers: [a]", gpus(8))},
	})
}

func TestScarceGPUs(t *testing.T) {
	const scarce = "warning asks for 4 nvidia.com/gpu, but GPUClass h100 has 3 of 16 free"
	class := func(status string) string {
		return usher("GPUClass", "h100", "", "resourceName: nvidia.com/gpu", "status: {"+status+"}")
	}
	few, member := class("total: 16, free: 3"), template(inH100, gpus(4))
	run(t, map[string]admission{
		"enough": {stored: list(class("total: 16, free: 4, maxFreePerNode: 4")), object: pod(inH100, gpus(4))},
		"few":    {stored: list(few), object: pod(inH100, gpus(4)), want: list(scarce)},
		"scattered": {
			stored: list(class("total: 16, free: 8, maxFreePerNode: 2")), object: pod(inH100, gpus(4)),
			want: list("warning asks for 4 nvidia.com/gpu in one pod, but no node of GPUClass h100 has more than 2 free"),
		},
		"not counted yet":              {stored: list(class("")), object: pod(inH100, gpus(4))},
		"a consumer has its GPUs":      {stored: list(few), object: pod(inH100+", "+annotations(consumes, ofOtherClass), gpus(4))},
		"a template asks for none yet": {stored: list(few), object: member},
		"a request asks for all its pods'": {
			stored: list(class("total: 16, free: 7"), member), object: recorded, want: list("warning asks for 8 nvidia.com/gpu, but GPUClass h100 has 7 of 16 free"),
		},
		"and needs a node for each": {
			stored: list(class("total: 16, free: 8, maxFreePerNode: 3"), member), object: recorded,
			want: list("warning asks for 4 nvidia.com/gpu in one pod, but no node of GPUClass h100 has more than 3 free"),
		},
		"a request's class may be missing": {stored: list(member), object: recorded},
		"or unreadable":                    {stored: list(few, member), failing: away("GPUClass"), object: recorded},
	})
}
