package check

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/internal/admission/audit"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Audit judges what a cluster stores, in one namespace or in all. If the context has policies, it
// judges by those alone, as they would apply beside the installed ones.
func Audit(ctx context.Context, live *view.Live, namespace string, o Options) (*report.Report, error) {
	o.Cluster = live
	c := newRun(ctx, &manifest.Input{}, o).base
	c.loadWorkloadKinds(ctx)
	c.useWorkloadKinds()
	c.noteHalves(false)

	policies := c.auditedPolicies()
	c.report.Summary.Policies = len(policies)
	if !slices.ContainsFunc(policies, (*policy.Policy).Validates) {
		c.report.Errors = append(c.report.Errors, "there is no policy with validations to judge by; install one, or name one with --policies")
	}
	errs, notes := c.checkContextPolicies(ctx)
	c.report.Errors, c.report.Notes = append(c.report.Errors, errs...), append(c.report.Notes, notes...)
	c.report.Summary.Policies = len(policies)
	auditor := &audit.Auditor{
		Reviewer: c.reviewer, Client: live.Client(), Discovery: live.Discovery(), Policies: policies, Namespace: namespace, User: o.User,
		Judged: func(request policy.Request, verdict review.Verdict) { c.addAudited(ctx, request, verdict) },
		Missed: func(_ []*policy.Policy, err error) {
			c.report.Results = append(c.report.Results, report.Result{Undecided: []string{err.Error()}})
		},
	}
	if err := auditor.Run(ctx); err != nil {
		return nil, err
	}
	c.secrets.hide(c.report)
	return c.report, nil
}

func (c *checker) auditedPolicies() []*policy.Policy {
	previewed := map[string]bool{}
	for _, it := range c.context.all(sourceKinds...) {
		// A binding previews the policy that it names.
		name, _, _ := unstructured.NestedString(it.content(), "spec", "policyName")
		previewed[cmp.Or(name, it.key.Name)] = true
	}
	return slices.DeleteFunc(slices.Clone(c.reviewer.Policies().All()), func(p *policy.Policy) bool {
		return len(previewed) > 0 && !previewed[p.Name]
	})
}

func (c *checker) addAudited(ctx context.Context, request policy.Request, verdict review.Verdict) {
	object := unstructured.Unstructured{Object: request.Object}
	result := report.Result{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
	result.Add(verdict, nil)
	if c.KeepObjects {
		object.SetManagedFields(nil)
		mutated, _ := c.mutate(ctx, request)
		keepObject(&result, mutated)
	}
	if len(result.Violations)+len(result.Warnings) > 0 {
		c.secrets.learn(object.GroupVersionKind().GroupKind(), request.Object)
	}
	c.report.Results = append(c.report.Results, result)
	if c.Progress != nil {
		c.Progress(len(c.report.Results), 0)
	}
}
