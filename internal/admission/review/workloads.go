package review

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// PodSubresources change a pod's containers, so a policy on Pods judges them too.
var PodSubresources = []string{"ephemeralcontainers", "resize"}

var nodeNameField = fieldpath.MustParse("spec.nodeName")

// asPodWrites are the requests that a write to one of the PodSubresources stands for.
func (v *review) asPodWrites() []*policy.Input {
	if v.in.GetResource().GroupResource() != kinds.Pods || !slices.Contains(PodSubresources, v.in.SubResource) {
		return nil
	}
	update := v.in.Request
	update.SubResource, update.RequestSubResource = "", ""
	create := update
	create.Operation, create.OldObject, create.Predecessor = admissionv1.Create, nil, withValue(update.OldObject, nodeNameField, nil)
	// The scheduler set this after the pod was created.
	create.Object = withValue(update.Object, nodeNameField, nil)
	return []*policy.Input{v.in.For(update), v.in.For(create)}
}

// userWorkload is the kind of a workload that is being written and that no controller owns. The
// owner of any other was judged itself, and its controller could do nothing about a refusal.
func (v *review) userWorkload() *pod.WorkloadKind {
	kind := pod.WorkloadKindFor(v.in.GetResource().GroupResource())
	if kind == nil || v.in.SubResource != "" || v.in.Object == nil || v.exempt || v.bookkeeping ||
		!v.carried && metav1.GetControllerOfNoCopy(&unstructured.Unstructured{Object: v.in.Object}) != nil {
		return nil
	}
	return kind
}

// applyPodPolicies judges each new or changed template of a workload as the pod it would become.
func (v *review) applyPodPolicies(ctx context.Context) {
	kind := v.userWorkload()
	// A custom workload is not exempt in kube-system, but its pods are.
	if kind == nil || !v.carried && v.Exemptions.coverNamespace(v.in.Namespace) {
		return
	}
	policies := slices.DeleteFunc(slices.Clone(v.policies.For(kinds.Pods.Resource)), func(p *policy.Policy) bool {
		return !p.JudgesTemplates() || !v.wanted(p) || !p.ReachesInto(ctx, v.in)
	})
	if len(policies) == 0 {
		return
	}
	stored := kind.Templates(v.in.OldObject)
	for _, t := range kind.Templates(v.in.Object) {
		var old *pod.Template
		if i := slices.IndexFunc(stored, func(s pod.Template) bool {
			return s.Name == t.Name && (t.Name != "" || slices.Equal(s.Path, t.Path))
		}); i >= 0 {
			old = &stored[i]
		}
		if old != nil && reflect.DeepEqual(old.Content, t.Content) {
			continue
		}
		created, err := v.podOf(ctx, kind, &t)
		if err == nil && old != nil {
			// What cannot be made of the old template is simply no excuse for the new one.
			if before, err := v.podOf(ctx, kind, old); err == nil {
				created.Predecessor = before.Object
			}
		}
		if errors.Is(err, pod.ErrMalformed) {
			v.verdict.warn("%s was not judged: %v", t.Path, err)
		} else if err != nil {
			v.verdict.leaveUndecided("%s: %v", t.Path, err)
			for _, p := range policies {
				v.noteMatch(p)
				v.verdict.Unjudged = appendNew(v.verdict.Unjudged, p.Name)
			}
		} else {
			v.judgeTemplate(ctx, policies, created, &t)
		}
	}
}

// podOf is the creation of a template's pod, after Usher's defaults.
func (v *review) podOf(ctx context.Context, kind *pod.WorkloadKind, t *pod.Template) (*policy.Input, error) {
	object, err := kind.Pod(ctx, v.View, v.in.Namespace, v.in.Object, t)
	if err != nil {
		return nil, err
	}
	request := v.in.Creating(kinds.Pods.WithVersion("v1"), "Pod", v.in.Namespace, (&unstructured.Unstructured{Object: object}).GetName())
	request.Object = object
	if creator := kind.Creator(); creator != nil {
		request.UserInfo, request.UnknownUser = *creator, nil
	}

	if v.carried {
		return v.in.For(request), nil
	}

	// A mutation that fails is the pod's own matter, when it is created.
	mutation := *v
	mutation.in, mutation.verdict = v.in.For(request), Verdict{}
	object, err = mutation.mutateInSteps(ctx, mutation.defaultingSteps())
	v.verdict.Merge(Verdict{Undecided: mutation.verdict.Undecided})
	return mutation.in.With(object), err
}

func (v *review) judgeTemplate(ctx context.Context, policies []*policy.Policy, pod *policy.Input, t *pod.Template) {
	for p := range blockingFirst(policies) {
		action := p.Action()
		if p.Spec.PodTemplates == v1alpha1.PodTemplatesWarn && action == Deny {
			action = Warn
		}
		findings, _ := v.evaluate(ctx, p, pod)
		for _, finding := range findings {
			// A rule that knows about workloads has said the same of the whole object.
			if finding.Rule != "" && slices.Contains(v.broken, source(p.Name, finding.Rule)) || v.excepted(ctx, p, finding.Rule, action == Deny, pod.Name) {
				continue
			}
			finding.FieldPath = slices.Concat(t.Path, finding.FieldPath)
			waived := v.excepted(ctx, p, finding.Rule, action == Deny, v.name())
			if !waived {
				v.record(p, action, finding)
			}
			// A pod gets neither the grace of an update nor an exception that names only its workload.
			if refused := !v.carried && p.Action() == Deny && (finding.Err == nil || !p.IgnoresFailure()); refused && waived {
				v.verdict.warn("its pods will be refused by policy %s; add %q to the exception's names", p.Name, v.name()+"-*")
			} else if refused && finding.Existing {
				v.verdict.warn("its new pods will be refused by policy %s", p.Name)
			}
		}
	}
}

// podDemand is the demand of a pod or a workload, and empty for anything else.
func (v *review) podDemand(ctx context.Context, r *policy.Request, object map[string]any) (pod.Demand, error) {
	var templates []pod.Template
	if kind := pod.WorkloadKindFor(r.GetResource().GroupResource()); kind != nil && kind.Kind == r.Kind.Kind {
		templates = kind.Templates(object)
	} else if r.Kind.Group == "" && r.Kind.Kind == "Pod" {
		templates = []pod.Template{{Count: 1, Content: object}}
	} else {
		return pod.Demand{}, nil
	}
	sets := make([]pod.Set, len(templates))
	for i, t := range templates {
		template, err := pod.DecodeTemplate(t.Content)
		if err != nil {
			return pod.Demand{}, err
		}
		sets[i] = pod.Set{TemplateName: cmp.Or(t.Name, r.Name), Count: t.Count, Template: template}
	}
	return pod.DemandOf(ctx, v.View, r.Namespace, sets)
}

// warnOfOversize is only a hint, so it says nothing when it cannot tell: budgets do not charge
// workloads, but no request for this one could ever be admitted.
func (v *review) warnOfOversize(ctx context.Context) {
	if v.Ledger == nil || v.userWorkload() == nil || v.in.Is(kinds.PodTemplates) || v.unchanged(specField) {
		return
	}
	budgets := v.Ledger.CachedBudgets(ctx, v.in.Namespace)
	if len(budgets) == 0 {
		return
	}
	total, _ := v.demand(ctx, &v.in.Request)
	for _, b := range budgets {
		for _, name := range budget.Limited(b) {
			if asked, limit := total.Resources[name], b.Spec.Limits[name]; asked.Cmp(limit) > 0 {
				v.verdict.warn("needs %s %s, more than the whole of budget %s (%s)", &asked, name, b.Name, &limit)
			}
		}
	}
}
