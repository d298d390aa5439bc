package apiserver

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// validateBuiltIn repeats the checks that catch the most common slips and that no feature gate
// or setting of a server relaxes. stored is nil on a create.
func validateBuiltIn(object, stored metav1.Object) field.ErrorList {
	spec := field.NewPath("spec")
	switch o := object.(type) {
	case *corev1.Pod:
		return validatePodSpec(spec, &o.Spec, nil)
	case *corev1.PodTemplate:
		return validateTemplate(field.NewPath("template"), &o.Template, nil)
	case *corev1.ReplicationController:
		if o.Spec.Template != nil {
			return validateTemplate(spec.Child("template"), o.Spec.Template, nil, corev1.RestartPolicyAlways)
		}
	case *batchv1.Job:
		return append(validateJob(spec, &o.Spec), validateNameLength(o, o.Spec.ManualSelector != nil && *o.Spec.ManualSelector, 63)...)
	case *batchv1.CronJob:
		errs := append(validateJob(spec.Child("jobTemplate", "spec"), &o.Spec.JobTemplate.Spec), validateNameLength(o, stored != nil, 52)...)
		if o.Spec.Schedule == "" {
			errs = append(errs, field.Required(spec.Child("schedule"), `add one, such as "0 3 * * *"`))
		}
		return append(errs, oneOf(spec.Child("concurrencyPolicy"), o.Spec.ConcurrencyPolicy,
			batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)...)
	case *corev1.Service:
		return validateService(spec, &o.Spec)
	case *corev1.ConfigMap:
		return append(validateKeys("data", o.Data), validateKeys("binaryData", o.BinaryData)...)
	case *corev1.Secret:
		return validateKeys("data", o.Data)
	case *apiextensionsv1.CustomResourceDefinition:
		return validateCRD(o)
	}
	if w := replicatedOf(object); w != nil {
		return w.validate(spec, replicatedOf(stored))
	}
	return nil
}

// replicated is what the workloads that keep pods running have in common.
type replicated struct {
	replicas *int32
	selector *metav1.LabelSelector
	template *corev1.PodTemplateSpec
	claims   []corev1.PersistentVolumeClaim
}

func replicatedOf(object metav1.Object) *replicated {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return &replicated{o.Spec.Replicas, o.Spec.Selector, &o.Spec.Template, nil}
	case *appsv1.ReplicaSet:
		return &replicated{o.Spec.Replicas, o.Spec.Selector, &o.Spec.Template, nil}
	case *appsv1.StatefulSet:
		return &replicated{o.Spec.Replicas, o.Spec.Selector, &o.Spec.Template, o.Spec.VolumeClaimTemplates}
	case *appsv1.DaemonSet:
		return &replicated{nil, o.Spec.Selector, &o.Spec.Template, nil}
	}
	return nil
}

func (w *replicated) validate(spec *field.Path, stored *replicated) field.ErrorList {
	errs := notNegative(spec.Child("replicas"), w.replicas)
	// The API server lets an update keep a template that it would not accept today.
	if stored == nil || !equality.Semantic.DeepEqual(w.template, stored.template) {
		errs = append(errs, validateTemplate(spec.Child("template"), w.template, w.claims, corev1.RestartPolicyAlways)...)
	}
	path := spec.Child("selector")
	switch selector, err := metav1.LabelSelectorAsSelector(w.selector); {
	case w.selector == nil || err == nil && selector.Empty():
		errs = append(errs, field.Required(path, "set matchLabels to labels of the template"))
	case stored != nil && !equality.Semantic.DeepEqual(w.selector, stored.selector):
		errs = append(errs, field.Forbidden(path, "cannot change; restore it, or delete the object and create it again"))
	case err != nil && stored == nil:
		errs = append(errs, field.Invalid(path, nil, "is not a valid selector; use valid labels, and In, NotIn, Exists or DoesNotExist with fitting values"))
	case err == nil && !selector.Matches(labels.Set(w.template.Labels)):
		errs = append(errs, field.Invalid(spec.Child("template", "metadata", "labels"), nil,
			fmt.Sprintf("do not match the selector %s; make the two agree", show(selector.String()))))
	}
	return errs
}

func validateJob(path *field.Path, spec *batchv1.JobSpec) field.ErrorList {
	errs := validateTemplate(path.Child("template"), &spec.Template, nil, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	errs = append(errs, notNegative(path.Child("parallelism"), spec.Parallelism)...)
	errs = append(errs, notNegative(path.Child("completions"), spec.Completions)...)
	return append(errs, notNegative(path.Child("backoffLimit"), spec.BackoffLimit)...)
}

func validateNameLength(object metav1.Object, exempt bool, most int) field.ErrorList {
	if exempt || len(object.GetName()) <= most {
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath("metadata", "name"), nil,
		fmt.Sprintf("goes into a label of the pods; shorten it to %d characters", most))}
}

func validateService(path *field.Path, spec *corev1.ServiceSpec) field.ErrorList {
	errs := oneOf(path.Child("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName)
	errs = append(errs, validateLabels(path.Child("selector"), spec.Selector)...)
	if len(spec.Ports) == 0 && spec.ClusterIP != corev1.ClusterIPNone && spec.Type != corev1.ServiceTypeExternalName {
		errs = append(errs, field.Required(path.Child("ports"), "list at least one port"))
	}
	for i, port := range spec.Ports {
		path := path.Child("ports").Index(i)
		if port.Name == "" && len(spec.Ports) > 1 {
			errs = append(errs, field.Required(path.Child("name"), "name each port when there are several"))
		}
		errs = append(errs, validatePort(path, "port", port.Port, port.Protocol)...)
	}
	return errs
}

func validatePort(path *field.Path, name string, number int32, protocol corev1.Protocol) field.ErrorList {
	errs := oneOf(path.Child("protocol"), protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
	if len(validation.IsValidPortNum(int(number))) > 0 {
		errs = append(errs, field.Invalid(path.Child(name), number, fmt.Sprintf("must be from 1 to 65535, not %d", number)))
	}
	return errs
}

func validateKeys[V any](name string, data map[string]V) (errs field.ErrorList) {
	for key := range data {
		if len(validation.IsConfigMapKey(key)) > 0 {
			errs = append(errs, badKey(field.NewPath(name), key, "is not a valid key; use at most 253 letters, digits, '-', '_' and '.'"))
		}
	}
	return errs
}

func notNegative(path *field.Path, number *int32) field.ErrorList {
	if number == nil || *number >= 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, *number, fmt.Sprintf("must be 0 or more, not %d", *number))}
}
