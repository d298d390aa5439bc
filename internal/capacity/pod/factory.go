package pod

import (
	"context"
	"errors"
	"reflect"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubernetes/pkg/apis/core"
	podstrategy "k8s.io/kubernetes/pkg/registry/core/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// ErrMalformed is for a template that no pod can be made from, which a loose CRD lets through.
var ErrMalformed = errors.New("the pod template has a value of the wrong type")

// Factory works out the pods that templates become in one namespace. It serves one decision: it reads
// each PodTemplate once, and is not safe for concurrent use.
type Factory struct {
	// Reader has the PodTemplates, and what the admission plugins Read.
	Reader    client.Reader
	Namespace string
	// Defaults returns a pod's Object with Usher's own defaults. It is nil where Usher will not see the pod.
	Defaults func(context.Context, *Pod) (map[string]any, error)
	// PlainDefaults means that Defaults runs no policy, and so reads nothing that a ServiceAccount adds.
	PlainDefaults bool

	byTemplateName map[string]Set
}

// NewFactory returns a Factory for a namespace.
type NewFactory func(ctx context.Context, namespace string) *Factory

// Pod is a pod as the API server would have it.
type Pod struct {
	// Object also has the fields of the template that this version of Kubernetes does not know.
	Object map[string]any
	Typed  *corev1.Pod
	// Creator is who creates the pod, or nil if that depends on how an operator is installed.
	Creator *authenticationv1.UserInfo
	// Gaps are the parts that could not be worked out. Object and Typed have a guess for each.
	Gaps Gaps
	// Refusals are the admission plugins' reasons to refuse the pod.
	Refusals []error
	// Claims is set in a Set's pod, and otherwise by Factory.ReadClaims.
	Claims Claims
}

// Source is a template, and the workload that has it. A PodTemplate is its own workload.
type Source struct {
	Kind     *WorkloadKind
	Workload map[string]any
	Template Template
	// wasTyped is set for a template that was encoded from its Go type, as a stored one that must be counted whatever it asks for.
	wasTyped bool
}

// SourceOfPodTemplate is the Source of a PodTemplate object.
func SourceOfPodTemplate(object map[string]any) Source {
	content, _ := object["template"].(map[string]any)
	return Source{
		Kind: &WorkloadKind{GroupKind: schema.GroupKind{Kind: "PodTemplate"}}, Workload: object,
		Template: Template{Path: fieldpath.MustParse("template"), Content: content},
	}
}

// Pod returns the pod that a template becomes, as a validating webhook would see it. It takes the
// steps of the controller and of the API server, in their order.
func (f *Factory) Pod(ctx context.Context, source Source) (*Pod, error) {
	return f.pod(ctx, source, true)
}

func (f *Factory) pod(ctx context.Context, source Source, readAccount bool) (*Pod, error) {
	created, unknownFields, err := source.create(f.Namespace)
	if err != nil {
		return nil, err
	}
	p := &Pod{Creator: source.Kind.creator()}
	internal := toInternal(created)
	// After a webhook has changed a pod, the API server runs its plugins and that webhook once more.
	for range 2 {
		if err := f.runPlugins(ctx, internal, p, readAccount); err != nil {
			return nil, err
		}
		if f.Defaults == nil {
			break
		}
		p.set(internal, unknownFields)
		mutated, err := f.Defaults(ctx, p)
		if err != nil {
			return nil, err
		} else if reflect.DeepEqual(mutated, p.Object) {
			break
		}
		created = &corev1.Pod{}
		if unknownFields, err = decode(mutated, created); err != nil {
			return nil, err
		}
		internal = toInternal(created)
	}
	podstrategy.Strategy.PrepareForCreate(ctx, internal)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p.set(internal, unknownFields)
	return p, nil
}

// Admit returns a pod that is itself being created, as a mutating webhook would get it.
func (f *Factory) Admit(ctx context.Context, object map[string]any) (*Pod, error) {
	created := &corev1.Pod{}
	unknownFields, err := decode(object, created)
	if err != nil {
		return nil, err
	}
	p, internal := &Pod{}, toInternalAsIs(created)
	if err := f.runPlugins(ctx, internal, p, true); err != nil {
		return nil, err
	}
	p.set(internal, unknownFields)
	return p, nil
}

// Decode returns a pod that the admission plugins have seen already, with what the API server adds
// to its resources after any later change.
func Decode(ctx context.Context, object map[string]any, gaps Gaps) (*Pod, error) {
	typed := &corev1.Pod{}
	if _, err := decode(object, typed); err != nil {
		return nil, err
	}
	internal := toInternal(typed)
	podstrategy.Strategy.PrepareForCreate(ctx, internal)
	return &Pod{Object: object, Typed: toExternal(internal), Gaps: gaps}, nil
}

// Template returns the pod's metadata and spec.
func (p *Pod) Template() *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{ObjectMeta: p.Typed.ObjectMeta, Spec: p.Typed.Spec}
}

func (p *Pod) set(internal *core.Pod, unknownFields map[string]any) {
	p.Typed = toExternal(internal)
	p.Object = encode(p.Typed, unknownFields)
}
