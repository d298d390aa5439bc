package check

import (
	"cmp"
	"slices"
	"sync"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// checker judges one scope: the targets that go to one cluster, or the plain files.
type checker struct {
	*run
	// name is empty for the plain files.
	name  string
	items []*item
	files *fileView

	reviewer       *review.Reviewer
	nativeMutators []nativeMutator
	// addsMutators says that a policy of the input changes objects.
	addsMutators bool
	// predecessors are the scopes of the base that this one takes the place of.
	predecessors []*checker
	// origins names each policy for an explanation.
	origins map[*policy.Policy]report.PolicyMatch
	// proposedParams are the input's versions of the authority's parameters.
	proposedParams map[identity][]*item
	// ambiguous has each version of the policies of which the scope could have several.
	ambiguous []ambiguousPolicy
	// ambiguousWorkloads says the same of WorkloadKinds, by their names.
	ambiguousWorkloads map[string]error
	// ledger is nil if there are no budgets, or if ledgerErr says why they cannot be summed.
	ledger    *budget.OfflineLedger
	ledgerErr error
	// These may be called once the input is indexed.
	autoscalers func() map[objectRef]autoscaler
	families    func() families
}

func (r *run) newChecker(name string, server *apiserver.Server) *checker {
	c := &checker{run: r, name: name, files: &fileView{run: r, server: server, own: newIndex(), isPlain: name == "", cluster: newCluster()}}
	none := policy.NewSet()
	c.reviewer = &review.Reviewer{View: c.files, Settings: r.Settings, Policies: func() *policy.Set { return none }, Offline: true}
	c.autoscalers, c.families = sync.OnceValue(c.findAutoscalers), sync.OnceValue(c.findFamilies)
	return c
}

// index gives each entry its place in the report, and each object its scope. It returns the objects.
func (r *run) index(entries []manifest.Entry) (items backlog) {
	scopes, clusters := map[string]*checker{}, map[string]*cluster{}
	for i, entry := range entries {
		result := &r.report.Results[i]
		result.Target = entry.Target.Name
		if entry.Problem != nil {
			result.Location = entry.Problem.Location
			noteProblem(result, entry.Problem)
			continue
		}
		c := scopes[entry.Target.Scope]
		if c == nil {
			c = r.newChecker(entry.Target.Scope, r.schemas.serverFor(entry.Target.Scope))
			scopes[c.name], r.scopes = c, append(r.scopes, c)
			c.files.cluster = cmp.Or(clusters[entry.Target.Cluster], c.files.cluster)
			clusters[entry.Target.Cluster] = c.files.cluster
		}
		it := c.files.newItem(entry.Object)
		it.scope, it.result, it.position = c, result, i
		result.Location, result.APIVersion, result.Kind = it.source.Location, it.source.APIVersion, it.source.Kind
		result.Namespace, result.Name = it.key.Namespace, cmp.Or(it.source.Name, it.source.GenerateName)
		it.noteDeployment()
		r.mergeNamespace(it)
		c.add(it)
		items = append(items, it)
	}
	return items
}

func (c *checker) add(it *item) {
	if earlier := c.files.own.items[it.id()]; len(earlier) > 0 {
		it.noteDuplicate(earlier)
	}
	c.items = append(c.items, it)
	c.files.own.add(it)
	c.files.cluster.add(it)
	c.input.add(it)
}

// inInput returns the versions that an object may have by the input: the scope's own, its cluster's, or else
// those that it can borrow.
func (v *fileView) inInput(id identity) []*item {
	if known, ok := v.versions.Load(id); ok {
		return known.([]*item)
	}
	found := v.own.get(id)
	if found == nil {
		found = v.cluster.objects.get(id)
	}
	if found == nil {
		found = slices.DeleteFunc(slices.Clone(v.input.get(id)), func(it *item) bool { return v.isAlternativeTo(it.scope.files) })
	}
	found = distinct(found)
	v.versions.Store(id, found)
	return found
}

// inContext returns the versions that an object has in the context.
func (v *fileView) inContext(id identity) []*item { return distinct(v.context.get(id)) }

// unusableError is for a name that several different objects have, or one that cannot be decoded.
type unusableError struct {
	error
	versions []*item
}

func (e unusableError) Unwrap() error { return e.error }

func ambiguous(versions []*item) error {
	a, b := versions[0], versions[1]
	fix := "keep one"
	if a.scope != b.scope {
		fix = "name the one that holds here with --policies, or check each cluster's paths apart"
	}
	return unusableError{view.Unknown("%s differs between %s and %s; %s", a.id(), a.place(), b.place(), fix), versions}
}
