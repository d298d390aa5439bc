package apiserver

import (
	// A digest parses only if its algorithm is linked in.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"iter"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

func defaultPodPart(part any) {
	switch p := part.(type) {
	case *corev1.Pod:
		defaultPodOnly(&p.Spec)
	case *corev1.PodSpec:
		fill(&p.ServiceAccountName, p.DeprecatedServiceAccount)
		p.DeprecatedServiceAccount = p.ServiceAccountName
		fill(&p.DNSPolicy, corev1.DNSClusterFirst)
		fill(&p.RestartPolicy, corev1.RestartPolicyAlways)
		fill(&p.SchedulerName, corev1.DefaultSchedulerName)
		fillPointer(&p.SecurityContext, corev1.PodSecurityContext{})
		fillPointer(&p.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	case *corev1.Container:
		defaultContainer(p)
	case *corev1.EphemeralContainerCommon:
		defaultContainer((*corev1.Container)(p))
	case *corev1.ContainerPort:
		fill(&p.Protocol, corev1.ProtocolTCP)
	case *corev1.Probe:
		fill(&p.TimeoutSeconds, 1)
		fill(&p.PeriodSeconds, 10)
		fill(&p.SuccessThreshold, 1)
		fill(&p.FailureThreshold, 3)
	case *corev1.HTTPGetAction:
		fill(&p.Path, "/")
		fill(&p.Scheme, corev1.URISchemeHTTP)
	case *corev1.GRPCAction:
		fillPointer(&p.Service, "")
	case *corev1.ObjectFieldSelector:
		fill(&p.APIVersion, "v1")
	case *corev1.FileKeySelector:
		fillPointer(&p.Optional, false)
	}
}

// defaultPodOnly sets what a template does not get.
func defaultPodOnly(spec *corev1.PodSpec) {
	fillPointer(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if grace := spec.TerminationGracePeriodSeconds; grace != nil && *grace < 0 {
		*grace = 1
	}
	for container := range containersOf(spec) {
		fillResources(&container.Resources.Requests, container.Resources.Limits)
		if spec.HostNetwork {
			for i, port := range container.Ports {
				fill(&container.Ports[i].HostPort, port.ContainerPort)
			}
		}
	}
}

// containersOf leaves out ephemeral containers, which no new pod has.
func containersOf(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				if !yield(&containers[i]) {
					return
				}
			}
		}
	}
}

func defaultContainer(container *corev1.Container) {
	if container.ImagePullPolicy == "" {
		container.ImagePullPolicy = pullPolicy(container.Image)
	}
	fill(&container.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	fill(&container.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
}

// pullPolicy is Always for an image that parses and means the latest tag.
func pullPolicy(image string) corev1.PullPolicy {
	// Parsing is slow, and most images plainly have another tag or a digest.
	if name := image[strings.LastIndexByte(image, '/')+1:]; strings.Contains(name, ":") && !strings.Contains(name, ":latest") {
		return corev1.PullIfNotPresent
	}
	if named, err := reference.ParseNormalizedNamed(image); err == nil {
		if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok && tagged.Tag() == "latest" {
			return corev1.PullAlways
		}
	}
	return corev1.PullIfNotPresent
}

func defaultVolumePart(part any) {
	switch p := part.(type) {
	case *corev1.VolumeSource:
		fill(p, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	case *corev1.ImageVolumeSource:
		fill(&p.PullPolicy, pullPolicy(p.Reference))
	case *corev1.HostPathVolumeSource:
		fillPointer(&p.Type, corev1.HostPathUnset)
	case *corev1.SecretVolumeSource:
		fillPointer(&p.DefaultMode, corev1.SecretVolumeSourceDefaultMode)
	case *corev1.ConfigMapVolumeSource:
		fillPointer(&p.DefaultMode, corev1.ConfigMapVolumeSourceDefaultMode)
	case *corev1.DownwardAPIVolumeSource:
		fillPointer(&p.DefaultMode, corev1.DownwardAPIVolumeSourceDefaultMode)
	case *corev1.ProjectedVolumeSource:
		fillPointer(&p.DefaultMode, corev1.ProjectedVolumeSourceDefaultMode)
	case *corev1.ServiceAccountTokenProjection:
		fillPointer(&p.ExpirationSeconds, 3600)
	case *corev1.ISCSIVolumeSource:
		fill(&p.ISCSIInterface, "default")
	case *corev1.ISCSIPersistentVolumeSource:
		fill(&p.ISCSIInterface, "default")
	case *corev1.RBDVolumeSource:
		defaultRBD(&p.RBDPool, &p.RadosUser, &p.Keyring)
	case *corev1.RBDPersistentVolumeSource:
		defaultRBD(&p.RBDPool, &p.RadosUser, &p.Keyring)
	case *corev1.ScaleIOVolumeSource:
		fill(&p.StorageMode, "ThinProvisioned")
		fill(&p.FSType, "xfs")
	case *corev1.ScaleIOPersistentVolumeSource:
		fill(&p.StorageMode, "ThinProvisioned")
		fill(&p.FSType, "xfs")
	case *corev1.AzureDiskVolumeSource:
		fillPointer(&p.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		fillPointer(&p.Kind, corev1.AzureSharedBlobDisk)
		fillPointer(&p.FSType, "ext4")
		fillPointer(&p.ReadOnly, false)
	}
}

func defaultRBD(pool, user, keyring *string) {
	fill(pool, "rbd")
	fill(user, "admin")
	fill(keyring, "/etc/ceph/keyring")
}

// defaultPodLevelResources completes spec.resources from the containers. The API server does this
// after mutation, so that containers which webhooks add are counted.
func defaultPodLevelResources(pod *corev1.Pod) {
	own := pod.Spec.Resources
	if own == nil || len(own.Requests)+len(own.Limits) == 0 {
		return
	}
	limits := resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{})
	for name, quantity := range limits {
		if _, requested := own.Requests[name]; isHugePages(name) && !requested {
			fillKey(&own.Limits, name, quantity)
		}
	}
	for name, quantity := range resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory {
			fillKey(&own.Requests, name, quantity)
		}
	}
	for name, quantity := range own.Limits {
		if resourcehelper.IsSupportedPodLevelResource(name) {
			fillKey(&own.Requests, name, quantity)
		}
	}
	for name, request := range own.Requests {
		if resourcehelper.IsSupportedPodLevelResource(name) && allLimit(&pod.Spec, name) {
			limit := limits[name]
			if request.Cmp(limit) > 0 {
				limit = request
			}
			fillKey(&own.Limits, name, limit)
		}
	}
}

func allLimit(spec *corev1.PodSpec, name corev1.ResourceName) bool {
	for container := range containersOf(spec) {
		if _, ok := container.Resources.Limits[name]; !ok {
			return false
		}
	}
	return true
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}
