package policy

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// These say what a policy could match, before there is a request to match it with.

var pods = corev1.SchemeGroupVersion.WithResource(kinds.Pods.Resource)

func (p *Policy) coversAny(operation admissionregistrationv1.OperationType) bool {
	return slices.ContainsFunc(p.Spec.MatchConstraints.ResourceRules, func(rule v1alpha1.ResourceRule) bool {
		return lists(rule.Operations, operation)
	})
}

func (p *Policy) coversOperation(resource schema.GroupVersionResource, operation admissionv1.Operation) bool {
	request := &Request{AdmissionRequest: admissionv1.AdmissionRequest{Resource: metav1.GroupVersionResource(resource), Operation: operation}}
	return slices.ContainsFunc(p.Spec.MatchConstraints.ResourceRules, func(rule v1alpha1.ResourceRule) bool {
		rule.ResourceNames, rule.Scope = nil, ""
		return covers(&rule, request) && lists(rule.APIVersions, resource.Version)
	})
}

// CoversWrites reports whether a rule of the policy has creates or updates of a resource.
func (p *Policy) CoversWrites(resource schema.GroupVersionResource) bool {
	return p.coversOperation(resource, admissionv1.Create) || p.coversOperation(resource, admissionv1.Update)
}

// CoversPodWrites reports whether a rule of the policy has creates or updates of Pods.
func (p *Policy) CoversPodWrites() bool { return p.CoversWrites(pods) }

// CoversPodUpdates reports whether a rule of the policy has updates of Pods.
func (p *Policy) CoversPodUpdates() bool { return p.coversOperation(pods, admissionv1.Update) }

// JudgesPods reports whether the policy validates writes of Pods.
func (p *Policy) JudgesPods() bool { return p.Validates() && p.CoversPodWrites() }

// JudgesTemplates reports whether the policy also validates the pod templates of workloads.
func (p *Policy) JudgesTemplates() bool {
	return p.JudgesNewPods() && p.Spec.PodTemplates != v1alpha1.PodTemplatesIgnore
}

// JudgesNewPods reports whether the policy validates the creation of Pods.
func (p *Policy) JudgesNewPods() bool {
	return p.Validates() && p.coversOperation(pods, admissionv1.Create)
}

// NamesGroup reports whether a rule of the policy has an API group.
func (p *Policy) NamesGroup(group string) bool {
	return slices.ContainsFunc(p.Spec.MatchConstraints.ResourceRules, func(rule v1alpha1.ResourceRule) bool { return lists(rule.APIGroups, group) })
}

// ReachesInto is false for a workload or a subresource that the policy excludes, or that is
// in a namespace which the policy certainly does not select.
func (p *Policy) ReachesInto(ctx context.Context, workload *Input) bool {
	c := p.constraints[0]
	selected, err := workload.InNamespace(ctx, c.namespaces)
	return (selected || err != nil) && !c.excludes(&workload.Request)
}
