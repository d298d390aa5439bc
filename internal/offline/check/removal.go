package check

import (
	"context"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/report"
)

var namespaceField = fieldpath.MustParse("metadata.namespace")

// judgeRemovals adds a result for each object that the change removes. While some input is newly unreadable, which fails the
// run, an object that is missing may only be hidden.
func (r *run) judgeRemovals(ctx context.Context) {
	if !r.isChange() || r.isNewlyUnread() {
		return
	}
	removed := r.comparison.removed
	results := make([]report.Result, len(removed))
	tenants := sync.OnceValue(r.itemsByNamespace)
	forEach(len(removed), func(i int) {
		old, it := removed[i], *removed[i]
		results[i] = report.Result{
			Location: old.result.Location, APIVersion: old.result.APIVersion, Kind: old.result.Kind, Namespace: old.result.Namespace,
			Name: old.result.Name, Target: old.result.Target, Change: report.Removed,
		}
		it.result, it.earlier = &results[i], old
		if ctx.Err() == nil && !old.isLeftBehind() {
			r.comparison.successors[old.scope].judgeRemoval(ctx, &it)
			if it.gvk.GroupKind() == namespaceKind {
				r.keepNamespaceInUse(&it, tenants()[it.key.Name])
			}
		}
	})
	r.report.Results = append(r.report.Results, results...)
}

// isNewlyUnread reports whether the change has a file that cannot be read, or a deployment that fails.
func (r *run) isNewlyUnread() bool {
	failed := func(it *item) bool { return len(it.source.Problems) > 0 && it.result.Change != report.Unchanged }
	return slices.ContainsFunc(r.report.Results, func(result report.Result) bool { return result.Kind == "" && result.Change != report.Unchanged }) ||
		slices.ContainsFunc(r.scopes, func(c *checker) bool { return slices.ContainsFunc(c.items, failed) })
}

func (c *checker) judgeRemoval(ctx context.Context, it *item) {
	request := c.creationOf(it, nil)
	request.Operation = admissionv1.Delete
	var err error
	if request.OldObject, err = c.stored(ctx, it.gvk, it.key); err != nil {
		it.leaveUndecided("%v", err)
		return
	}
	if request.OldObject == nil {
		stored, isUnknown := it.earlier.storedAtBase(ctx)
		if stored == nil && !isUnknown {
			return // No cluster could have stored it.
		}
		if stored == nil {
			request.OldObject = it.asFarAsKnown()
		} else {
			request.OldObject, _ = it.kind.Settle(stored, nil)
		}
	}
	c.secrets.learn(it.gvk.GroupKind(), request.OldObject)
	if it.source.Encrypted {
		request.OldObject = withoutCiphertext(request.OldObject)
	}
	deleting, reviewer := *c, *c.reviewer
	deleting.reviewer, reviewer.View = &reviewer, formerNamespaces{c.files, it.earlier.scope.files}
	it.note(it.result, reviewer.Validate(ctx, request))
	deleting.noteAmbiguousPolicies(ctx, it, request)
	deleting.explain(ctx, it, request, &request)
}

// asFarAsKnown is an object that has variables where the server wants other values. A rule that reads one is undecided.
func (it *item) asFarAsKnown() map[string]any {
	var object map[string]any
	_ = json.Unmarshal(it.data, &object) // It was read as an object.
	if it.key.Namespace != "" {
		object = namespaceField.With(object, it.key.Namespace)
	}
	return withoutVariables(object)
}

// formerNamespaces is a scope's view with the Namespaces that the change removes. Their objects go before they do.
type formerNamespaces struct {
	view.View
	base view.View
}

func (v formerNamespaces) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	err := v.View.Get(ctx, key, into, opts...)
	if _, isNamespace := into.(*corev1.Namespace); isNamespace && view.IsUnknown(err) {
		return v.base.Get(ctx, key, into, opts...)
	}
	return err
}
