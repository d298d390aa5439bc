package pod

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/admission"
	quota "k8s.io/apiserver/pkg/quota/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/pkg/apis/core"
	corev1defaults "k8s.io/kubernetes/pkg/apis/core/v1"
	corevalidation "k8s.io/kubernetes/pkg/apis/core/validation"
	schedulingv1helpers "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	"k8s.io/kubernetes/plugin/pkg/admission/defaulttolerationseconds"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
	"k8s.io/kubernetes/plugin/pkg/admission/priority"
	"k8s.io/kubernetes/plugin/pkg/admission/runtimeclass"
	"k8s.io/kubernetes/plugin/pkg/admission/serviceaccount"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",resources=limitranges,verbs=list
// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=get
// +kubebuilder:rbac:groups=node.k8s.io,resources=runtimeclasses,verbs=get
// +kubebuilder:rbac:groups=scheduling.k8s.io,resources=priorityclasses,verbs=get;list
// +kubebuilder:rbac:roleName=usher-webhooks,groups="",resources=serviceaccounts,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=scheduling.k8s.io,resources=priorityclasses,verbs=get;list;watch

// Reads are what a Factory looks up to complete a pod, and to count its devices.
var Reads = []schema.GroupResource{
	corev1.Resource("limitranges"), corev1.Resource("serviceaccounts"), schedulingv1.Resource("priorityclasses"), nodev1.Resource("runtimeclasses"),
	resourcev1.Resource("deviceclasses"), resourcev1.Resource("resourceclaims"), resourcev1.Resource("resourceclaimtemplates"),
}

// tokenVolume is the volume that the ServiceAccount plugin adds.
const tokenVolume = serviceaccount.ServiceAccountVolumeName + "-" + generated

// runPlugins runs the API server's default admission plugins that change pods, in its order. It notes
// their gaps and refusals in result.
func (f *Factory) runPlugins(ctx context.Context, p *core.Pod, result *Pod, readAccount bool) error {
	result.Gaps, result.Refusals = nil, nil
	refuse := func(err error) {
		if err != nil {
			result.Refusals = append(result.Refusals, err)
		}
	}

	var ranges corev1.LimitRangeList
	if err := f.Reader.List(ctx, &ranges, client.InNamespace(f.Namespace)); err != nil {
		return fmt.Errorf("listing the LimitRanges of namespace %s: %w", f.Namespace, err)
	}
	if ranges.Items = slices.DeleteFunc(ranges.Items, wouldBeRefused); len(ranges.Items) > 0 {
		refuse(limitranger.PodMutateLimitFunc(largestDefaults(ranges.Items), p))
	}

	runtime, err := f.runtimeClass(ctx, p, &result.Gaps)
	if err != nil {
		return err
	}
	informers := &informerFactory{
		accounts:   serviceAccountInformers{object: f.serviceAccount(ctx, p, readAccount, &result.Gaps)},
		priorities: priorityClassInformers{objects: f.priorityClasses(ctx, p, &result.Gaps)},
		runtimes:   runtimeClassInformers{object: runtime},
	}
	accounts, priorities := serviceaccount.NewServiceAccount(), priority.NewPlugin()
	tolerations, runtimes := defaulttolerationseconds.NewDefaultTolerationSeconds(), runtimeclass.NewRuntimeClass()
	accounts.SetExternalKubeInformerFactory(informers)
	priorities.SetExternalKubeInformerFactory(informers)
	runtimes.SetExternalKubeInformerFactory(informers)
	tolerations.InspectFeatureGates(utilfeature.DefaultFeatureGate)

	written := len(p.Spec.Volumes)
	attributes := admission.NewAttributesRecord(p, nil, corev1.SchemeGroupVersion.WithKind("Pod"), f.Namespace, p.Name,
		corev1.SchemeGroupVersion.WithResource("pods"), "", admission.Create, &metav1.CreateOptions{}, false, nil)
	for _, plugin := range []admission.MutationInterface{accounts, priorities, tolerations, runtimes} {
		refuse(plugin.Admit(ctx, attributes, nil))
	}
	if len(p.Spec.Volumes) > written {
		renameVolume(&p.Spec, &p.Spec.Volumes[written], tokenVolume)
	}
	for i := range ranges.Items {
		if err := limitranger.PodValidateLimitFunc(&ranges.Items[i], p); err != nil {
			refuse(admission.NewForbidden(attributes, err))
		}
	}
	return nil
}

// wouldBeRefused is true for a LimitRange from a file or a Work whose spec no API server would store.
func wouldBeRefused(limitRange corev1.LimitRange) bool {
	if limitRange.ResourceVersion != "" {
		return false
	}
	defaulted, internal := limitRange.DeepCopy(), &core.LimitRange{}
	defaulted.ObjectMeta = metav1.ObjectMeta{Namespace: "any", Name: "any"}
	corev1defaults.SetObjectDefaults_LimitRange(defaulted)
	err := corev1defaults.Convert_v1_LimitRange_To_core_LimitRange(defaulted, internal, nil)
	return err != nil || len(corevalidation.ValidateLimitRange(internal)) > 0
}

// largestDefaults joins LimitRanges. Where they disagree the API server may take any of them, and a
// demand must not come out too low.
func largestDefaults(ranges []corev1.LimitRange) *corev1.LimitRange {
	largest := corev1.LimitRangeItem{Type: corev1.LimitTypeContainer}
	for _, limitRange := range ranges {
		for _, item := range limitRange.DeepCopy().Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				// One that a Work carries has not had its own defaults yet.
				corev1defaults.SetDefaults_LimitRangeItem(&item)
				sanitize(item.Default)
				sanitize(item.DefaultRequest)
				largest.Default, largest.DefaultRequest = quota.Max(largest.Default, item.Default), quota.Max(largest.DefaultRequest, item.DefaultRequest)
			}
		}
	}
	return &corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{largest}}}
}

// get reports a name that no object can have as missing. A live client would fail on it.
func (f *Factory) get(ctx context.Context, key client.ObjectKey, into client.Object) error {
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "object"}, key.Name)
	}
	return f.Reader.Get(ctx, key, into)
}

// serviceAccount returns the pod's account. A new one stands in for one that cannot be read. That is
// no gap for a missing default account, which Kubernetes creates like that.
func (f *Factory) serviceAccount(ctx context.Context, p *core.Pod, read bool, gaps *Gaps) *corev1.ServiceAccount {
	name := p.Spec.ServiceAccountName
	if name == "" {
		name = serviceaccount.DefaultServiceAccountName
	}
	account, standIn := &corev1.ServiceAccount{}, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: name}}
	if !read {
		return standIn
	}
	err := f.get(ctx, client.ObjectKey{Namespace: f.Namespace, Name: name}, account)
	if err == nil {
		// A Work's manifest need not name its namespace.
		account.Namespace = f.Namespace
		return account
	}
	if !apierrors.IsNotFound(err) || name != serviceaccount.DefaultServiceAccountName {
		gap := &Gap{Kind: "ServiceAccount", Err: err, mayLackToken: p.Spec.AutomountServiceAccountToken == nil}
		if len(p.Spec.ImagePullSecrets) == 0 {
			gap.fields = []string{"imagePullSecrets"}
		}
		*gaps = append(*gaps, gap)
	}
	return standIn
}

// priorityClasses returns the class that a pod names, or else all, of which one may be the default.
func (f *Factory) priorityClasses(ctx context.Context, p *core.Pod, gaps *Gaps) []schedulingv1.PriorityClass {
	name := p.Spec.PriorityClassName
	if name == "" {
		var list schedulingv1.PriorityClassList
		// The plugin reads a cache too, and a consistent list of a quiet kind can take 100 ms.
		if err := f.Reader.List(ctx, &list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}); err != nil {
			*gaps = append(*gaps, &Gap{Kind: "PriorityClass", Err: err, fields: []string{"priorityClassName", "priority", "preemptionPolicy"}})
		}
		return list.Items
	}
	class := &schedulingv1.PriorityClass{}
	system := schedulingv1helpers.SystemPriorityClasses()
	if i := slices.IndexFunc(system, func(c *schedulingv1.PriorityClass) bool { return c.Name == name }); i >= 0 {
		class = system[i]
	} else if err := f.get(ctx, client.ObjectKey{Name: name}, class); err != nil {
		*gaps = append(*gaps, &Gap{Kind: "PriorityClass", Err: err, fields: []string{"priority", "preemptionPolicy"}})
		// This one contradicts nothing that the pod says.
		return []schedulingv1.PriorityClass{{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: ptr.Deref(p.Spec.Priority, 0)}}
	}
	class = class.DeepCopy()
	schedulingv1helpers.SetDefaults_PriorityClass(class)
	return []schedulingv1.PriorityClass{*class}
}

// runtimeClass returns the pod's class, or an empty one. It bears on demand, so a failure to read it is an error.
func (f *Factory) runtimeClass(ctx context.Context, p *core.Pod, gaps *Gaps) (*nodev1.RuntimeClass, error) {
	name := ptr.Deref(p.Spec.RuntimeClassName, "")
	if name == "" {
		return &nodev1.RuntimeClass{}, nil
	}
	class := &nodev1.RuntimeClass{}
	switch err := f.get(ctx, client.ObjectKey{Name: name}, class); {
	case err == nil:
		// The plugin gives the pod the class's own maps.
		return class.DeepCopy(), nil
	case !apierrors.IsNotFound(err):
		return nil, fmt.Errorf("reading RuntimeClass %s: %w", name, err)
	default:
		*gaps = append(*gaps, &Gap{Kind: "RuntimeClass", Err: err, fields: []string{"overhead", "nodeSelector", "tolerations"}})
		return &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
}

func renameVolume(spec *core.PodSpec, volume *core.Volume, name string) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for i, mount := range container.VolumeMounts {
			if mount.Name == volume.Name {
				container.VolumeMounts[i].Name = name
			}
		}
	}
	volume.Name = name
}
