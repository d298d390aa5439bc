package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

const budgetContext = `---
{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: a}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: outside}}
---
{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: local}, spec: {type: Local, default: true}}
---
{apiVersion: v1, kind: PodTemplate, metadata: {name: gpu}, template: {spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]}}}
`

func budgetYAML(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %s}, spec: {namespaceSelector: {matchLabels: {team: a}}, %s}}\n", name, spec)
}

func gpuRequestYAML(metadata string, gpus int) string {
	return fmt.Sprintf(`---
{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {%s},
 spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: gpu}, count: %d}]}}
`, metadata, gpus)
}

func consumerYAML(namespace, request string, gpus int) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: worker, namespace: %s, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: %s}},
 spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: %d}}}]}}
`, namespace, request, gpus)
}

// budgetStory tells what the JSON output says of each object, and then of each limit.
func budgetStory(t *testing.T, context, input string) (story []string) {
	t.Helper()
	read := func(text string) *manifest.Input {
		input, err := manifest.Read(t.Context(), []string{"-"}, manifest.Options{Stdin: strings.NewReader(text)})
		if err != nil {
			t.Fatal(err)
		}
		return input
	}
	result, err := Run(t.Context(), read(input), Options{Settings: review.Settings{Kinds: rules.List(rules.Options{Features: rules.AllFeatures})}, Context: read(budgetContext + context).Entries})
	if err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	var document report.JSON
	if err := report.Write(&output, "json", result, report.Options{}); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(output.String()), &document); err != nil {
		t.Fatal(err)
	}
	for _, r := range document.Results {
		for _, v := range r.Violations {
			story = append(story, fmt.Sprintf("%s: %s by %s: %s", r.Name, v.Action, v.Budget, v.Message))
		}
		for _, reason := range r.Undecided {
			story = append(story, r.Name+": "+reason)
		}
	}
	story = slices.Concat(story, document.Notes, document.Errors)
	for _, b := range document.Budgets {
		story = append(story, fmt.Sprintf("%s: %s to %s of %s, %s refused", b.Name, b.Before, b.After, b.Limit, b.Refused))
	}
	return story
}

func TestBudgetsOverTheWholeInput(t *testing.T) {
	eight := budgetYAML("a", "limits: {nvidia.com/gpu: 8}")
	job := gpuRequestYAML("name: job", 5)
	proxy := func(name, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: %s}, spec: {%s}}\n", name, spec)
	}
	const member = "---\n{apiVersion: usher.dev/v1alpha1, kind: MemberCluster, metadata: {name: east}, spec: {kubeconfigSecretRef: {name: east}, namespaceSelector: {}}}\n"
	work := func(name string, gpus int) string {
		_, template, _ := strings.Cut(budgetContext, "default: true}}\n---")
		return fmt.Sprintf("---\n{apiVersion: usher.dev/v1alpha1, kind: Work, metadata: {name: %s}, spec: {cluster: east, manifests: [%s, %s]}}\n",
			name, template, strings.TrimPrefix(gpuRequestYAML("name: job", gpus), "---"))
	}
	runBudgetCases(t, map[string]budgetCase{
		"room goes in input order, and a refusal takes none": {eight, job + gpuRequestYAML("name: large", 4) + gpuRequestYAML("name: small", 3), []string{
			"large: Deny by a: would take a to 9 of 8 nvidia.com/gpu; 3 are free, with 5 used and 4 asked for; in this namespace job holds 5",
			"a: 0 to 8 of 8, 4 refused",
		}},
		"one object in two places":           {eight, job + job, []string{"a: 0 to 5 of 8, 0 refused"}},
		"one object in the context too":      {eight + job, job, []string{"a: 5 to 5 of 8, 0 refused"}},
		"each generateName is a new object":  {eight, strings.Repeat(gpuRequestYAML("generateName: job-", 3), 2), []string{"a: 0 to 6 of 8, 0 refused"}},
		"the budget comes last in the input": {"", job + eight, []string{"a: 0 to 5 of 8, 0 refused"}},
		"an exported status is the start": {strings.Replace(eight, "}}\n", "}, status: {used: {nvidia.com/gpu: 2}}}\n", 1), job,
			[]string{"a: 2 to 7 of 8, 0 refused"}},
		"a pod before its request":   {eight, consumerYAML("default", "job", 5) + job, []string{"a: 0 to 5 of 8, 0 refused"}},
		"a pod without its request":  {eight, strings.Repeat(consumerYAML("default", "gone", 2), 2), []string{"a: 0 to 2 of 8, 0 refused"}},
		"a namespace of no budget's": {eight, consumerYAML("outside", "gone", 20), []string{"a: 0 to 0 of 8, 0 refused"}},
		"a namespace that is unknown": {eight, consumerYAML("unknown", "gone", 1), []string{
			"worker: budgets: a: it needs the labels or annotations of namespace unknown; add that Namespace to the input, or use --cluster",
			"a: 0 to 0 of 8, 0 refused",
		}},
		"one budget's refusal takes nothing from another": {eight + budgetYAML("b", "limits: {pods: 4}"), job, []string{
			"job: Deny by b: would take b to 5 of 4 pods; 4 are free, with 0 used and 5 asked for",
			"a: 0 to 0 of 8, 5 refused", "b: 0 to 0 of 4, 5 refused",
		}},
		"Warn admits": {budgetYAML("a", "limits: {pods: 4}, validationActions: [Warn]"), job, []string{
			"job: Warn by a: would take a to 5 of 4 pods; 4 are free, with 0 used and 5 asked for", "a: 0 to 5 of 4, 0 refused",
		}},
		"a Work is charged for what it carries": {eight + member, job + work("far", 4) + work("small", 3) + work("small", 3), []string{
			"far: Deny by a: would take a to 9 of 8 nvidia.com/gpu; 3 are free, with 5 used and 4 asked for; in this namespace job holds 5",
			"a: 0 to 8 of 8, 4 refused",
		}},
		"a Work in the context counts": {eight + member + work("far", 2), job, []string{"a: 2 to 7 of 8, 0 refused"}},
		"a Work with no cluster in sight": {eight, work("far", 1), []string{
			"far: built-in rules for Work: listing MemberClusters: the input has none; add them with --policies, or use --cluster",
			"a: 0 to 0 of 8, 1 refused",
		}},
		"only Managed proxies": {budgetYAML("a", "limits: {usher.dev/proxies: 1}"),
			proxy("first", "") + proxy("external", "mode: External, endpoint: {host: proxy.example.com}") + proxy("second", ""), []string{
				"second: Deny by a: would take a to 2 of 1 usher.dev/proxies; 0 are free, with 1 used and 1 asked for; in this namespace first holds 1",
				"a: 0 to 1 of 1, 1 refused",
			}},
	})
}

type budgetCase struct {
	context, input string
	want           []string
}

func runBudgetCases(t *testing.T, cases map[string]budgetCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, budgetStory(t, test.context, test.input)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestABudgetOfTheContextThatMatchesNothingGetsANote(t *testing.T) {
	elsewhere := strings.Replace(budgetYAML("a", "limits: {cpu: 1}"), "team: a", "team: z", 1)
	input := gpuRequestYAML("name: job", 1)
	runBudgetCases(t, map[string]budgetCase{
		"selector": {elsewhere, input, []string{
			"-:10:2: Budget a: spec.namespaceSelector: no namespace has the labels team=z, so nothing is capped until one does",
			"a: 0 to 0 of 1, 0 refused",
		}},
		"limit": {budgetYAML("a", "limits: {nvidia.com/h100: 1}"), input, []string{
			"-:10:2: Budget a: spec.limits['nvidia.com/h100']: no node or class has it; pods ask for nvidia.com/gpu, and a model is gpuclass.usher.dev/<class>",
			"a: 0 to 0 of 1, 0 refused",
		}},
		"the input mends it":                {elsewhere, input + budgetYAML("a", "limits: {cpu: 1}"), []string{"a: 0 to 0 of 1, 0 refused"}},
		"the input has the namespace alone": {elsewhere, "{apiVersion: v1, kind: Namespace, metadata: {name: z, labels: {team: z}}}", []string{"a: 0 to 0 of 1, 0 refused"}},
	})
}
