package kyverno

import (
	"maps"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// controllers are the kinds for which Kyverno generates rules from those about Pods.
var controllers = []source.Resource{
	{Group: "apps", Version: "v1", Kind: "DaemonSet", Name: "daemonsets", IsNamespaced: true},
	{Group: "apps", Version: "v1", Kind: "Deployment", Name: "deployments", IsNamespaced: true},
	{Group: "apps", Version: "v1", Kind: "ReplicaSet", Name: "replicasets", IsNamespaced: true},
	{Group: "apps", Version: "v1", Kind: "StatefulSet", Name: "statefulsets", IsNamespaced: true},
	{Group: "batch", Version: "v1", Kind: "CronJob", Name: "cronjobs", IsNamespaced: true},
	{Group: "batch", Version: "v1", Kind: "Job", Name: "jobs", IsNamespaced: true},
	{Version: "v1", Kind: "ReplicationController", Name: "replicationcontrollers", IsNamespaced: true},
}

const workloadsSuffix = "workloads"

// controllersNamed returns the controllers that names has, by kind or by resource.
func controllersNamed(names []string) []source.Resource {
	return slices.DeleteFunc(slices.Clone(controllers), func(r source.Resource) bool {
		return !slices.Contains(names, r.Kind) && !slices.Contains(names, r.Name) && !slices.Contains(names, "all")
	})
}

// coverTemplates has a Policy on Pods judge the templates of some controllers.
func coverTemplates(spec *v1alpha1.PolicySpec, covered []source.Resource) {
	if len(covered) == 0 {
		spec.PodTemplates = v1alpha1.PodTemplatesIgnore
		return
	}
	others := slices.DeleteFunc(slices.Clone(controllers), func(r source.Resource) bool {
		// To exclude what a rule names would turn that rule off.
		return slices.Contains(covered, r) || slices.ContainsFunc(spec.MatchConstraints.ResourceRules, func(rule v1alpha1.ResourceRule) bool {
			return source.Lists(rule.Resources, r.Name) || slices.ContainsFunc(rule.Resources, func(name string) bool { return strings.HasPrefix(name, r.Name+"/") || name == "*/*" })
		})
	})
	spec.MatchConstraints.ExcludeResourceRules = append(spec.MatchConstraints.ExcludeResourceRules, source.Rules(others, []source.Operation{"*"})...)
}

// isAboutTheWrite reports whether a Policy on Pods depends on who writes, or how. A template is judged as a pod that
// its controller creates, so such a Policy would not see what Kyverno's generated rules see.
func isAboutTheWrite(spec *v1alpha1.PolicySpec) bool {
	seesCreates := slices.ContainsFunc(spec.MatchConstraints.ResourceRules, func(rule v1alpha1.ResourceRule) bool {
		return source.Lists(rule.Operations, source.Create)
	})
	return !seesCreates || source.Mentions(spec, "userInfo", "authorizer", "oldObject", "ownerReferences")
}

// readTemplates rewrites the expressions of a Policy on Pods, so that they read the pod template of a workload.
func readTemplates(spec *v1alpha1.PolicySpec, workloads []source.Resource, operations []source.Operation) {
	movePaths(spec, workloads)
	templates := map[string]string{"object": "podTemplate", "oldObject": "oldPodTemplate", subjectVariable: "subjectPodTemplate"}
	used := map[string]bool{}
	source.Rewrite(spec, func(use expr.Use) (string, int) {
		root, n := use.Path[0], 1
		if len(use.Path) > 1 && root == "variables" {
			root, n = root+"."+use.Path[1], 2
		}
		switch path := strings.ReplaceAll(strings.Join(use.Path[n:], "."), "?", "") + "."; {
		case templates[root] == "", strings.HasPrefix(path, "metadata.name."), strings.HasPrefix(path, "metadata.namespace."):
		case strings.HasPrefix(path, "spec."), strings.HasPrefix(path, "metadata."):
			used[root] = true
			return "variables." + templates[root], n
		}
		return "", 0
	})
	for _, root := range slices.Sorted(maps.Keys(used)) {
		workload := expr.At(expr.Name(root))
		template := expr.If(expr.OneOf(expr.Name("request.kind.kind"), "CronJob"),
			workload.Child("spec", "jobTemplate", "spec", "template").Value(), workload.Child("spec", "template").Value())
		if root == "oldObject" || root == "object" && source.Lists(operations, source.Delete) {
			template = expr.If(expr.Binary(workload.Value(), "==", expr.Name("null")), expr.Name("dyn(null)"), template)
		}
		// A variable may use only those before it.
		after := slices.IndexFunc(spec.Variables, func(v v1alpha1.Variable) bool { return "variables."+v.Name == root })
		spec.Variables = slices.Insert(spec.Variables, after+1, v1alpha1.Variable{Name: templates[root], Expression: template.String()})
	}
}

// movePaths makes the paths of rules about Pods lead into the templates of workloads.
func movePaths(spec *v1alpha1.PolicySpec, workloads []source.Resource) {
	prefixes := map[string]bool{}
	for _, workload := range workloads {
		if workload.Kind == "CronJob" {
			prefixes["spec.jobTemplate.spec.template."] = true
		} else {
			prefixes["spec.template."] = true
		}
	}
	for i := range spec.Validations {
		v := &spec.Validations[i]
		if len(v.ForEach) == 0 {
			v.FieldPath = ""
		}
		var paths []string
		for _, prefix := range slices.Sorted(maps.Keys(prefixes)) {
			for _, path := range v.ForEach {
				paths = append(paths, prefix+path)
			}
		}
		v.ForEach = paths
	}
}
