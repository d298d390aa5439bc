package apiserver

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	strictjson "sigs.k8s.io/json"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

const statusSubresource = "status"

// Subresource says what admission gets in a request for a subresource.
type Subresource struct {
	Operation admissionv1.Operation
	// Body is the kind of the request's object. It is empty where that is the parent's own kind.
	Body schema.GroupVersionKind
}

func connection(options string) Subresource {
	return Subresource{admissionv1.Connect, corev1.SchemeGroupVersion.WithKind(options)}
}

var scale = Subresource{admissionv1.Update, autoscalingv1.SchemeGroupVersion.WithKind("Scale")}

// subresourceBodies has the subresources whose requests have a kind of their own. Its keys are like those of subresourceStrategies.
var subresourceBodies = map[string]Subresource{
	"Pod/attach":      connection("PodAttachOptions"),
	"Pod/exec":        connection("PodExecOptions"),
	"Pod/portforward": connection("PodPortForwardOptions"),
	"Pod/proxy":       connection("PodProxyOptions"),
	"Node/proxy":      connection("NodeProxyOptions"),
	"Service/proxy":   connection("ServiceProxyOptions"),

	"Pod/binding":          {admissionv1.Create, corev1.SchemeGroupVersion.WithKind("Binding")},
	"Pod/eviction":         {admissionv1.Create, policyv1.SchemeGroupVersion.WithKind("Eviction")},
	"ServiceAccount/token": {admissionv1.Create, authenticationv1.SchemeGroupVersion.WithKind("TokenRequest")},

	"Deployment.apps/scale":       scale,
	"ReplicaSet.apps/scale":       scale,
	"ReplicationController/scale": scale,
	"StatefulSet.apps/scale":      scale,
}

// HasOwnBody reports whether the requests for a subresource of this name have a kind of their own.
func HasOwnBody(subresource string) bool {
	for key := range subresourceBodies {
		if strings.HasSuffix(key, "/"+subresource) {
			return true
		}
	}
	return false
}

// Through returns the kind as it is written through a subresource, for Prepare, and what admission then gets.
func (k Kind) Through(name string) (Kind, Subresource, error) {
	served := k.subresources()
	found, ok := served[name]
	switch {
	case ok:
		k.subresource = name
		return k, found, nil
	case len(served) == 0:
		return k, found, fmt.Errorf("%s has no subresource that admission sees", k.GVK.Kind)
	}
	return k, found, fmt.Errorf("%s has no subresource %q that admission sees; use %s", k.GVK.Kind, name, strings.Join(slices.Sorted(maps.Keys(served)), ", "))
}

func (k Kind) subresources() map[string]Subresource {
	served, update := map[string]Subresource{}, Subresource{Operation: admissionv1.Update}
	if k.goType == nil {
		if k.hasCustomStatus() {
			served[statusSubresource] = update
		}
		if k.custom == nil || k.customScale() != nil {
			served[kinds.ScaleSubresource] = scale
		}
		return served
	}
	prefix := k.GVK.GroupKind().String() + "/"
	for key := range subresourceStrategies() {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			served[name] = update
		}
	}
	for key, subresource := range subresourceBodies {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			served[name] = subresource
		}
	}
	return served
}

// DecodeBody decodes strictly, and defaults, the object of a request for a subresource of parent. The
// object may leave out its apiVersion, kind, name and namespace. old is set for a Scale.
func (k Kind) DecodeBody(s Subresource, data []byte, parent map[string]any) (object, old map[string]any, err error) {
	typed, err := legacyscheme.Scheme.New(s.Body)
	if err != nil {
		return nil, nil, err
	}
	if s == scale {
		stored := k.scaleOf(parent)
		if old, err = runtime.DefaultUnstructuredConverter.ToUnstructured(stored); err != nil {
			return nil, nil, err
		}
		typed = stored
	}
	typed.GetObjectKind().SetGroupVersionKind(s.Body)
	unknown, err := strictjson.UnmarshalStrict(data, typed)
	if written := typed.GetObjectKind().GroupVersionKind(); written != s.Body {
		return nil, nil, fmt.Errorf("the object must be a %s of %s, not a %s of %s", s.Body.Kind, s.Body.GroupVersion(), written.Kind, written.GroupVersion())
	} else if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, nil, fmt.Errorf("the object is no %s: %w", s.Body.Kind, err)
	}
	if named, ok := typed.(metav1.Object); ok {
		stored := unstructured.Unstructured{Object: parent}
		if name := named.GetName(); name != "" && name != stored.GetName() {
			return nil, nil, fmt.Errorf("the %s is named %q, and its parent %q; leave its name out", s.Body.Kind, name, stored.GetName())
		}
		named.SetName(stored.GetName())
		named.SetNamespace(stored.GetNamespace())
	}
	legacyscheme.Scheme.Default(typed)
	object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return object, old, err
}

// scalePaths are where a kind keeps what its Scale shows.
type scalePaths struct{ replicas, statusReplicas, selector fieldpath.Path }

var usualScalePaths = scalePaths{kinds.ReplicasField, fieldpath.MustParse("status.replicas"), fieldpath.MustParse("spec.selector")}

// customScale returns nil unless the kind's CRD has the scale subresource.
func (k Kind) customScale() *scalePaths {
	if k.custom == nil || k.custom.version.Subresources == nil || k.custom.version.Subresources.Scale == nil {
		return nil
	}
	split := func(text string) (path fieldpath.Path) {
		for key := range strings.SplitSeq(strings.TrimPrefix(text, "."), ".") {
			path = path.Child(key)
		}
		return path
	}
	declared := k.custom.version.Subresources.Scale
	paths := &scalePaths{replicas: split(declared.SpecReplicasPath), statusReplicas: split(declared.StatusReplicasPath), selector: split("")}
	if declared.LabelSelectorPath != nil {
		paths.selector = split(*declared.LabelSelectorPath)
	}
	return paths
}

func (k Kind) scaleOf(parent map[string]any) *autoscalingv1.Scale {
	paths, stored := usualScalePaths, unstructured.Unstructured{Object: parent}
	if custom := k.customScale(); custom != nil {
		paths = *custom
	}
	count := func(path fieldpath.Path) int32 {
		number, _ := path.Get(parent).(int64)
		return int32(number)
	}
	s := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Name: stored.GetName(), Namespace: stored.GetNamespace(), UID: fixedUID, CreationTimestamp: fixedTime},
		Spec:       autoscalingv1.ScaleSpec{Replicas: count(paths.replicas)},
		Status:     autoscalingv1.ScaleStatus{Replicas: count(paths.statusReplicas), Selector: k.selectorText(paths.selector.Get(parent))},
	}
	s.SetGroupVersionKind(scale.Body)
	return s
}

// selectorText writes a workload's selector as its Scale has it.
func (k Kind) selectorText(selector any) string {
	fields, isMap := selector.(map[string]any)
	if !isMap {
		text, _ := selector.(string)
		return text
	}
	if k.GVK.Kind == "ReplicationController" {
		fields = map[string]any{"matchLabels": fields}
	}
	var typed metav1.LabelSelector
	var parsed labels.Selector
	err := quantity.FromUnstructured(fields, &typed)
	if err == nil {
		parsed, err = metav1.LabelSelectorAsSelector(&typed)
	}
	if err != nil {
		return ""
	}
	return parsed.String()
}
