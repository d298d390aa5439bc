package review

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// newPodFactory returns a factory for the request's namespace, which has read nothing yet. Its pods
// get Usher's defaults as the real ones will.
func (r *Review) newPodFactory() *pod.Factory {
	plain := !slices.ContainsFunc(r.mutating.For(kinds.Pods.Resource), (*policy.Policy).Mutates)
	return &pod.Factory{Reader: view.Remember(r.View), Namespace: r.Namespace, PlainDefaults: plain, Defaults: func(ctx context.Context, p *pod.Pod) (map[string]any, error) {
		// A mutation that fails is reported when the pod itself is created.
		object, verdict, err := r.defaultPod(ctx, p)
		r.Merge(Verdict{Undecided: verdict.Undecided})
		return object, err
	}}
}

// PodFactory is newPodFactory for a controller. It fails, so that the controller tries again, if a
// policy's parameters or look-ups cannot be read.
func (rv *Reviewer) PodFactory(namespace string) *pod.Factory {
	request := policy.Request{}
	request.Namespace, request.DryRun = namespace, new(false)
	r := rv.Start(request)
	r.Pods.Defaults = func(ctx context.Context, p *pod.Pod) (map[string]any, error) {
		object, verdict, err := r.defaultPod(ctx, p)
		for _, failure := range verdict.Failures {
			_, unread := errors.AsType[*apierrors.StatusError](failure.Err)
			if _, unavailable := errors.AsType[*policy.LookupError](failure.Err); unread || unavailable {
				return nil, fmt.Errorf("applying the defaults of policy %s: %w", failure.Policy.Name, failure.Err)
			}
		}
		return object, err
	}
	return r.Pods
}

func (r *Review) defaultPod(ctx context.Context, p *pod.Pod) (map[string]any, Verdict, error) {
	if r.PodsAreExempt() {
		return p.Object, Verdict{}, nil
	}
	creation := *r
	creation.Input, creation.Verdict, creation.kinds = r.creationOf(p), Verdict{}, r.settings.Kinds
	object, err := creation.applyDefaults(ctx)
	return object, creation.Verdict, err
}

// creationOf is the request by which a pod's controller would create it.
func (r *Review) creationOf(p *pod.Pod) *policy.Input {
	request := r.Creating(kinds.Pods.WithVersion("v1"), "Pod", r.Namespace, p.Typed.Name)
	request.Object, request.Gaps = p.Object, p.Gaps
	if p.Creator != nil {
		request.UserInfo, request.UnknownUser = *p.Creator, nil
	}
	return r.For(request)
}

// TemplatePod is what a new or changed template of a workload becomes.
type TemplatePod struct {
	Path fieldpath.Path
	// Content is the template as it is written.
	Content map[string]any
	// Pod is nil if Err is set. Before is the pod of the template that an update replaces, if any.
	Pod, Before *pod.Pod
	Err         error
}

// TemplatePods returns the pods of the new and changed templates of the request's workload.
func (r *Review) TemplatePods(ctx context.Context, kind *pod.WorkloadKind) []TemplatePod {
	if r.templatePods != nil {
		return r.templatePods
	}
	templates, err := kind.Templates(ctx, r.View, r.Namespace, r.Object)
	if err != nil {
		r.templatePods = []TemplatePod{{Path: fieldpath.MustParse("spec"), Err: &pod.Gap{Kind: "pod template", Err: err}}}
	}
	// Old templates that cannot be found excuse nothing in the new ones.
	stored, _ := kind.Templates(ctx, r.View, r.Namespace, r.OldObject)
	for _, t := range templates {
		old := slices.IndexFunc(stored, func(s pod.Template) bool { return s.Name == t.Name && (t.Name != "" || slices.Equal(s.Path, t.Path)) })
		if old >= 0 && reflect.DeepEqual(stored[old].Content, t.Content) {
			continue
		}
		found := TemplatePod{Path: t.Path, Content: t.Content}
		found.Pod, found.Err = r.Pods.Pod(ctx, pod.Source{Kind: kind, Workload: r.Object, Template: t})
		if found.Err == nil && old >= 0 {
			// An old template from which no pod can be made excuses nothing in the new one.
			found.Before, _ = r.Pods.Pod(ctx, pod.Source{Kind: kind, Workload: r.OldObject, Template: stored[old]})
		}
		r.templatePods = append(r.templatePods, found)
	}
	return r.templatePods
}

// withAlternative reconciles findings with those on the other shape that a pod may have. Where the two
// differ, the rule's result is not known.
func withAlternative(ctx context.Context, p *policy.Policy, in *policy.Input, findings []policy.Finding) []policy.Finding {
	if !p.MentionsVolumes() {
		return findings
	}
	object, gap := in.Gaps.Alternative(in.Object)
	if gap == nil {
		return findings
	}
	others := p.Validate(ctx, in.With(object)).Findings
	var reconciled []policy.Finding
	for i, finding := range slices.Concat(findings, others) {
		sameRule := func(other policy.Finding) bool {
			return other.Rule == finding.Rule && slices.Equal(other.FieldPath, finding.FieldPath)
		}
		if !slices.ContainsFunc(findings, sameRule) || !slices.ContainsFunc(others, sameRule) {
			reconciled = append(reconciled, policy.Finding{Rule: finding.Rule, Err: gap})
		} else if i < len(findings) {
			reconciled = append(reconciled, finding)
		}
	}
	return reconciled
}
