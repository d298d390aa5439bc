// Package check judges manifests without a cluster, or with one that it only reads. It takes
// each object through the API server's steps, and asks the same reviewer that the webhooks ask.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/parallel"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Options configures a run.
type Options struct {
	review.Settings
	// Context holds policies, and objects that may be referred to. None of it gets a result.
	Context []manifest.Entry
	// Compiled, if set, keeps the policies of Context for later runs.
	Compiled *Compiled
	// Cluster, if set, has what the files lack. An object that it stores is judged as an update.
	Cluster view.View
	// DefaultNamespace is for objects that name none.
	DefaultNamespace string
	// User applies the objects. If it is nil, a rule that reads the user is undecided.
	User *authenticationv1.UserInfo
	// Replaces, if set, is the stored object that each object replaces.
	Replaces *manifest.Object
	// Delete judges the deletion of each object.
	Delete bool
	// KeepObjects puts the mutated objects in the results.
	KeepObjects bool
	// Progress, if set, is called after each object, from any goroutine.
	Progress func(done, total int)
}

type checker struct {
	Options
	files          *fileView
	policies       *policySources
	reviewer       *review.Reviewer
	nativeMutators []nativeMutator
	report         *report.Report
	done           atomic.Int64
	// ledger is nil if there are no budgets.
	ledger *budget.OfflineLedger
	// These may be called once the input is indexed.
	autoscalers func() map[objectRef]autoscaler
	families    func() families
}

// Run judges each entry of input. It fails only if ctx ends.
func Run(ctx context.Context, input *manifest.Input, o Options) (*report.Report, error) {
	c := newChecker(ctx, input, o)
	items := c.index(input.Entries)
	if len(input.Entries) == 0 {
		c.report.Errors = append(c.report.Errors, "found no Kubernetes objects to judge; check the paths and --exclude")
	}

	sources := items.take(func(it *item) bool { return isPolicySource(it.gvk.GroupKind()) })
	c.useWorkloadKinds(ctx)
	c.usePolicies()
	c.judgeAll(ctx, sources, true)
	c.policies.addJudged(sources, c.report)
	c.usePolicies()
	c.report.Notes = append(c.report.Notes, c.policies.notes()...)
	c.report.Summary.Policies = len(c.allPolicies())

	c.judgeInOrder(ctx, slices.Clone(items))
	c.settleBudgets(items)
	c.files.secrets.hide(c.report)
	return c.report, ctx.Err()
}

// Policies returns the policies of the context, which are checked as if they were being applied.
func Policies(ctx context.Context, o Options) (*policy.Set, error) {
	c := newChecker(ctx, &manifest.Input{}, o)
	c.usePolicies()
	set := policy.NewSet(c.allPolicies()...)
	c.checkSpelling(ctx, set.All())
	if len(c.report.Errors) > 0 {
		return nil, errors.New(strings.Join(c.report.Errors, "; "))
	}
	return set, nil
}

// checkSpelling adds an error for each of Usher's policies that a cluster would refuse, and returns
// its warnings.
func (c *checker) checkSpelling(ctx context.Context, policies []*policy.Policy) (notes []string) {
	type finding struct {
		misspelt field.ErrorList
		warnings []string
		err      error
	}
	found := make([]finding, len(policies))
	forEach(len(policies), func(i int) {
		if p, f := policies[i], &found[i]; c.policies.isUshers(p) && len(p.Errors) == 0 {
			f.misspelt, f.warnings, f.err = p.CheckSpelling(ctx, c.files)
		}
	})
	for i, p := range policies {
		c.addError(found[i].err)
		for _, err := range found[i].misspelt {
			c.addError(fmt.Errorf("policy %s: %s: %s", p.Name, err.Field, err.Detail))
		}
		for _, warning := range found[i].warnings {
			notes = append(notes, fmt.Sprintf("policy %s: %s", p.Name, warning))
		}
	}
	return notes
}

func newChecker(ctx context.Context, input *manifest.Input, o Options) *checker {
	o.DefaultNamespace = cmp.Or(o.DefaultNamespace, metav1.NamespaceDefault)
	c := &checker{
		Options:  o,
		files:    newFileView(ctx, slices.Concat(o.Context, input.Entries), o.Cluster, o.Kinds),
		policies: &policySources{byKey: map[string]*policySource{}},
		report:   &report.Report{Results: make([]report.Result, len(input.Entries)), Skipped: input.Skipped},
	}
	c.reviewer = &review.Reviewer{View: c.files, Settings: o.Settings}
	c.autoscalers, c.families = sync.OnceValue(c.findAutoscalers), sync.OnceValue(c.findFamilies)
	var warming sync.WaitGroup
	defer warming.Wait()
	warming.Go(func() { c.warmUp(input.Entries) })
	if o.Cluster != nil {
		c.addError(c.policies.addLive(ctx, o.Cluster))
	}
	c.addContext(o.Context)
	return c
}

// warmUp fills the libraries' tables of Go types while the policies compile. For a run on one
// object, that is most of the work of judging it.
func (c *checker) warmUp(entries []manifest.Entry) {
	if len(entries) > 0 && entries[0].Object != nil {
		if it := c.files.newItem(entries[0].Object, c.DefaultNamespace); it.err == nil {
			it.content()
		}
	}
	kinds.Scheme()
}

// addError notes a reason why no verdict of the run can be relied on.
func (c *checker) addError(err error) {
	if err != nil {
		c.report.Errors = append(c.report.Errors, err.Error())
	}
}

// index gives each entry its place in the report, and returns the objects.
func (c *checker) index(entries []manifest.Entry) (items backlog) {
	for i, entry := range entries {
		result := &c.report.Results[i]
		if entry.Problem != nil {
			*result = report.Result{Location: entry.Problem.Location, Target: entry.Target.Name, Undecided: []string{entry.Problem.Message}}
			continue
		}
		it := c.files.newItem(entry.Object, c.DefaultNamespace)
		c.files.items.add(it)
		*result = report.Result{
			Location: it.source.Location, APIVersion: it.source.APIVersion, Kind: it.source.Kind,
			Namespace: it.key.Namespace, Name: cmp.Or(it.source.Name, it.source.GenerateName), Target: entry.Target.Name,
		}
		it.result, it.position, items = result, i, append(items, it)
	}
	return items
}

func (c *checker) usePolicies() {
	set, mutators := c.policies.bind()
	c.reviewer.Policies, c.nativeMutators = func() *policy.Set { return set }, mutators
}

var (
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	exceptionKind = v1alpha1.GroupVersion.WithKind("PolicyException")
)

// judgeAll judges items in parallel. With keep, later references get them as they would be
// stored. That starts only when all are done, so that no result depends on timing.
func (c *checker) judgeAll(ctx context.Context, items []*item, keep bool) {
	workers := runtime.GOMAXPROCS(0)
	if c.Cluster != nil {
		workers *= 4 // They mostly wait.
	}
	stored := make([]map[string]any, len(items))
	parallel.WithWorkers(ctx, workers, len(items), func(i int) {
		if object := c.judge(ctx, items[i]); keep {
			stored[i] = object
		}
		if c.Progress != nil {
			c.Progress(int(c.done.Add(1)), len(c.report.Results))
		}
	})
	for i, object := range stored {
		if object != nil {
			items[i].content = func() map[string]any { return object }
		}
	}
}

// forEach calls do for each number below n, in parallel. Nothing interrupts it, as a part of the
// policies must never pass for all of them.
func forEach(n int, do func(i int)) { parallel.ForEach(context.Background(), n, do) }
