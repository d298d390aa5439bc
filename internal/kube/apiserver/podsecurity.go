package apiserver

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/pod-security-admission/admission"
	admissionapi "k8s.io/pod-security-admission/admission/api"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/metrics"
	"k8s.io/pod-security-admission/policy"

	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// podSecurity is the admission plugin as a cluster has it by default: no exemptions, and no limits
// in a namespace without labels.
var podSecurity = sync.OnceValues(func() (admission.Admission, error) {
	const level, version = string(api.LevelPrivileged), api.VersionLatest
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		return admission.Admission{}, err
	}
	plugin := admission.Admission{
		Evaluator: evaluator, Metrics: noMetrics{},
		Configuration: &admissionapi.PodSecurityConfiguration{Defaults: admissionapi.PodSecurityDefaults{
			Enforce: level, EnforceVersion: version, Audit: level, AuditVersion: version, Warn: level, WarnVersion: version,
		}},
	}
	err = plugin.CompleteConfiguration()
	return plugin, err
})

// HasPodSecurity reports whether the PodSecurity admission plugin looks at objects of the kind.
func (k Kind) HasPodSecurity() bool {
	resource := k.Resource.GroupResource()
	return resource == corev1.Resource("namespaces") || admission.DefaultPodSpecExtractor{}.HasPodSpec(resource)
}

// PodSecurity does what the admission plugin of that name does with a prepared object of a kind that
// HasPodSecurity. labels are those of the object's namespace, or of the object if it is a Namespace.
func PodSecurity(ctx context.Context, kind Kind, object, old map[string]any, labels map[string]string) Findings {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(labels)), func(key string) bool { return strings.HasPrefix(key, "pod-security.kubernetes.io/") }) {
		return Findings{}
	}
	d := decoder{kind: kind}
	response, err := askPodSecurity(ctx, kind, object, old, labels)
	if err != nil {
		d.fail(fmt.Errorf("applying Pod Security: %w", err))
		return d.Findings
	}
	d.Warnings = slices.Clone(response.Warnings)
	switch status := response.Result; {
	case response.Allowed:
	case status.Reason == metav1.StatusReasonInvalid:
		for _, cause := range status.Details.Causes {
			d.refuse(field.ErrorType(cause.Type), resolve(cause.Field, object), cause.Message)
		}
	default:
		// The message starts with the pod's name, which a result has already.
		message := status.Message
		if _, reason, ok := strings.Cut(message, "is forbidden: "); ok {
			message = reason
		}
		d.refuse(field.ErrorTypeForbidden, resolve("spec", object), message)
	}
	return d.sorted()
}

func askPodSecurity(ctx context.Context, kind Kind, object, old map[string]any, labels map[string]string) (*admissionv1.AdmissionResponse, error) {
	plugin, err := podSecurity()
	if err != nil {
		return nil, err
	}
	plugin.NamespaceGetter, plugin.PodLister = emptyNamespace(labels), emptyNamespace(labels)

	typed := kind.newObject()
	if err := quantity.FromUnstructured(object, typed); err != nil {
		return nil, err
	}
	attributes := &api.AttributesRecord{
		Name: typed.GetName(), Namespace: typed.GetNamespace(), Kind: kind.GVK, Resource: kind.Resource, Operation: admissionv1.Create, Object: typed,
	}
	if old != nil {
		attributes.Operation, attributes.OldObject = admissionv1.Update, kind.newObject()
		if err := quantity.FromUnstructured(old, attributes.OldObject); err != nil {
			return nil, err
		}
	}
	return plugin.Validate(ctx, attributes), nil
}

// emptyNamespace is a namespace with these labels and no pods.
type emptyNamespace map[string]string

func (n emptyNamespace) GetNamespace(_ context.Context, name string) (*corev1.Namespace, error) {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: n}}, nil
}

func (emptyNamespace) ListPods(context.Context, string) ([]*corev1.Pod, error) { return nil, nil }

type noMetrics struct{}

func (noMetrics) RecordEvaluation(metrics.Decision, api.LevelVersion, metrics.Mode, api.Attributes) {}
func (noMetrics) RecordExemption(api.Attributes)                                                    {}
func (noMetrics) RecordError(bool, api.Attributes)                                                  {}
