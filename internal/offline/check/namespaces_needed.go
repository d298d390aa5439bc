package check

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/text/suggest"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// standingNamespaces are those of Kubernetes and of the deployers themselves, which a repository need not declare.
var standingNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease, "flux-system", "argocd"}

// maxComparisons bounds the search for misspelt namespaces, which compares each missing one with each known one.
const maxComparisons = 1_000_000

func namespaceID(name string) identity { return identity{namespaceKind, client.ObjectKey{Name: name}} }

// needsNamespace is false for an object that is cluster-scoped, or may be.
func (it *item) needsNamespace() bool {
	return it.err == nil && it.key.Namespace != "" && !it.mayBeClusterScoped()
}

// knownNamespaces returns those that the files declare or have a deployer create, and those that exist if the plain
// files can be applied at all.
func (r *run) knownNamespaces(items []*item) (declared, implied sets.Set[string]) {
	declared, implied = sets.New[string](), sets.New(standingNamespaces...)
	for _, it := range slices.Concat(r.context.all(namespaceKind), r.input.all(namespaceKind)) {
		declared.Insert(it.key.Name)
	}
	for _, it := range items {
		if target := it.source.Target; target.CreatesNamespace {
			implied.Insert(target.Namespace)
		} else if !target.IsDeployed && it.needsNamespace() {
			implied.Insert(it.key.Namespace)
		}
	}
	return declared, implied
}

// noteMissingNamespaces finds the deployments to a namespace that nothing creates, and says so at the first object of
// each. Something outside the files may create one, so without a cluster only a likely slip fails the run.
func (r *run) noteMissingNamespaces(ctx context.Context, items []*item) {
	const fix = "correct the name, or add that Namespace to the input or to --policies"
	declared, implied := r.knownNamespaces(items)
	known, noted := sets.List(declared.Union(implied)), sets.New[[2]string]()
	for _, it := range items {
		name := it.key.Namespace
		key := [2]string{it.source.Target.Name, name}
		if !it.needsNamespace() || declared.Has(name) || implied.Has(name) || noted.Has(key) {
			continue
		}
		noted.Insert(key)
		if r.live != nil {
			// Whoever may not read the namespace learns no more than from the files.
			if stored, err := r.live.get(ctx, namespaceKind.WithVersion("v1"), client.ObjectKey{Name: name}); stored != nil {
				continue
			} else if err == nil {
				it.leaveUndecided("namespace %s is not in the cluster, and nothing in the input creates it; %s", name, fix)
				continue
			}
		}
		var meant string
		if len(noted)*len(known) <= maxComparisons {
			meant = suggest.Slip(name, known)
		}
		if meant != "" {
			it.leaveUndecided("nothing in the input creates namespace %s, which resembles %s; %s", name, meant, fix)
		} else if len(declared) > 0 {
			it.warn("nothing in the input creates namespace %s; %s", name, fix)
		}
	}
}

func (r *run) itemsByNamespace() map[string][]*item {
	found := map[string][]*item{}
	for _, c := range r.scopes {
		for _, it := range c.items {
			if it.needsNamespace() {
				found[it.key.Namespace] = append(found[it.key.Namespace], it)
			}
		}
	}
	return found
}

// keepNamespaceInUse denies the removal of a Namespace that some of the objects with its name still rely on. The cluster
// would delete them with it, and then refuse to create them.
func (r *run) keepNamespaceInUse(removed *item, objects []*item) {
	old, id := removed.earlier, namespaceID(removed.key.Name)
	if r.context.get(id) != nil {
		return
	}
	var stranded []*item
	for _, it := range objects {
		hadIt := it.scope == r.comparison.successors[old.scope] ||
			slices.ContainsFunc(it.scope.predecessors, func(then *checker) bool { return slices.Contains(then.files.inInput(id), old) })
		if hadIt && len(it.scope.files.inInput(id)) == 0 {
			stranded = append(stranded, it)
		}
	}
	if len(stranded) > 0 {
		var verdict review.Verdict
		verdict.Deny(nil, "is removed while the input still has %s in it, such as %s at %s; the cluster would delete all that it holds, so keep it, or remove those too",
			terminal.Count(len(stranded), "object"), stranded[0], stranded[0].place())
		removed.note(removed.result, verdict)
	}
}
