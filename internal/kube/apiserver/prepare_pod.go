package apiserver

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// preparePod reports whether the spec may have changed.
func preparePod(pod *corev1.Pod) bool {
	selectorsChanged := mergeLabelKeys(pod)
	profilesChanged := copyAppArmorAnnotations(pod)
	defaultPodLevelResources(pod)
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: qosClass(&pod.Spec)}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: fixedTime,
			Reason: corev1.PodReasonSchedulingGated, Message: "Scheduling is blocked due to non-empty scheduling gates",
		}}
	}
	return selectorsChanged || profilesChanged || pod.Spec.Resources != nil
}

// mergeLabelKeys writes matchLabelKeys and mismatchLabelKeys into the selectors beside them.
func mergeLabelKeys(pod *corev1.Pod) (changed bool) {
	merge := func(selector *metav1.LabelSelector, operator metav1.LabelSelectorOperator, keys []string) {
		for _, key := range keys {
			if value, ok := pod.Labels[key]; ok && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
				changed = true
			}
		}
	}
	for _, term := range affinityTerms(pod.Spec.Affinity) {
		merge(term.LabelSelector, metav1.LabelSelectorOpIn, term.MatchLabelKeys)
		merge(term.LabelSelector, metav1.LabelSelectorOpNotIn, term.MismatchLabelKeys)
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		merge(constraint.LabelSelector, metav1.LabelSelectorOpIn, constraint.MatchLabelKeys)
	}
	return changed
}

func affinityTerms(affinity *corev1.Affinity) (terms []corev1.PodAffinityTerm) {
	if affinity == nil {
		return nil
	}
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules != nil {
			terms = append(terms, rules.RequiredDuringSchedulingIgnoredDuringExecution...)
			for _, weighted := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
				terms = append(terms, weighted.PodAffinityTerm)
			}
		}
	}
	return terms
}

func copyAppArmorAnnotations(pod *corev1.Pod) (changed bool) {
	if pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows {
		return false
	}
	for container := range containersOf(&pod.Spec) {
		profile := appArmorProfile(pod.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+container.Name])
		if profile == nil || pod.Spec.SecurityContext != nil && equality.Semantic.DeepEqual(profile, pod.Spec.SecurityContext.AppArmorProfile) {
			continue
		}
		fillPointer(&container.SecurityContext, corev1.SecurityContext{})
		fill(&container.SecurityContext.AppArmorProfile, profile)
		changed = true
	}
	return changed
}

func appArmorProfile(annotation string) *corev1.AppArmorProfile {
	switch name, local := strings.CutPrefix(annotation, corev1.DeprecatedAppArmorBetaProfileNamePrefix); {
	case annotation == corev1.DeprecatedAppArmorBetaProfileRuntimeDefault:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}
	case annotation == corev1.DeprecatedAppArmorBetaProfileNameUnconfined:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	case local && name != "" && name == strings.TrimSpace(name):
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: &name}
	}
	return nil
}

func qosClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	guaranteed, bestEffort := true, true
	count := func(resources *corev1.ResourceRequirements) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := resources.Requests[name], resources.Limits[name]
			guaranteed = guaranteed && !request.IsZero() && request.Equal(limit)
			bestEffort = bestEffort && request.IsZero() && limit.IsZero()
		}
	}
	if own := spec.Resources; own != nil && len(own.Requests)+len(own.Limits) > 0 {
		count(own)
	} else {
		for container := range containersOf(spec) {
			count(&container.Resources)
		}
	}
	switch {
	case bestEffort:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
