package apiserver

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// prepareNew does what the registry of one kind does on a create. It reports whether anything
// outside metadata and status may have changed.
func prepareNew(object metav1.Object) bool {
	switch o := object.(type) {
	case *corev1.Pod:
		return preparePod(o)
	case *batchv1.Job:
		generateJobSelector(o)
	case *appsv1.DaemonSet:
		setTemplateGeneration(o, max(1, templateGeneration(o)))
	case *corev1.Service:
		prepareService(&o.Spec)
	case *corev1.PersistentVolumeClaim:
		mirrorDataSource(&o.Spec)
	case *corev1.PersistentVolume:
		o.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumePending, LastPhaseTransitionTime: fixedTime.DeepCopy()}
	case *corev1.Namespace:
		o.Status.Phase = corev1.NamespaceActive
		setKey(&o.Labels, corev1.LabelMetadataName, o.Name)
		if !slices.Contains(o.Spec.Finalizers, corev1.FinalizerKubernetes) {
			o.Spec.Finalizers = append(o.Spec.Finalizers, corev1.FinalizerKubernetes)
		}
	case *apiextensionsv1.CustomResourceDefinition:
		// This records the stored version in the status that was just cleared.
		apiextensionsv1.SetDefaults_CustomResourceDefinition(o)
		return false
	default:
		return false
	}
	return true
}

// prepareStored keeps what the server wrote into the stored object and no manifest states.
func prepareStored(object, stored metav1.Object) {
	switch o := object.(type) {
	case *corev1.Pod:
		fill(&o.Spec.Resources, sameType(o, stored).Spec.Resources)
	case *batchv1.Job:
		fill(&o.Spec.Selector, sameType(o, stored).Spec.Selector)
		generateJobSelector(o)
	case *appsv1.DaemonSet:
		old := sameType(o, stored)
		generation := templateGeneration(old)
		if !equality.Semantic.DeepEqual(o.Spec.Template, old.Spec.Template) {
			generation++
		}
		setTemplateGeneration(o, generation)
	case *corev1.Service:
		keepAllocations(&o.Spec, &sameType(o, stored).Spec)
	case *corev1.PersistentVolumeClaim:
		mirrorDataSource(&o.Spec)
	case *corev1.Namespace:
		o.Spec.Finalizers = sameType(o, stored).Spec.Finalizers
	case *certificatesv1.CertificateSigningRequest:
		o.Spec = sameType(o, stored).Spec
	}
}

// sameType returns the stored object as the type of the new one, or nil if there is none.
func sameType[T metav1.Object](_ T, stored metav1.Object) T {
	typed, _ := stored.(T)
	return typed
}

func templateGeneration(set *appsv1.DaemonSet) int64 {
	// What does not parse counts as unset.
	generation, _ := strconv.ParseInt(set.Annotations[appsv1.DeprecatedTemplateGeneration], 10, 64)
	return generation
}

func setTemplateGeneration(set *appsv1.DaemonSet, generation int64) {
	setKey(&set.Annotations, appsv1.DeprecatedTemplateGeneration, strconv.FormatInt(generation, 10))
}

// prepareService leaves out addresses, families and node ports, which depend on the cluster.
func prepareService(spec *corev1.ServiceSpec) {
	if spec.Type == corev1.ServiceTypeExternalName {
		return
	}
	if spec.ClusterIP != "" && len(spec.ClusterIPs) == 0 {
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
	if spec.ClusterIP == corev1.ClusterIPNone && len(spec.Selector) == 0 {
		fillPointer(&spec.IPFamilyPolicy, corev1.IPFamilyPolicyRequireDualStack)
	}
	fillPointer(&spec.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack)
}

func keepAllocations(spec, old *corev1.ServiceSpec) {
	if spec.Type == corev1.ServiceTypeExternalName {
		return
	}
	fill(&spec.ClusterIP, old.ClusterIP)
	fill(&spec.IPFamilyPolicy, old.IPFamilyPolicy)
	if len(spec.ClusterIPs) == 0 && spec.ClusterIP == old.ClusterIP {
		spec.ClusterIPs = old.ClusterIPs
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = old.IPFamilies
	}
	prepareService(spec)
	if spec.Type == corev1.ServiceTypeClusterIP {
		return
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		fill(&spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
	for i := range spec.Ports {
		if j := slices.IndexFunc(old.Ports, func(port corev1.ServicePort) bool { return port.Name == spec.Ports[i].Name }); j >= 0 {
			fill(&spec.Ports[i].NodePort, old.Ports[j].NodePort)
		}
	}
}

func mirrorDataSource(spec *corev1.PersistentVolumeClaimSpec) {
	source, ref := spec.DataSource, spec.DataSourceRef
	switch {
	case source != nil && ref == nil:
		switch ptr.Deref(source.APIGroup, "") + "/" + source.Kind {
		case "/PersistentVolumeClaim", "snapshot.storage.k8s.io/VolumeSnapshot":
			spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
		default:
			spec.DataSource = nil
		}
	case source == nil && ref != nil && ptr.Deref(ref.Namespace, "") == "":
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
	}
}
