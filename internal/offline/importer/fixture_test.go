package importer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/policytest"
)

var settings = review.Settings{Kinds: rules.List(rules.Options{})}

func stream(documents ...string) string { return "---\n" + strings.Join(documents, "\n---\n") + "\n" }

func importText(t *testing.T, documents ...string) *Result {
	t.Helper()
	input, err := Read(t.Context(), []string{"-"}, ReadOptions{Stdin: strings.NewReader(stream(documents...))})
	if err != nil {
		t.Fatal(err)
	}
	result, err := Import(t.Context(), input, settings)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// printed returns the Policies of a result in which nothing is left out.
func printed(t *testing.T, result *Result) string {
	t.Helper()
	for _, p := range result.Policies {
		if p.Err != nil {
			t.Fatalf("%s is left out: %v", p.title(), p.Err)
		}
	}
	var text strings.Builder
	if err := result.Print(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// meaning is a source with what it says of some requests. Each is a test as `usher test` takes it, or just its object.
type meaning struct {
	source, context []string
	// passes are the requests that break no rule, and breaks those that do.
	passes, breaks []string
	// says must each be a part of the printed Policies, of a note, or of a violation as "Action: message".
	says []string
}

func checkMeanings(t *testing.T, meanings map[string]meaning) {
	t.Helper()
	for name, m := range meanings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := importText(t, m.source...)
			policies := printed(t, result)
			trial := policytest.NewTrial(settings, manifest.Parse("policies", []byte(stream(append(m.context, policies)...))).Entries)
			said := []string{policies}
			for _, p := range result.Policies {
				said = append(said, p.Notes...)
			}
			for _, request := range slices.Concat(m.passes, m.breaks) {
				found := observe(t, trial, request)
				for _, v := range found.Violations {
					if said = append(said, fmt.Sprintf("%s: %s at %s", v.Action, v.Message, v.FieldPath)); v.Failed || v.Policy == "" {
						t.Errorf("%s is refused by accident: %s", request, v.Violation)
					}
				}
				if want := slices.Contains(m.breaks, request); want != (len(found.Violations) > 0) || len(found.Undecided)+len(found.ObjectDiff) > 0 {
					t.Errorf("%s must break a rule: %t; got %+v from\n%s", request, want, found, policies)
				}
			}
			for _, part := range m.says {
				if all := strings.Join(said, "\n"); !strings.Contains(all, part) {
					t.Errorf("want %q in:\n%s", part, all)
				}
			}
		})
	}
}

func observe(t *testing.T, trial *policytest.Trial, request string) *policytest.Observation {
	t.Helper()
	var fields map[string]any
	if err := yaml.Unmarshal([]byte(request), &fields); err != nil {
		t.Fatalf("%s: %v", request, err)
	}
	if fields["kind"] != nil {
		fields = map[string]any{"object": fields}
	}
	data, _ := json.Marshal(fields)
	found, err := trial.Observe(t.Context(), data)
	if err != nil {
		t.Fatalf("%s: %v", request, err)
	}
	return found
}

func object(apiVersion, kind, metadata, rest string) string {
	if !strings.Contains(metadata, "name:") {
		metadata = "name: x, " + metadata
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, %s}", apiVersion, kind, metadata, rest)
}

// podSpec has one plain container, unless fields name their own.
func podSpec(fields string) string {
	if !strings.Contains(fields, "containers:") {
		fields = "containers: [{name: app, image: 'nginx:1'}], " + fields
	}
	return "spec: {" + fields + "}"
}

func pod(metadata, spec string) string { return object("v1", "Pod", metadata, podSpec(spec)) }

func podWith(container string) string {
	return pod("", "containers: [{name: app, image: 'nginx:1', "+container+"}]")
}

func deployment(metadata, spec string) string {
	return object("apps/v1", "Deployment", metadata, "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, "+podSpec(spec)+"}}")
}

func cronJob(metadata, spec string) string {
	return object("batch/v1", "CronJob", metadata, "spec: {schedule: '@daily', jobTemplate: {spec: {template: {"+podSpec("restartPolicy: Never, "+spec)+"}}}}")
}

func configMap(metadata string) string { return object("v1", "ConfigMap", metadata, "") }

func namespace(metadata string) string { return object("v1", "Namespace", metadata, "") }

// things are objects of a kind that has no schema, one for each spec.
func things(specs ...string) (objects []string) {
	for _, spec := range specs {
		objects = append(objects, object("example.com/v1", "Thing", "", "spec: {"+spec+"}"))
	}
	return objects
}

func by(user, object string) string { return fmt.Sprintf("{user: {%s}, object: %s}", user, object) }

func update(old, object string) string {
	return fmt.Sprintf("{oldObject: %s, object: %s}", old, object)
}

func deletion(old string) string { return fmt.Sprintf("{oldObject: %s}", old) }

func list(items ...string) []string { return items }

func clusterPolicy(spec string, rules ...string) string {
	return object("kyverno.io/v1", "ClusterPolicy", "name: p", "spec: {validationFailureAction: Enforce, rules: ["+strings.Join(rules, ", ")+"], "+spec+"}")
}

// ruleOn is a ClusterPolicy with one rule, named r.
func ruleOn(kind, rest string) []string {
	return list(clusterPolicy("", fmt.Sprintf("{name: r, match: {resources: {kinds: [%s]}}, %s}", kind, rest)))
}

func onResource(group, resource string) string {
	return fmt.Sprintf("resourceRules: [{apiGroups: [%q], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [%s]}]", group, resource)
}

func celPolicy(kind, resource, rest string) string {
	return object("policies.kyverno.io/v1", kind, "name: p, namespace: a", "spec: {matchConstraints: {"+onResource("", resource)+"}, "+rest+"}")
}

func template(code string) string {
	return object("templates.gatekeeper.sh/v1", "ConstraintTemplate", "name: needs, annotations: {description: Needs a label.}", `spec: {
crd: {spec: {names: {kind: Needs}, validation: {openAPIV3Schema: {properties: {label: {type: string, default: owner}}}}}},
targets: [{target: admission.k8s.gatekeeper.sh, `+code+`}]}`)
}

const needsLabel = `code: [{engine: K8sNativeValidation, source: {validations: [{expression: "variables.params.label in variables.anyObject.metadata.?labels.orValue({})"}]}}]`

func constraint(spec string) string {
	return object("constraints.gatekeeper.sh/v1beta1", "Needs", "name: c", "spec: {"+spec+"}")
}

func nativePolicy(spec string) string {
	return object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "name: v", "spec: {"+spec+"}")
}

func nativeBinding(name, spec string) string {
	return object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "name: "+name, "spec: {policyName: v, "+spec+"}")
}
