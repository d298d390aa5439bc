package apiserver

import (
	"reflect"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// applyDefaults visits each struct in an object, parents first. As in the API server, a default
// belongs to a type, and so applies wherever that type is used.
func applyDefaults(object any) {
	if crd, ok := object.(*apiextensionsv1.CustomResourceDefinition); ok {
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
		return
	}
	visitForDefaults(reflect.ValueOf(object))
}

func visitForDefaults(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		visitForDefaults(value.Elem())
	case reflect.Slice:
		if value.Type().Elem().Kind() == reflect.Struct {
			for i := range value.Len() {
				visitForDefaults(value.Index(i))
			}
		}
	case reflect.Map:
		if value.Type() == reflect.TypeFor[corev1.ResourceList]() && value.CanInterface() {
			list, _ := reflect.TypeAssert[corev1.ResourceList](value)
			for name, quantity := range list {
				quantity.RoundUp(resource.Milli)
				list[name] = quantity
			}
		}
	case reflect.Struct:
		if !value.CanInterface() {
			return
		}
		part := value.Addr().Interface()
		defaultPodPart(part)
		defaultVolumePart(part)
		defaultWorkloadPart(part)
		defaultCorePart(part)
		defaultNetworkPart(part)
		defaultAccessPart(part)
		defaultAdmissionPart(part)
		defaultDevicePart(part)
		for i := range value.NumField() {
			visitForDefaults(value.Field(i))
		}
	}
}

// fill sets a field that has its zero value.
func fill[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

// fillPointer sets a field that is nil.
func fillPointer[T any](field **T, value T) {
	if *field == nil {
		*field = new(value)
	}
}

// fillKey sets a key that is absent.
func fillKey[M ~map[K]V, K comparable, V any](field *M, key K, value V) {
	if _, ok := (*field)[key]; !ok {
		setKey(field, key, value)
	}
}

func setKey[M ~map[K]V, K comparable, V any](field *M, key K, value V) {
	if *field == nil {
		*field = M{}
	}
	(*field)[key] = value
}

func fillResources(field *corev1.ResourceList, from corev1.ResourceList) {
	for name, quantity := range from {
		fillKey(field, name, quantity.DeepCopy())
	}
}

func defaultCorePart(part any) {
	switch p := part.(type) {
	case *corev1.Secret:
		fill(&p.Type, corev1.SecretTypeOpaque)
		for key, value := range p.StringData {
			setKey(&p.Data, key, []byte(value))
		}
		p.StringData = nil
	case *corev1.Namespace:
		fill(&p.Status.Phase, corev1.NamespaceActive)
		if p.Name != "" {
			setKey(&p.Labels, corev1.LabelMetadataName, p.Name)
		}
	case *corev1.NodeStatus:
		if p.Allocatable == nil {
			p.Allocatable = p.Capacity.DeepCopy()
		}
	case *corev1.LimitRangeItem:
		if p.Type == corev1.LimitTypeContainer {
			fillResources(&p.Default, p.Max)
			fillResources(&p.DefaultRequest, p.Default)
			fillResources(&p.DefaultRequest, p.Min)
		}
	case *corev1.PersistentVolume:
		fill(&p.Status.Phase, corev1.VolumePending)
		fill(&p.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		fillPointer(&p.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	case *corev1.PersistentVolumeClaim:
		fill(&p.Status.Phase, corev1.ClaimPending)
	case *corev1.PersistentVolumeClaimSpec:
		fillPointer(&p.VolumeMode, corev1.PersistentVolumeFilesystem)
	case *schedulingv1.PriorityClass:
		fillPointer(&p.PreemptionPolicy, corev1.PreemptLowerPriority)
	case *apiServiceReference:
		fillPointer(&p.Port, 443)
	}
}

func defaultNetworkPart(part any) {
	switch p := part.(type) {
	case *corev1.ServiceSpec:
		defaultService(p)
	case *corev1.ServicePort:
		fill(&p.Protocol, corev1.ProtocolTCP)
		if p.TargetPort.IntVal == 0 && p.TargetPort.StrVal == "" {
			p.TargetPort = intstr.FromInt32(p.Port)
		}
	case *corev1.EndpointPort:
		fill(&p.Protocol, corev1.ProtocolTCP)
	case *discoveryv1.EndpointPort:
		fillPointer(&p.Name, "")
		fillPointer(&p.Protocol, corev1.ProtocolTCP)
	case *networkingv1.NetworkPolicyPort:
		fillPointer(&p.Protocol, corev1.ProtocolTCP)
	case *networkingv1.NetworkPolicySpec:
		if len(p.PolicyTypes) == 0 {
			p.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
			if len(p.Egress) > 0 {
				p.PolicyTypes = append(p.PolicyTypes, networkingv1.PolicyTypeEgress)
			}
		}
	case *networkingv1.IngressClassParametersReference:
		fillPointer(&p.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
	}
}

func defaultService(spec *corev1.ServiceSpec) {
	fill(&spec.Type, corev1.ServiceTypeClusterIP)
	fill(&spec.SessionAffinity, corev1.ServiceAffinityNone)
	switch spec.SessionAffinity {
	case corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		fillPointer(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		fillPointer(&spec.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		fillPointer(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	if spec.Type == corev1.ServiceTypeExternalName {
		return
	}
	fillPointer(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	if spec.Type != corev1.ServiceTypeClusterIP || len(spec.ExternalIPs) > 0 {
		fill(&spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		fillPointer(&spec.AllocateLoadBalancerNodePorts, true)
	}
}

func defaultAccessPart(part any) {
	switch p := part.(type) {
	case *rbacv1.RoleRef:
		fill(&p.APIGroup, rbacv1.GroupName)
	case *rbacv1.Subject:
		if p.Kind == rbacv1.UserKind || p.Kind == rbacv1.GroupKind {
			fill(&p.APIGroup, rbacv1.GroupName)
		}
	case *flowcontrolv1.FlowSchemaSpec:
		fill(&p.MatchingPrecedence, 1000)
	case *flowcontrolv1.ExemptPriorityLevelConfiguration:
		fillPointer(&p.NominalConcurrencyShares, 0)
		fillPointer(&p.LendablePercent, 0)
	case *flowcontrolv1.LimitedPriorityLevelConfiguration:
		fillPointer(&p.NominalConcurrencyShares, 30)
		fillPointer(&p.LendablePercent, 0)
	case *flowcontrolv1.QueuingConfiguration:
		fill(&p.HandSize, 8)
		fill(&p.Queues, 64)
		fill(&p.QueueLengthLimit, 50)
	}
}

func defaultAdmissionPart(part any) {
	switch p := part.(type) {
	case *admissionv1.ValidatingWebhook:
		fillPointer(&p.FailurePolicy, admissionv1.Fail)
		fillPointer(&p.TimeoutSeconds, 10)
		defaultMatching(&p.MatchPolicy, &p.NamespaceSelector, &p.ObjectSelector)
	case *admissionv1.MutatingWebhook:
		fillPointer(&p.FailurePolicy, admissionv1.Fail)
		fillPointer(&p.TimeoutSeconds, 10)
		fillPointer(&p.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
		defaultMatching(&p.MatchPolicy, &p.NamespaceSelector, &p.ObjectSelector)
	case *admissionv1.MatchResources:
		defaultMatching(&p.MatchPolicy, &p.NamespaceSelector, &p.ObjectSelector)
	case *admissionv1.Rule:
		fillPointer(&p.Scope, admissionv1.AllScopes)
	case *admissionv1.ServiceReference:
		fillPointer(&p.Port, 443)
	case *admissionv1.ValidatingAdmissionPolicySpec:
		fillPointer(&p.FailurePolicy, admissionv1.Fail)
	case *admissionv1.MutatingAdmissionPolicySpec:
		fillPointer(&p.FailurePolicy, admissionv1.Fail)
	}
}

func defaultMatching(policy **admissionv1.MatchPolicyType, namespaces, objects **metav1.LabelSelector) {
	fillPointer(policy, admissionv1.Equivalent)
	fillPointer(namespaces, metav1.LabelSelector{})
	fillPointer(objects, metav1.LabelSelector{})
}

func defaultDevicePart(part any) {
	switch p := part.(type) {
	case *storagev1.StorageClass:
		fillPointer(&p.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
		fillPointer(&p.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	case *storagev1.CSIDriverSpec:
		fillPointer(&p.AttachRequired, true)
		fillPointer(&p.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
		for _, flag := range []**bool{&p.PodInfoOnMount, &p.StorageCapacity, &p.RequiresRepublish, &p.SELinuxMount, &p.PreventPodSchedulingIfMissing} {
			fillPointer(flag, false)
		}
		if len(p.VolumeLifecycleModes) == 0 {
			p.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
		}
	case *resourcev1.ExactDeviceRequest:
		defaultDeviceCount(&p.AllocationMode, &p.Count)
	case *resourcev1.DeviceSubRequest:
		defaultDeviceCount(&p.AllocationMode, &p.Count)
	case *resourcev1.DeviceToleration:
		fill(&p.Operator, resourcev1.DeviceTolerationOpEqual)
	}
}

func defaultDeviceCount(mode *resourcev1.DeviceAllocationMode, count *int64) {
	fill(mode, resourcev1.DeviceAllocationModeExactCount)
	if *mode == resourcev1.DeviceAllocationModeExactCount {
		fill(count, 1)
	}
}
