// Package placeholder turns the pod sets of a request into pods that run
// nothing but that the scheduler places as it would the real ones.
package placeholder

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/drain"
)

// nobody is the user that the pause image is built to run as.
const nobody = 65535

// Options are the operator's choices, the same for every placeholder.
type Options struct {
	Namespace     string
	Image         string
	PriorityClass string
}

// Request is all that decides what one request's placeholders look like.
type Request struct {
	Owner Owner
	// Namespace is the request's own.
	Namespace *corev1.Namespace
	// Sets have, in place of each template, that of the pod which it becomes.
	Sets []pod.Set
	// HandedOver says, by index, which pod sets have real pods in place of some placeholders.
	HandedOver []bool
}

// Pod returns the placeholder for the pod set at index, complete but for its
// name and the Reach of its volumes. An error says why the set cannot be reserved as it is written.
func (r Request) Pod(index int, o Options) (*corev1.Pod, error) {
	template := r.Sets[index].Template.DeepCopy()
	peers := peers{namespace: r.Namespace.Name, namespaceLabels: r.Namespace.Labels, sets: r.Sets}
	if problems := peers.unsupported(template); len(problems) > 0 {
		return nil, errors.New(strings.Join(problems, "; "))
	}
	affinity := rewriter{peers: peers, owner: r.Owner, own: template.Labels, handedOver: r.HandedOver}
	pod := r.Owner.barePod(&template.Spec, o)
	pod.Labels[labelPodSet] = strconv.Itoa(index)
	pod.Spec.NodeSelector, pod.Spec.Tolerations = template.Spec.NodeSelector, template.Spec.Tolerations
	pod.Spec.Affinity = affinity.affinity(template.Spec.Affinity)
	pod.Spec.TopologySpreadConstraints = affinity.spread(template.Spec.TopologySpreadConstraints)
	if err := restrict(&pod.Spec, r.Namespace); err != nil {
		return nil, err
	}
	return pod, nil
}

// barePod returns a pod that takes as much room as spec, and may go to any node.
func (o Owner) barePod(spec *corev1.PodSpec, options Options) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: options.Namespace,
			Labels:    map[string]string{labelRequest: string(o.UID)},
			Annotations: map[string]string{
				annotationRequest: o.Key.String(),
				// An autoscaler must not remove a node that holds nothing but a reservation.
				"karpenter.sh/do-not-disrupt": "true",
				drain.SafeToEvict:             "false",
			},
		},
		Spec: corev1.PodSpec{
			Containers:                    []corev1.Container{container(spec, options.Image)},
			PriorityClassName:             options.PriorityClass,
			PreemptionPolicy:              ptr.To(corev1.PreemptNever),
			TerminationGracePeriodSeconds: ptr.To[int64](0),
			AutomountServiceAccountToken:  ptr.To(false),
			EnableServiceLinks:            ptr.To(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   ptr.To(true),
				RunAsUser:      ptr.To[int64](nobody),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
}

// container asks for what all of spec's containers and its overhead add up to.
func container(spec *corev1.PodSpec, image string) corev1.Container {
	requests := pod.Requests(spec)
	// Devices and huge pages are valid only with an equal limit. The rest need none.
	limits := requests.DeepCopy()
	maps.DeleteFunc(limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
	})
	return corev1.Container{
		Name:      "placeholder",
		Image:     image,
		Resources: corev1.ResourceRequirements{Requests: requests, Limits: limits},
		Ports:     hostPorts(spec),
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: ptr.To(false),
			ReadOnlyRootFilesystem:   ptr.To(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

// hostPorts leaves out init containers that exit, as the scheduler does.
func hostPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool {
		return ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
	})
	var ports []corev1.ContainerPort
	for _, c := range slices.Concat(sidecars, spec.Containers) {
		for _, port := range c.Ports {
			port.Name, port.ContainerPort = "", port.HostPort
			if port.HostPort != 0 && !slices.Contains(ports, port) {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
