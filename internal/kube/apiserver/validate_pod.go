package apiserver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/text/suggest"
)

// validateTemplate takes the claims that become volumes, and the restart policies that the
// workload allows if not all.
func validateTemplate(path *field.Path, template *corev1.PodTemplateSpec, claims []corev1.PersistentVolumeClaim, restart ...corev1.RestartPolicy) field.ErrorList {
	errs := validateLabels(path.Child("metadata", "labels"), template.Labels)
	errs = append(errs, validateAnnotations(path.Child("metadata", "annotations"), template.Annotations)...)
	return append(errs, validatePodSpec(path.Child("spec"), &template.Spec, claims, restart...)...)
}

func validatePodSpec(path *field.Path, spec *corev1.PodSpec, claims []corev1.PersistentVolumeClaim, restart ...corev1.RestartPolicy) field.ErrorList {
	if len(restart) == 0 {
		restart = []corev1.RestartPolicy{corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever}
	}
	errs := oneOf(path.Child("restartPolicy"), spec.RestartPolicy, restart...)
	if len(errs) > 0 && spec.RestartPolicy == corev1.RestartPolicyAlways {
		errs[0].Detail += " (Always is the default)"
	}
	errs = append(errs, validateLabels(path.Child("nodeSelector"), spec.NodeSelector)...)
	if len(spec.Containers) == 0 {
		errs = append(errs, field.Required(path.Child("containers"), "list at least one container"))
	}
	volumes, containers := map[string]bool{}, map[string]bool{}
	for i, volume := range spec.Volumes {
		errs = append(errs, validateUniqueName(path.Child("volumes").Index(i), volume.Name, volumes)...)
	}
	for _, claim := range claims {
		volumes[claim.Name] = true
	}
	validateAll := func(path *field.Path, list []corev1.Container) {
		for i := range list {
			errs = append(errs, validateUniqueName(path.Index(i), list[i].Name, containers)...)
			errs = append(errs, validateContainer(path.Index(i), &list[i], volumes)...)
		}
	}
	validateAll(path.Child("containers"), spec.Containers)
	validateAll(path.Child("initContainers"), spec.InitContainers)
	return errs
}

// validateUniqueName adds name to taken.
func validateUniqueName(parent *field.Path, name string, taken map[string]bool) field.ErrorList {
	path := parent.Child("name")
	switch {
	case name == "":
		return field.ErrorList{field.Required(path, "")}
	case taken[name]:
		return field.ErrorList{field.Duplicate(path, name)}
	}
	taken[name] = true
	return dnsLabel.validate(path, "name", name)
}

func validateContainer(path *field.Path, container *corev1.Container, volumes map[string]bool) field.ErrorList {
	errs := oneOf(path.Child("imagePullPolicy"), container.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	if container.Image == "" {
		errs = append(errs, field.Required(path.Child("image"), ""))
	}
	for i, port := range container.Ports {
		errs = append(errs, validatePort(path.Child("ports").Index(i), "containerPort", port.ContainerPort, port.Protocol)...)
	}
	for i, mount := range container.VolumeMounts {
		if !volumes[mount.Name] {
			hint := cmp.Or(suggest.Hint(mount.Name, slices.Collect(maps.Keys(volumes))), "; add it to volumes")
			errs = append(errs, field.Invalid(path.Child("volumeMounts").Index(i).Child("name"), mount.Name, "there is no volume "+show(mount.Name)+hint))
		}
	}
	return append(errs, validateResources(path.Child("resources"), &container.Resources)...)
}

func validateResources(path *field.Path, resources *corev1.ResourceRequirements) (errs field.ErrorList) {
	refuse := func(list string, name corev1.ResourceName, detail string) {
		errs = append(errs, field.Invalid(path.Child(list).Key(string(name)), nil, detail))
	}
	for name, limit := range resources.Limits {
		if problem := resourceProblem(name, limit); problem != "" {
			refuse("limits", name, problem)
		}
	}
	for name, request := range resources.Requests {
		limit, limited := resources.Limits[name]
		exact := isExtended(name) || isHugePages(name)
		switch problem := resourceProblem(name, request); {
		case limited && request.Equal(limit):
			// Anything wrong has been said of the limit, from which a Pod's request may have come.
		case problem != "":
			refuse("requests", name, problem)
		case exact && !limited:
			refuse("requests", name, "cannot be overcommitted; set a limit of "+request.String()+" too")
		case exact:
			refuse("requests", name, fmt.Sprintf("cannot be overcommitted; make the request of %s equal to the limit of %s", &request, &limit))
		case limited && request.Cmp(limit) > 0:
			refuse("requests", name, fmt.Sprintf("%s is above the limit of %s; lower the request or raise the limit", &request, &limit))
		}
	}
	return errs
}

func resourceProblem(name corev1.ResourceName, quantity resource.Quantity) string {
	standard := []string{string(corev1.ResourceCPU), string(corev1.ResourceMemory), string(corev1.ResourceEphemeralStorage)}
	switch {
	case !strings.Contains(string(name), "/") && !isHugePages(name) && !slices.Contains(standard, string(name)):
		return "is not a resource of containers; use cpu, memory, ephemeral-storage or a full name such as nvidia.com/gpu"
	case quantity.Sign() < 0:
		return "must be 0 or more, not " + quantity.String()
	case isExtended(name) && quantity.MilliValue()%1000 != 0:
		return "must be a whole number, not " + quantity.String()
	}
	return ""
}

func isExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}
