// Package check judges manifests without a cluster, or with one that it only reads. It takes
// each object through the API server's steps, and asks the same reviewer that the webhooks ask.
package check

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/parallel"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Options configures a run.
type Options struct {
	review.Settings
	// Context holds policies, and objects that may be referred to. None of it gets a result.
	Context []manifest.Entry
	// Schemas holds CRDs for the kinds that have none in Context, the cluster or the input.
	Schemas []manifest.Entry
	// RequireSchemas leaves an object undecided if its kind has no CRD.
	RequireSchemas bool
	// Compiled, if set, keeps the policies of Context for later runs.
	Compiled *Compiled
	// Cluster, if set, has what the files lack. An object that it stores is judged as an update.
	Cluster view.View
	// NothingElseExists makes the context the whole cluster for look-ups, in a run on one object. A kind that it lacks has no objects.
	NothingElseExists bool
	// DefaultNamespace is for objects that name none.
	DefaultNamespace string
	// User applies the objects. If it is nil, a rule that reads the user is undecided.
	User *authenticationv1.UserInfo
	// Replaces, if set, is the stored object that each object replaces.
	Replaces *manifest.Object
	// Delete judges the deletion of each object.
	Delete bool
	// AsWritten gives each object to the policies without the API server's defaults, plugins and validation.
	AsWritten bool
	// Subresource, if set, is what the request is for, in a run on one object. Where it takes an object of
	// another kind, that is Body, and the input's is the stored one.
	Subresource string
	Body        []byte
	// Authorizer, if set, answers in place of a cluster's.
	Authorizer authorizer.UnconditionalAuthorizer
	// KeepObjects puts the mutated objects in the results.
	KeepObjects bool
	// Admitted, if set, is called with each mutated object, from any goroutine. It gets a Secret's values too.
	Admitted func(object map[string]any)
	// Explain puts in the results which policies met each object.
	Explain bool
	// Progress, if set, is called after each object, from any goroutine.
	Progress func(done, total int)
}

// run is what all scopes share. They take each step together, so that one can refer to what another has judged.
type run struct {
	Options
	report  *report.Report
	done    atomic.Int64
	secrets secretValues

	// live is nil without a cluster.
	live    *liveReader
	release apiserver.Release
	schemas *schemas
	// context has the objects that get no result, and input those of every scope.
	context, input index
	// referable is what the governed kinds read.
	referable []schema.GroupResource

	compiled *Compiled
	// policies and workloadKinds are the authority's, and contextSources has the former's items by their keys.
	policies       policySources
	contextSources map[string]*item
	workloadKinds  []*pod.WorkloadKind
	// authorityParams are those of the authority's policies, and allParams those of any.
	authorityParams, allParams params
	// inForce has the keys of the policies that some scope runs.
	inForce sets.Set[string]
	// screens has those of each Policy by its key, if they are to be explained.
	screens map[string]screen.Screens

	// base is a scope with no objects of its own.
	base   *checker
	scopes []*checker

	// proposedServers maps the digest of a CRD to a function that returns a server with only that one.
	proposedServers sync.Map
	// lookups maps a scopedQuery to a function that returns its objects, and takenAsComplete has the kinds for which
	// the files stood in for a cluster.
	lookups, takenAsComplete sync.Map
	// comparison is nil in a run that has no base, and is none.
	comparison *comparison
}

// Run judges each entry of input, in the scope of its target. It fails only if ctx ends.
func Run(ctx context.Context, input *manifest.Input, o Options) (*report.Report, error) {
	r := newRun(ctx, input, o)
	r.judgeInput(ctx, input)
	r.secrets.hide(r.report)
	r.hideSubstituted(r.report, input)
	return r.report, ctx.Err()
}

func (r *run) judgeInput(ctx context.Context, input *manifest.Input) {
	items := r.index(input.Entries)
	r.pair(items)
	r.pairProblems(input.Entries)
	var checking sync.WaitGroup
	var errs, notes []string
	if r.Compiled == nil { // Whoever keeps the policies has had Policies check them.
		checking.Go(func() { errs, notes = r.checkContextPolicies(ctx) })
	}
	if len(input.Entries) == 0 && (!r.isChange() || len(r.comparison.removed) == 0) {
		r.addError(errors.New("found no Kubernetes objects to judge; check the paths and --exclude"))
	}
	r.noteUnknownKinds(items)
	r.noteMissingNamespaces(ctx, items)
	r.loadWorkloadKinds(ctx)
	r.eachScope((*checker).useWorkloadKinds)

	sources := items.take(func(it *item) bool { return isPolicySource(it.gvk.GroupKind()) })
	for _, c := range r.scopes {
		c.reviewer.Policies, c.nativeMutators, c.origins = r.base.reviewer.Policies, r.base.nativeMutators, r.base.origins
	}
	r.judgeAll(ctx, sources, true)
	r.compileJudged(sources)
	for _, c := range r.scopes {
		c.usePolicies()
		c.proposedParams = c.findProposedParams(ctx)
	}
	r.findChangedRules()
	r.noteHalves(true)
	r.noteWithheldPolicies()
	r.noteIdleExceptions(ctx)

	r.judgeInOrder(ctx, items)
	r.setOldAside() // An old denial must not keep an object from its room.
	r.settleBudgets()
	r.setOldAside()
	r.judgeRemovals(ctx)
	checking.Wait()
	r.report.Errors, r.report.Notes = append(r.report.Errors, errs...), append(r.report.Notes, notes...)
	r.report.Summary.Policies = r.inForce.Len()
	r.listPolicies()
	r.noteLookups()
}

// Policies returns the policies of the context, which are checked as if they were being applied.
func Policies(ctx context.Context, o Options) (*policy.Set, error) {
	r := newRun(ctx, &manifest.Input{}, o)
	errs, _ := r.checkContextPolicies(ctx)
	if errs = append(r.report.Errors, errs...); len(errs) > 0 {
		return nil, errors.New(strings.Join(errs, "; "))
	}
	return policy.NewSet(r.base.allPolicies()...), nil
}

// newRun loads the authority.
func newRun(ctx context.Context, input *manifest.Input, o Options) *run {
	o.DefaultNamespace = cmp.Or(o.DefaultNamespace, metav1.NamespaceDefault)
	r := &run{
		Options: o, report: &report.Report{Results: make([]report.Result, len(input.Entries)), Skipped: input.Skipped},
		context: newIndex(), input: newIndex(), referable: readBy(o.Kinds, func(review.Kind) bool { return true }),
		policies: policySources{}, contextSources: map[string]*item{}, authorityParams: params{}, allParams: params{}, inForce: sets.New[string](),
	}
	if o.Cluster != nil {
		r.live, r.release = newLiveReader(ctx, o.Cluster), o.Cluster.Release(ctx)
	}
	r.compiled = cmp.Or(o.Compiled, &Compiled{})
	r.schemas = r.newSchemas(ctx, input.Entries)
	r.base = r.newChecker("", r.schemas.serverFor(""))

	var warming sync.WaitGroup
	warming.Go(func() { r.warmUp(input.Entries) })
	if o.Cluster != nil {
		r.addError(r.policies.addLive(ctx, o.Cluster))
	}
	r.addContext()
	warming.Wait()
	r.base.usePolicies()
	r.authorityParams.add(r.base.allPolicies())
	return r
}

// warmUp fills the libraries' tables of Go types while the policies compile. For a run on one
// object, that is most of the work of judging it.
func (r *run) warmUp(entries []manifest.Entry) {
	if len(entries) > 0 && entries[0].Object != nil {
		if it := r.base.files.newItem(entries[0].Object); it.err == nil {
			it.content()
		}
	}
	kinds.Scheme()
}

// addError notes a reason why no verdict of the run can be relied on.
func (r *run) addError(err error) {
	if err != nil && !slices.Contains(r.report.Errors, err.Error()) {
		r.report.Errors = append(r.report.Errors, err.Error())
	}
}

func (r *run) eachScope(do func(*checker)) {
	forEach(len(r.scopes), func(i int) { do(r.scopes[i]) })
}

var (
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	exceptionKind = v1alpha1.GroupVersion.WithKind("PolicyException")
)

// judgeAll judges items in parallel. With keep, later references get them as they would be
// stored. That starts only when all are done, so that no result depends on timing.
func (r *run) judgeAll(ctx context.Context, items []*item, keep bool) {
	workers := runtime.GOMAXPROCS(0)
	if r.Cluster != nil {
		workers *= 4 // They mostly wait.
	}
	stored := make([]map[string]any, len(items))
	parallel.WithWorkers(ctx, workers, len(items), func(i int) {
		if object := items[i].scope.judge(ctx, items[i]); keep {
			stored[i] = object
		}
		if r.Progress != nil {
			r.Progress(int(r.done.Add(1)), len(r.report.Results))
		}
	})
	for i, object := range stored {
		if object != nil {
			items[i].content = func() map[string]any { return object }
			r.lookups.Clear()
		}
	}
}

// forEach calls do for each number below n, in parallel. Nothing interrupts it, as a part of the
// policies must never pass for all of them.
func forEach(n int, do func(i int)) { parallel.ForEach(context.Background(), n, do) }
