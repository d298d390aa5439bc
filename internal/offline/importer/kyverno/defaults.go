package kyverno

import (
	"slices"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// This file keeps those defaults of Kyverno's Config without which workloads would be stuck.

// skipOwnedReplicaSets lets an excepted Deployment have its ReplicaSets. Exceptions do not name
// those, since Kyverno is not shown them. Their pods are still judged.
func skipOwnedReplicaSets(spec *v1alpha1.PolicySpec) {
	if !judges(spec, "apps", "replicasets", source.Create, source.Update, source.Delete) {
		return
	}
	subject := "object"
	if judges(spec, "apps", "replicasets", source.Delete) {
		subject = "(object != null ? object : oldObject)"
	}
	owners := expr.At(expr.Name(subject + ".metadata")).Child("ownerReferences").OrValue(expr.List())
	isOwned := owners.Exists("owner", expr.OneOf(expr.Name("owner.kind"), "Deployment"))
	source.AddCondition(spec, "not-of-a-deployment", expr.Not(expr.And(expr.OneOf(expr.Name("request.kind.kind"), "ReplicaSet"), isOwned)))
}

// skipKubeletDeletions lets a kubelet finish the deletion of a pod, which would otherwise stay Terminating.
func skipKubeletDeletions(spec *v1alpha1.PolicySpec) {
	if judges(spec, "", "pods", source.Delete) {
		isDeletion := expr.And(expr.OneOf(expr.Name("request.operation"), source.Delete), expr.OneOf(expr.Name("request.kind.kind"), "Pod"))
		source.AddCondition(spec, "not-a-kubelet-deleting", expr.Not(expr.And(isDeletion, expr.Binary(expr.String(user.NodesGroup), "in", groups))))
	}
}

// judges reports whether a spec matches any of the operations on a resource.
func judges(spec *v1alpha1.PolicySpec, apiGroup, resource string, operations ...source.Operation) bool {
	return slices.ContainsFunc(spec.MatchConstraints.ResourceRules, func(rule v1alpha1.ResourceRule) bool {
		return source.Lists(rule.APIGroups, apiGroup) && source.Lists(rule.Resources, resource) && len(source.Common(rule.Operations, operations)) > 0
	})
}
