package main

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// newPod is the same for the same arguments, and meets every policy. At size 1 it has about 3 KB
// of JSON; size multiplies its containers and volumes.
func newPod(number, size int) *corev1.Pod {
	random := rand.New(rand.NewPCG(uint64(number), 1))
	app := appName(random.IntN(apps))
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("%s-%d-%d", app, size, number), Namespace: metav1.NamespaceDefault,
			Labels: map[string]string{
				"app.kubernetes.io/name": app, "app.kubernetes.io/version": fmt.Sprint("1.", random.IntN(50)),
				"pod-template-hash": fmt.Sprintf("%08x", random.Uint32()),
			},
			Annotations: map[string]string{"prometheus.io/scrape": "true", "checksum/config": fmt.Sprintf("%016x", random.Uint64())},
		},
		Spec: corev1.PodSpec{
			ServiceAccountName: app,
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
	for i := range size {
		config, cache := fmt.Sprint("config-", i), fmt.Sprint("cache-", i)
		pod.Spec.Volumes = append(pod.Spec.Volumes,
			corev1.Volume{Name: cache, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			corev1.Volume{Name: config, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: app}}})
		mounts := []corev1.VolumeMount{{Name: cache, MountPath: "/cache"}, {Name: config, MountPath: "/etc/config", ReadOnly: true}}
		for range 1 + random.IntN(3) {
			pod.Spec.Containers = append(pod.Spec.Containers, serving(random, len(pod.Spec.Containers), mounts))
		}
		if random.IntN(2) == 0 {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, newContainer(random, fmt.Sprint("prepare-", i), mounts))
		}
	}
	return pod
}

func newContainer(random *rand.Rand, name string, mounts []corev1.VolumeMount) corev1.Container {
	memory := *resource.NewQuantity(int64(1+random.IntN(16))<<27, resource.BinarySI)
	c := corev1.Container{
		Name: name, Image: fmt.Sprintf("example.com/team/%s:1.%d.0", name, random.IntN(50)), VolumeMounts: mounts,
		Args: []string{"--config=/etc/config/config.yaml", fmt.Sprint("--workers=", 1+random.IntN(32))},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: memory},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: memory},
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), RunAsUser: new(int64(1000 + random.IntN(1000))),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	if random.IntN(4) == 0 {
		c.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_BIND_SERVICE"}
	}
	for i := range 5 + random.IntN(8) {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: fmt.Sprintf("%016x", random.Uint64())})
	}
	return c
}

func serving(random *rand.Rand, number int, mounts []corev1.VolumeMount) corev1.Container {
	c, port := newContainer(random, fmt.Sprint("server-", number), mounts), int32(8000+number)
	c.Ports = []corev1.ContainerPort{{ContainerPort: port}}
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromInt32(port)}}}
	return c
}

// breaking returns a valid pod that breaks a rule, and that only the policy of that name judges.
func breaking(rule, policy string) *corev1.Pod {
	pod := newPod(0, 1)
	pod.Name, pod.Labels[onlyLabel] = "bad", policy
	pod.Spec.Containers, pod.Spec.InitContainers = pod.Spec.Containers[:1], nil
	spec, container := &pod.Spec, &pod.Spec.Containers[0]
	switch security := container.SecurityContext; rule {
	case "allowPrivilegeEscalation", "privileged":
		security.AllowPrivilegeEscalation, security.Privileged = nil, new(true)
	case "appArmorProfile":
		security.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	case "capabilities_restricted":
		security.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
	case "hostNamespaces", "hostPorts", "windowsHostProcess":
		spec.HostNetwork, security.WindowsOptions = true, &corev1.WindowsSecurityContextOptions{HostProcess: new(true)}
		container.Ports[0].HostPort = container.Ports[0].ContainerPort
	case "hostProbesAndHostLifecycle":
		container.ReadinessProbe.HTTPGet.Host = "other.example.com"
	case "procMount_restricted":
		spec.HostUsers, security.ProcMount = new(false), new(corev1.UnmaskedProcMount)
	case "restrictedVolumes", "hostPathVolumes":
		spec.Volumes[0].VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}
	case "runAsNonRoot", "runAsUser":
		security.RunAsNonRoot, security.RunAsUser = new(false), new(int64(0))
	case "seccompProfile_restricted":
		spec.SecurityContext.SeccompProfile.Type = corev1.SeccompProfileTypeUnconfined
	case "seLinuxOptions":
		security.SELinuxOptions = &corev1.SELinuxOptions{Type: "spc_t"}
	case "sysctls":
		spec.SecurityContext.Sysctls = []corev1.Sysctl{{Name: "kernel.msgmax", Value: "1"}}
	}
	return pod
}

// apps is how many applications the pods belong to. Each has a service account.
const apps = 100

func appName(number int) string { return fmt.Sprint("service-", number) }
