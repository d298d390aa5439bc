package runner

import (
	"cmp"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/egress/gateway"
	"github.com/usher-k8s/usher/internal/kube/drain"
	"github.com/usher-k8s/usher/internal/kube/managed"
)

const (
	gatewayLabel = "usher.dev/gateway"
	// poolAnnotation has the pool's namespace and name, which no label value holds.
	poolAnnotation = "usher.dev/gateway-of"

	stateVolume = "state"
	stateDir    = "/var/run/usher"
	// shutdownDelay lets the Service forget a pod before it stops accepting connections.
	shutdownDelay = 5 * time.Second
)

// Pods is what the operator says about every gateway's pods. No tenant has a say in them.
type Pods struct {
	// Replicas defaults to two.
	Replicas          int32                        `json:"replicas,omitempty"`
	Resources         *corev1.ResourceRequirements `json:"resources,omitempty"`
	PriorityClassName string                       `json:"priorityClassName,omitempty"`
	NodeSelector      map[string]string            `json:"nodeSelector,omitempty"`
	Tolerations       []corev1.Toleration          `json:"tolerations,omitempty"`
}

// ownLabels lack the installation's, by which the Kubernetes provider would sweep the Secret and the Service.
func ownLabels() labels.Set {
	return labels.Set{"app.kubernetes.io/name": "usher-gateway", managed.Label: managed.ByUsher}
}

// objects returns a gateway's objects in the order of their creation.
func (d *deployments) objects(pool types.NamespacedName, config []byte, image image) []client.Object {
	name := nameOf(pool)
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{gatewayLabel: name}}
	meta := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: d.Namespace, Name: name, Labels: labels.Merge(ownLabels(), selector.MatchLabels), Annotations: map[string]string{poolAnnotation: pool.String()},
		}
	}
	return []client.Object{
		&corev1.Secret{ObjectMeta: meta(), Data: map[string][]byte{gateway.ConfigKey: config}},
		&corev1.ServiceAccount{ObjectMeta: meta()},
		&rbacv1.Role{ObjectMeta: meta(), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{name}, Verbs: []string{"watch"}},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: meta(),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: d.Namespace, Name: name}},
		},
		&corev1.Service{ObjectMeta: meta(), Spec: corev1.ServiceSpec{
			Selector: selector.MatchLabels,
			Ports:    []corev1.ServicePort{{Name: "proxy", Port: gateway.Port, TargetPort: intstr.FromString("proxy")}},
			// A client then meets the replica that remembers its sessions.
			SessionAffinity: corev1.ServiceAffinityClientIP,
		}},
		&policyv1.PodDisruptionBudget{ObjectMeta: meta(), Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: selector, MaxUnavailable: new(intstr.FromInt32(1)), UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		}},
		&appsv1.Deployment{ObjectMeta: meta(), Spec: appsv1.DeploymentSpec{
			Replicas: new(cmp.Or(d.Pods.Replicas, 2)), Selector: selector, RevisionHistoryLimit: new(int32(1)),
			Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}},
			Template: corev1.PodTemplateSpec{
				// Cluster Autoscaler would otherwise keep a node for the sake of the pod's volume.
				ObjectMeta: metav1.ObjectMeta{Labels: meta().Labels, Annotations: map[string]string{poolAnnotation: pool.String(), drain.SafeToEvict: "true"}},
				Spec:       d.podSpec(name, selector, image),
			},
		}},
	}
}

// podSpec satisfies the restricted Pod Security profile.
func (d *deployments) podSpec(name string, selector *metav1.LabelSelector, image image) corev1.PodSpec {
	spec := corev1.PodSpec{
		ServiceAccountName:            name,
		ImagePullSecrets:              image.pullSecrets,
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64((2*shutdownDelay + gateway.DefaultDrainTimeout).Seconds())),
		PriorityClassName:             d.Pods.PriorityClassName,
		NodeSelector:                  d.Pods.NodeSelector,
		Tolerations:                   d.Pods.Tolerations,
		// Otherwise each dial would first try a vendor's name under all of the cluster's domains.
		DNSConfig:       &corev1.PodDNSConfig{Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("1")}}},
		SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		// The copy of the Secret outlasts a restart of the container, and never reaches a disk.
		Volumes: []corev1.Volume{{Name: stateVolume, VolumeSource: corev1.VolumeSource{
			EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("4Mi"))},
		}}},
		Containers: []corev1.Container{d.container(name, image)},
	}
	for _, key := range []string{corev1.LabelHostname, corev1.LabelTopologyZone} {
		spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: selector, MatchLabelKeys: []string{appsv1.DefaultDeploymentUniqueLabelKey},
		})
	}
	return spec
}

func (d *deployments) container(name string, image image) corev1.Container {
	get := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("metrics")}}
	}
	container := corev1.Container{
		Name: "gateway", Image: image.name, ImagePullPolicy: image.pullPolicy,
		Args: []string{
			"gateway", "--secret=" + d.Namespace + "/" + name, "--config-file=" + stateDir + "/" + gateway.ConfigKey, "--shutdown-delay=" + shutdownDelay.String(),
		},
		Ports:          []corev1.ContainerPort{{Name: "proxy", ContainerPort: gateway.Port}, {Name: "metrics", ContainerPort: gateway.MetricsPort}},
		VolumeMounts:   []corev1.VolumeMount{{Name: stateVolume, MountPath: stateDir}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: get("/readyz"), PeriodSeconds: 2, TimeoutSeconds: 2},
		LivenessProbe:  &corev1.Probe{ProbeHandler: get("/healthz"), TimeoutSeconds: 5, FailureThreshold: 6},
		Resources: *cmp.Or(d.Pods.Resources, &corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Mi")},
		}),
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	// Go then collects harder well before the kernel kills.
	if limit := container.Resources.Limits.Memory().Value(); limit > 0 {
		container.Env = []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: fmt.Sprint(limit / 3 * 2)}}
	}
	return container
}
