package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// overlays makes a kustomization of each folder's objects.
func overlays(objects map[string]string) files {
	all := files{}
	for folder, text := range objects {
		all[folder+"/kustomization.yaml"], all[folder+"/all.yaml"] = "resources: [all.yaml]", text
	}
	return all
}

func (f files) and(path, content string) files {
	all := maps.Clone(f)
	all[path] = content
	return all
}

func namespaceWith(labels string) string {
	return object("v1", "Namespace", "name: default, labels: {"+labels+"}", "")
}

// inTier narrows a policy to the namespaces with the label tier: live.
func inTier(policy string) string {
	return strings.Replace(policy, "    resourceRules", "    namespaceSelector: {matchLabels: {tier: live}}\n    resourceRules", 1)
}

func atMost(replicas int) string {
	return policyFor("most", "deployments", rule(fmt.Sprintf("object.spec.replicas <= %d", replicas)))
}

func workload(name string, replicas int) string { return "---\n" + deployment(name, replicas) }

func cpuWorkload(name string, replicas int) string {
	return strings.Replace(workload(name, replicas), "image: app", "image: app, resources: {limits: {cpu: 1}}", 1)
}

func cpuBudget(limit int) string {
	return object("usher.dev/v1alpha1", "Budget", "name: cores",
		fmt.Sprintf("spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}, limits: {cpu: %d}}", limit))
}

// exceptionFor waives the policy of atMost.
func exceptionFor(names string) string {
	return object("usher.dev/v1alpha1", "PolicyException", "name: pardon",
		"spec: {policy: most, names: ["+names+"], reason: moving, expiresAt: '2999-01-01T00:00:00Z'}")
}

func gadgetCRD(maximum int) string {
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: gadgets.example.com", fmt.Sprintf(`spec: {group: example.com, scope: Namespaced,
  names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer, maximum: %d}}}}}]}`, maximum))
}

func gadget(name string, size int) string {
	return object("example.com/v1", "Gadget", "name: "+name, fmt.Sprintf("size: %d", size))
}

func gadgetPods(path string) string {
	return object("usher.dev/v1alpha1", "WorkloadKind", "name: gadgets.example.com", "spec: {podSets: [{template: "+path+"}]}")
}

var (
	noHostNetwork = strings.Replace(policyFor("host", "pods", rule("!object.spec.?hostNetwork.orValue(false)")), `apiGroups: ["*"]`, `apiGroups: [""]`, 1)
	hostGadget    = object("example.com/v1", "Gadget", "name: g", "spec: {pod: {spec: {hostNetwork: true, containers: [{name: a, image: a}]}}}")
)

// verdictCase is a run of usher check, and what it does not admit.
type verdictCase struct {
	files files
	// args default to apps, with p.yaml as --policies if there is one.
	args   string
	status int
	// failed has "target name: denied" or "target name: undecided". It is not compared after an error of the whole run.
	failed []string
	says   string
}

func runVerdictCases(t *testing.T, cases map[string]verdictCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if c.args == "" {
				c.args = "apps"
			}
			if c.files["p.yaml"] != "" {
				c.args = "-p p.yaml " + c.args
			}
			text := usher(t, c.files, "check "+c.args)
			text.expect(t, c.status, c.says)
			document := usher(t, c.files, "check -o json "+c.args).json(t)
			var failed []string
			for _, result := range document.Results {
				subject := strings.TrimSpace(strings.TrimPrefix(result.Target, "apps/") + " " + result.Name)
				switch {
				case result.Allowed, len(document.Errors) > 0:
				case len(result.Undecided) > 0:
					failed = append(failed, subject+": undecided")
				default:
					failed = append(failed, subject+": denied")
				}
			}
			if diff := cmp.Diff(c.failed, failed); diff != "" {
				t.Errorf("(-want +got):\n%s\n%s", diff, text.stdout)
			}
		})
	}
}

func TestEachTargetHasAScope(t *testing.T) {
	type objects = map[string]string
	live, trial, web := namespaceWith("tier: live"), namespaceWith("tier: trial"), workload("web", 4)
	restricted := namespaceWith("pod-security.kubernetes.io/enforce: restricted")
	pod := object("v1", "Pod", "name: web", "spec: {containers: [{name: a, image: a}]}")
	runVerdictCases(t, map[string]verdictCase{
		"its own Namespace": {
			files:  overlays(objects{"apps/a": trial + web, "apps/b": live + web, "apps/c": trial + web}).and("p.yaml", inTier(atMost(3))),
			status: 1, failed: []string{"b web: denied"},
		},
		"its own Policy": {
			files: overlays(objects{"apps/a": atMost(3) + web, "apps/b": atMost(9) + web}), status: 1, failed: []string{"a web: denied"},
		},
		"its own CRD": {
			files:  overlays(objects{"apps/a": gadgetCRD(3) + gadget("g", 4), "apps/b": gadgetCRD(9) + gadget("g", 4), "apps/c": gadget("h", 4)}),
			status: 2, failed: []string{"a g: denied", "c h: undecided"},
		},
		"its own sum": {
			files:  overlays(objects{"apps/a": cpuWorkload("web", 3), "apps/b": cpuWorkload("api", 3) + cpuWorkload("db", 2)}).and("p.yaml", cpuBudget(4)),
			status: 1, failed: []string{"b db: denied"},
		},
		"the only Namespace and Policy are borrowed": {
			files: overlays(objects{"apps/a": web, "apps/b": live, "apps/c": live + inTier(atMost(3))}), status: 1, failed: []string{"a web: denied"},
		},
		"the only Budget is borrowed": {
			files: overlays(objects{"apps/a": cpuWorkload("web", 5)}).and("apps/b.yaml", cpuBudget(4)), status: 1, failed: []string{"a web: denied"},
		},
		"one of two Namespaces is not": {
			files:  overlays(objects{"apps/a": web + configMap("name: c", ""), "apps/b": live, "apps/c": trial}).and("p.yaml", inTier(atMost(3))),
			status: 2, failed: []string{"a web: undecided"}, says: "Namespace default differs between apps/b/all.yaml:2:2 in apps/b and",
		},
		"nor for Pod Security": {
			files: overlays(objects{"apps/a": pod, "apps/b": restricted, "apps/c": trial}), status: 2, failed: []string{"a web: undecided"},
		},
		"nor one of two Policies": {
			files:  overlays(objects{"apps/a": web + configMap("name: c", ""), "apps/b": atMost(3), "apps/c": atMost(9)}),
			status: 2, failed: []string{"a web: undecided"},
		},
		"nor one of two Budgets": {
			files:  overlays(objects{"apps/a": cpuWorkload("web", 4) + configMap("name: c", ""), "apps/b": cpuBudget(3), "apps/c": cpuBudget(9)}),
			status: 2, failed: []string{"a web: undecided"},
		},
		"nor one of two WorkloadKinds": {
			files:  overlays(objects{"apps/a": hostGadget, "apps/b": gadgetPods("spec.pod"), "apps/c": gadgetPods("spec.other")}).and("p.yaml", noHostNetwork),
			status: 2, failed: []string{"a g: undecided"},
		},
		"nor the Namespace of another environment": {
			files: overlays(objects{"apps/a": web, "apps/b": trial + web}).and("p.yaml", inTier(atMost(3))), status: 2, failed: []string{"a web: undecided"},
		},
		"nor its Policy": {files: overlays(objects{"apps/a": web, "apps/b": atMost(3) + web}), status: 1, failed: []string{"b web: denied"}},
		"nor another target's exception": {
			files:  overlays(objects{"apps/a": web, "apps/b": exceptionFor("web, api") + workload("api", 4)}).and("apps/most.yaml", atMost(3)),
			status: 1, failed: []string{"a web: denied"},
		},
		"two objects of a name in a folder": {files: files{"apps/a.yaml": web, "apps/b.yaml": workload("web", 1)}, status: 1, failed: []string{"web: denied"}, says: "remove or rename one"},
		"or in a target":                    {files: files{"apps/Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "apps/templates/a.yaml": web + workload("web", 1)}, status: 1, failed: []string{"apps web: denied"}},
		"unless one is a hook":              {files: files{"apps/a.yaml": web, "apps/b.yaml": annotated(workload("web", 1), "helm.sh/hook: pre-install")}, says: "warning: "},
		"two objects of a name": {
			files:  files{"apps/a.yaml": live + web, "apps/b/b.yaml": trial, "p.yaml": inTier(atMost(3))},
			status: 2, failed: []string{"web: undecided"}, says: "differs from the Namespace of this name at apps/a.yaml:2:2",
		},
		"one object twice": {files: files{"apps/a.yaml": trial + web, "apps/b.yaml": trial, "p.yaml": inTier(atMost(3))}, says: "3 admitted"},
	})
}

func TestWhatIsNamedIsJudged(t *testing.T) {
	all := overlays(map[string]string{"big": workload("web", 4)}).and("p.yaml", atMost(3)).
		and("small/kustomization.yaml", "{resources: [../big], patches: [{path: patch.yaml}]}").
		and("small/patch.yaml", object("apps/v1", "Deployment", "name: web", "spec: {replicas: 1}")).
		and("small/extra/api.yaml", workload("api", 4)).
		and("part/kustomization.yaml", "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, namePrefix: a-}")
	runVerdictCases(t, map[string]verdictCase{
		"a base that is only reached": {files: all, args: "."},
		"a base":                      {files: all, args: "small big", status: 1, failed: []string{"big web: denied"}},
		"a base after its parent":     {files: all, args: ". big", status: 1, failed: []string{"big web: denied"}},
		"its kustomization file":      {files: all, args: "small big/kustomization.yaml", status: 1, failed: []string{"big web: denied"}},
		"a resource":                  {files: all, args: "small big/all.yaml", status: 1, failed: []string{"web: denied"}},
		"a patch, in its build":       {files: all, args: "small small/patch.yaml"},
		"a folder in an overlay":      {files: all, args: "small small/extra", status: 1, failed: []string{"api: denied"}},
		"a Component alone":           {files: all, args: "small part", status: 2, failed: []string{"part: undecided"}},
	})
}

func TestBudgetsAreReportedForEachScope(t *testing.T) {
	all := overlays(map[string]string{"apps/a": cpuWorkload("web", 3), "apps/b": cpuWorkload("web", 2), "apps/c": configMap("name: c", "")})
	var got []string
	for _, line := range usher(t, all.and("p.yaml", cpuBudget(4)), "check -o json -p p.yaml apps").json(t).Budgets {
		got = append(got, line.Target+" "+line.After)
	}
	if want := []string{"apps/a 3", "apps/b 2"}; !slices.Equal(want, got) {
		t.Errorf("got %q, want %q", got, want)
	}
}
