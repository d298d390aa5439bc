package placeholder

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// What the PodNodeSelector, PodTolerationRestriction and PodSecurity admission
// plugins read from a namespace.
const (
	annotationNodeSelector       = "scheduler.alpha.kubernetes.io/node-selector"
	annotationDefaultTolerations = "scheduler.alpha.kubernetes.io/defaultTolerations"
	annotationAllowedTolerations = "scheduler.alpha.kubernetes.io/tolerationsWhitelist"
	labelPodSecurity             = "pod-security.kubernetes.io/enforce"
)

// restrict holds spec to the rules of the request's namespace. Placeholders are
// created elsewhere, so without it a tenant could take nodes and ports that its
// own pods may not have.
func restrict(spec *corev1.PodSpec, namespace *corev1.Namespace) error {
	if err := restrictNodes(spec, namespace); err != nil {
		return err
	}
	if err := restrictTolerations(spec, namespace); err != nil {
		return err
	}
	level := cmp.Or(namespace.Labels[labelPodSecurity], "privileged")
	if ports := spec.Containers[0].Ports; len(ports) > 0 && level != "privileged" {
		return fmt.Errorf("host port %d is forbidden by the Pod Security level %q of namespace %s; remove it",
			ports[0].HostPort, level, namespace.Name)
	}
	return nil
}

func restrictNodes(spec *corev1.PodSpec, namespace *corev1.Namespace) error {
	required, err := labels.ConvertSelectorToLabelsMap(namespace.Annotations[annotationNodeSelector])
	if err != nil {
		return unreadable(namespace, annotationNodeSelector, err)
	}
	for _, key := range slices.Sorted(maps.Keys(required)) {
		if value, ok := spec.NodeSelector[key]; ok && value != required[key] {
			return fmt.Errorf("nodeSelector %s=%s conflicts with %s=%s, which namespace %s requires; remove it",
				key, value, key, required[key], namespace.Name)
		}
	}
	spec.NodeSelector = labels.Merge(required, spec.NodeSelector)
	return nil
}

func restrictTolerations(spec *corev1.PodSpec, namespace *corev1.Namespace) error {
	defaults, err := tolerationsIn(namespace, annotationDefaultTolerations)
	if err != nil {
		return err
	}
	allowed, err := tolerationsIn(namespace, annotationAllowedTolerations)
	if err != nil {
		return err
	}
	spec.Tolerations = append(spec.Tolerations, defaults...)
	for _, t := range spec.Tolerations {
		if len(allowed) > 0 && !slices.ContainsFunc(allowed, func(a corev1.Toleration) bool { return covers(a, t) }) {
			return fmt.Errorf("the toleration of %q goes beyond what namespace %s allows in %s; remove or narrow it",
				cmp.Or(t.Key, "every taint"), namespace.Name, annotationAllowedTolerations)
		}
	}
	return nil
}

func tolerationsIn(namespace *corev1.Namespace, annotation string) ([]corev1.Toleration, error) {
	var tolerations []corev1.Toleration
	if text := namespace.Annotations[annotation]; text != "" {
		if err := json.Unmarshal([]byte(text), &tolerations); err != nil {
			return nil, unreadable(namespace, annotation, err)
		}
	}
	return tolerations, nil
}

// covers reports whether wide tolerates every taint that narrow does, for at least as long.
func covers(wide, narrow corev1.Toleration) bool {
	anyValue := wide.Operator == corev1.TolerationOpExists
	key := wide.Key == narrow.Key || wide.Key == "" && anyValue
	value := anyValue || wide.Value == narrow.Value &&
		cmp.Or(wide.Operator, corev1.TolerationOpEqual) == cmp.Or(narrow.Operator, corev1.TolerationOpEqual)
	effect := wide.Effect == "" || wide.Effect == narrow.Effect
	duration := wide.Effect != corev1.TaintEffectNoExecute || wide.TolerationSeconds == nil ||
		narrow.TolerationSeconds != nil && *narrow.TolerationSeconds <= *wide.TolerationSeconds
	return key && value && effect && duration
}

func unreadable(namespace *corev1.Namespace, annotation string, err error) error {
	return fmt.Errorf("an administrator must repair the annotation %s of namespace %s: %w", annotation, namespace.Name, err)
}
