package kubernetes

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/squid"
	"github.com/usher-k8s/usher/internal/kube/drain"
	"github.com/usher-k8s/usher/internal/kube/managed"
)

const (
	defaultImage = "ubuntu/squid:6.6-24.04_beta"
	// memberLabel is how the chart's NetworkPolicy selects the members of pools.
	memberLabel = "usher.dev/pool-member"
	// containerPort needs no privilege, whichever port the Service has.
	containerPort = 3128
	// proxyUser is the user and group `proxy` of Debian and Ubuntu.
	proxyUser = 13
)

func (k *kubernetes) namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: k.Namespace, Labels: map[string]string{
		managed.Label: managed.ByUsher, "pod-security.kubernetes.io/enforce": "restricted",
	}}}
}

// objects returns an instance's objects in the order of their creation.
func (k *kubernetes) objects(spec provider.Spec) (*corev1.Secret, *corev1.Service, *corev1.Pod, error) {
	inPod := spec
	inPod.Port = containerPort
	// Usher's own pod can have any address, and only the cluster can reach the Service.
	inPod.ProbeSources = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
	files, err := squid.Files(inPod)
	if err != nil {
		return nil, nil, nil, err
	}
	labels := func() map[string]string {
		return map[string]string{
			"app.kubernetes.io/name":   "usher-proxy",
			managed.Label:              managed.ByUsher,
			provider.InstallationLabel: k.Installation,
			provider.InstanceLabel:     spec.Name,
		}
	}
	meta := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: k.Namespace, Name: spec.Name, Labels: labels()}
	}
	service := &corev1.Service{ObjectMeta: meta(), Spec: corev1.ServiceSpec{
		Selector: labels(),
		Ports:    []corev1.ServicePort{{Name: "proxy", Port: int32(spec.Port), TargetPort: intstr.FromInt32(containerPort)}},
	}}
	pod := &corev1.Pod{ObjectMeta: meta(), Spec: k.podSpec(spec)}
	pod.Annotations = podAnnotations()
	if spec.Member {
		pod.Labels[memberLabel] = "true"
	}
	return &corev1.Secret{ObjectMeta: meta(), StringData: files, Immutable: new(true)}, service, pod, nil
}

// podAnnotations let Cluster Autoscaler evict a pod whose controller is of a kind that it does not know.
func podAnnotations() map[string]string { return map[string]string{drain.SafeToEvict: "true"} }

// podSpec satisfies the restricted Pod Security profile.
func (k *kubernetes) podSpec(spec provider.Spec) corev1.PodSpec {
	nodes := map[string]string{}
	for label, value := range map[string]string{corev1.LabelTopologyZone: spec.Location, corev1.LabelInstanceTypeStable: spec.Size} {
		if value != "" {
			nodes[label] = value
		}
	}
	return corev1.PodSpec{
		NodeSelector:                 nodes,
		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),
		// A proxy has no use for the cluster's names, and should not reveal which exist.
		DNSPolicy: corev1.DNSDefault,
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(proxyUser)), RunAsGroup: new(int64(proxyUser)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: spec.Name}}}},
		Containers: []corev1.Container{{
			Name:         "squid",
			Image:        k.Image,
			Command:      squid.Command(),
			Ports:        []corev1.ContainerPort{{Name: "proxy", ContainerPort: containerPort}},
			VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: squid.Dir, ReadOnly: true}},
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
				Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
			},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				ReadOnlyRootFilesystem:   new(true),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
}
