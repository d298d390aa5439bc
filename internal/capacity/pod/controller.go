package pod

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/kubernetes/pkg/controller"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// generated stands for whatever a controller or the API server picks at random or by a hash. It is the
// same for every template, so that an edit changes nothing in the pod but what was edited.
const generated = "xxxxx"

// controllers has, for each built-in kind that owns pods, its service account and what it adds to a pod.
// Kubernetes keeps the last part private for StatefulSets and Jobs, and test/parity holds these to it.
var controllers = map[string]struct {
	account string
	add     func(p *corev1.Pod, owner *metav1.OwnerReference, spec map[string]any)
}{
	"ReplicaSet":            {"replicaset-controller", nil},
	"ReplicationController": {"replication-controller", nil},
	"StatefulSet":           {"statefulset-controller", addStatefulSetIdentity},
	"DaemonSet":             {"daemon-set-controller", addDaemonSetScheduling},
	"Job":                   {"job-controller", addJobTracking},
	// Any controller may make a PodTemplate's pods. Naming the usual one gives them the same defaults whoever asks.
	"PodTemplate": {"job-controller", nil},
}

// ownerSuffixes are what a controller adds to its workload's name to name the pods' owner. A CronJob's
// is the scheduled time in minutes.
var ownerSuffixes = map[schema.GroupKind]string{
	{Group: appsv1.GroupName, Kind: "Deployment"}: "-" + generated,
	{Group: batchv1.GroupName, Kind: "CronJob"}:   "-30000000",
}

func generateName(prefix string) string {
	return prefix[:min(len(prefix), names.MaxGeneratedNameLength)] + generated
}

func (k *WorkloadKind) ownerKind() string { return cmp.Or(k.owner[1], k.Kind) }

func (k *WorkloadKind) creator() *authenticationv1.UserInfo {
	known, ok := controllers[k.ownerKind()]
	if !ok || k.isNamesake() {
		return nil
	}
	return &authenticationv1.UserInfo{
		Username: serviceaccount.MakeUsername(metav1.NamespaceSystem, known.account),
		Groups:   append(serviceaccount.MakeGroupNames(metav1.NamespaceSystem), user.AllAuthenticated),
	}
}

// isNamesake is true for a custom kind that makes its own pods, whatever built-in kind it is named after.
func (k *WorkloadKind) isNamesake() bool { return k.owner[1] == "" && strings.Contains(k.Group, ".") }

// Created returns the first pod that the workload's controller would send to the API server.
func (s Source) Created(namespace string) (*corev1.Pod, error) {
	created, _, err := s.create(namespace)
	return created, err
}

// create is Created, with the template's fields that this version of Kubernetes does not know.
func (s Source) create(namespace string) (_ *corev1.Pod, unknownFields map[string]any, err error) {
	template, decodeTemplate := &corev1.PodTemplateSpec{}, decode
	if s.wasTyped {
		decodeTemplate = decodeParsed
	}
	if unknownFields, err = decodeTemplate(s.Template.Content, template); err != nil {
		return nil, nil, err
	}
	workload := &unstructured.Unstructured{Object: s.Workload}
	owner := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Name: cmp.Or(workload.GetName(), strings.TrimSuffix(workload.GetGenerateName(), "-")), UID: workload.GetUID(),
	}}
	owner.Name += ownerSuffixes[s.Kind.GroupKind]
	var ref *metav1.OwnerReference
	if s.Kind.Kind != "PodTemplate" {
		ref = metav1.NewControllerRef(owner, schema.FromAPIVersionAndKind(cmp.Or(s.Kind.owner[0], workload.GetAPIVersion()), s.Kind.ownerKind()))
	}
	p, err := controller.GetPodFromTemplate(template, owner, ref)
	if err != nil {
		return nil, nil, err
	}
	p.Namespace, p.Name = namespace, generateName(p.GenerateName)
	if s.Kind.owner == replicaSet {
		p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = generated
	}
	if add := controllers[s.Kind.ownerKind()].add; add != nil && !s.Kind.isNamesake() {
		// The owner's spec is what holds the template.
		spec, _ := s.Template.Path[:len(s.Template.Path)-1].Get(s.Workload).(map[string]any)
		add(p, ref, spec)
	}
	return p, unknownFields, nil
}

// read fills typed from a spec, as far as that fits. The API server refuses one that does not.
func read(spec map[string]any, typed any) {
	_ = quantity.FromUnstructured(spec, typed)
}

func addStatefulSetIdentity(p *corev1.Pod, owner *metav1.OwnerReference, content map[string]any) {
	var spec struct {
		ServiceName          string                         `json:"serviceName"`
		Ordinals             appsv1.StatefulSetOrdinals     `json:"ordinals"`
		VolumeClaimTemplates []metav1.PartialObjectMetadata `json:"volumeClaimTemplates"`
	}
	read(content, &spec)
	ordinal := strconv.Itoa(int(spec.Ordinals.Start))
	p.Name = owner.Name + "-" + ordinal
	p.Spec.Hostname, p.Spec.Subdomain = p.Name, spec.ServiceName
	p.Labels[appsv1.StatefulSetPodNameLabel], p.Labels[appsv1.PodIndexLabel] = p.Name, ordinal
	p.Labels[appsv1.StatefulSetRevisionLabel] = owner.Name + "-" + generated

	var claims []corev1.Volume
	for _, claim := range spec.VolumeClaimTemplates {
		p.Spec.Volumes = slices.DeleteFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
		claims = append(claims, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + p.Name},
		}})
	}
	p.Spec.Volumes = append(claims, p.Spec.Volumes...)
}

func addDaemonSetScheduling(p *corev1.Pod, _ *metav1.OwnerReference, _ map[string]any) {
	template := daemonutil.CreatePodTemplate(corev1.PodTemplateSpec{ObjectMeta: p.ObjectMeta, Spec: p.Spec}, new(int64(1)), generated)
	p.Labels, p.Spec = template.Labels, template.Spec
	p.Spec.Affinity = daemonutil.ReplaceDaemonSetPodNodeNameNodeAffinity(p.Spec.Affinity, generated)
}

func addJobTracking(p *corev1.Pod, owner *metav1.OwnerReference, content map[string]any) {
	var spec struct {
		ManualSelector *bool                  `json:"manualSelector"`
		CompletionMode batchv1.CompletionMode `json:"completionMode"`
	}
	read(content, &spec)
	if !ptr.Deref(spec.ManualSelector, false) {
		p.Labels = labels.Merge(labels.Set{
			batchv1.JobNameLabel: owner.Name, "job-name": owner.Name, batchv1.ControllerUidLabel: string(owner.UID), "controller-uid": string(owner.UID),
		}, p.Labels)
	}
	if !slices.Contains(p.Finalizers, batchv1.JobTrackingFinalizer) {
		p.Finalizers = append(p.Finalizers, batchv1.JobTrackingFinalizer)
	}
	if spec.CompletionMode != batchv1.IndexedCompletion {
		return
	}
	p.Labels[batchv1.JobCompletionIndexAnnotation], p.Annotations[batchv1.JobCompletionIndexAnnotation] = "0", "0"
	p.GenerateName = owner.Name[:min(len(owner.Name), names.MaxGeneratedNameLength-len("-0-"))] + "-0-"
	p.Spec.Hostname, p.Name = owner.Name+"-0", generateName(p.GenerateName)
	index := corev1.EnvVar{Name: "JOB_COMPLETION_INDEX", ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: fmt.Sprintf("metadata.labels['%s']", batchv1.JobCompletionIndexAnnotation)},
	}}
	for _, containers := range [][]corev1.Container{p.Spec.InitContainers, p.Spec.Containers} {
		for i := range containers {
			if !slices.ContainsFunc(containers[i].Env, func(v corev1.EnvVar) bool { return v.Name == index.Name }) {
				containers[i].Env = append(containers[i].Env, *index.DeepCopy())
			}
		}
	}
}
