package webhooks

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// builtInMutations are the needs of the built-in defaults.
func builtInMutations(settings review.Settings) []need {
	needs := append(gpuClassNeeds(settings), builtInNeed(kinds.ProvisioningRequests, kinds.Proxies, kinds.Works))
	if settings.NoReservations {
		return needs
	}
	// A pod that is not gated finds its capacity taken by the placeholders. So one that says it has
	// this class waits for Usher, and one that does not say is let through.
	class := fmt.Sprintf("object.metadata.?annotations[?%q].or(object.metadata.?annotations[?%q])", review.ClassAnnotations[0], review.ClassAnnotations[1])
	newPods := []v1alpha1.ResourceRule{ruleFor(kinds.Pods, create)}
	return append(needs,
		need{blocks: true, rules: newPods, conditions: []string{consumes, fmt.Sprintf("%s == optional.of(%q)", class, v1alpha1.ReserveClass)}},
		need{rules: newPods, conditions: []string{consumes, "!" + class + ".hasValue()"}},
	)
}

// builtInValidations are the needs of the built-in rules. Those that only warn do not block.
func builtInValidations(settings review.Settings) []need {
	return append(gpuClassNeeds(settings),
		builtInNeed(kinds.ProvisioningRequests, kinds.Proxies, kinds.ProxyProviders, kinds.Policies, kinds.Budgets, kinds.GPUClasses, kinds.Works, kinds.MemberClusters),
		need{builtIn: true, rules: builtInNeed(kinds.PolicyExceptions).rules},
		need{rules: workloadRules(), conditions: []string{consumes}},
	)
}

var consumes = anyAnnotation("object.metadata.?annotations[?%q].hasValue()")

func builtInNeed(resources ...schema.GroupResource) need {
	n := need{blocks: true, builtIn: true}
	for _, resource := range resources {
		n.rules = append(n.rules, ruleFor(resource, create, update))
	}
	return n
}

func gpuClassNeeds(settings review.Settings) []need {
	if settings.NoGPUClasses {
		return nil
	}
	labelled := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: v1alpha1.LabelGPUClass, Operator: metav1.LabelSelectorOpExists},
	}}
	templates := ruleFor(kinds.PodTemplates, create, update)
	return []need{
		{blocks: true, objects: labelled, rules: []v1alpha1.ResourceRule{ruleFor(kinds.Pods, create), templates}},
		{blocks: true, rules: []v1alpha1.ResourceRule{templates}, conditions: []string{
			fmt.Sprintf("object.?template.metadata.labels[?%q].hasValue()", v1alpha1.LabelGPUClass),
		}},
	}
}
