package rules

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=proxypools,verbs=get;list

// A pool's members are admitted one by one, when they are created. These rules judge them ahead of that, in
// the name of the pool's author, and refuse a pool that could never have them.
var proxyPools = review.Kind{
	Resource: kinds.ProxyPools,
	Type:     pool.Kind,
	Reads:    []schema.GroupResource{kinds.ProxyProviders},
	Validating: []review.Match{{}, {
		Subresource: kinds.ScaleSubresource, Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update}, Conditions: []string{scalesUp},
	}},
	Default:  defaultReplicas,
	Validate: validatePool,
	Charge:   forecastPool,
	Demand: func(_ context.Context, _ *review.Review, object map[string]any) (pod.Demand, error) {
		p, err := decode[v1alpha1.ProxyPool](object)
		return pod.Demand{Resources: corev1.ResourceList{v1alpha1.ResourceProxies: *resource.NewQuantity(int64(pool.Replicas(p)), resource.DecimalSI)}}, err
	},
}

var proxyPoolsOff = switchedOff(kinds.ProxyPools, "this installation has proxies switched off, so nothing will provision the ProxyPool")

var (
	listNameField = fieldpath.MustParse(pool.ListField.String())
	endpointField = fieldpath.MustParse("spec.endpoint")
	// errUnread stands for what only a line of the list can say.
	errUnread = view.Unknown("only a pool's controller reads its list; in a Work, carry External Proxies instead")
)

// poolLabel is for Usher to set, since a member in the cluster leaves its allowedSources to the pool's gateway.
var poolLabel = review.Kind{Resource: kinds.Proxies, Validate: func(ctx context.Context, r *review.Review) error {
	at := labelsField.Child(v1alpha1.LabelPool)
	if at.Get(r.Object) == nil || r.Unchanged(at) || r.Simulated {
		return nil
	}
	allowed, err := r.RequesterIsAdministrator(ctx)
	if view.IsUnknown(err) {
		return nil
	} else if !allowed && err == nil {
		r.Deny(at, "marks the members that Usher creates for a ProxyPool; leave it out, and scale the pool or add to its list instead")
	}
	return err
}}

// defaultReplicas keeps the count through an update that leaves it out, as one does where an autoscaler sets it.
func defaultReplicas(ctx context.Context, r *review.Review, object map[string]any, next review.Step) (map[string]any, error) {
	object, err := next(ctx, object)
	if err != nil || kinds.ReplicasField.Get(object) != nil {
		return object, err
	}
	count := kinds.ReplicasField.Get(r.OldObject)
	if count == nil {
		p, err := decode[v1alpha1.ProxyPool](object)
		if err != nil {
			return object, nil // The API server refuses an object that does not fit its schema.
		}
		count = int64(pool.Replicas(p))
	}
	return kinds.ReplicasField.Set(object, count)
}

// poolWrite is a pool as a request leaves it, and as it was. On a create, old is nil.
type poolWrite struct{ pool, old *v1alpha1.ProxyPool }

func readPoolWrite(ctx context.Context, r *review.Review) (w poolWrite, _ error) {
	request, err := r.Unscaled(ctx)
	if err != nil {
		return w, err
	}
	w.pool, err = decode[v1alpha1.ProxyPool](request.Object)
	if w.pool.Name == "" {
		w.pool.Name = w.pool.GenerateName + anySuffix
	}
	w.pool.Namespace = r.Namespace
	if err == nil && request.OldObject != nil {
		w.old, err = decode[v1alpha1.ProxyPool](request.OldObject)
		w.old.Namespace = r.Namespace
	}
	return w, err
}

// anySuffix stands for the part of a name that is yet to be drawn.
const anySuffix = "xxxxx"

// asksForManaged reports whether the write makes the controller create Managed members.
func (w poolWrite) asksForManaged() bool {
	return pool.Replicas(w.pool) > 0 && (w.old == nil || pool.Replicas(w.pool) > pool.Replicas(w.old) || pool.Revision(w.pool) != pool.Revision(w.old) ||
		proxy.Rotation(w.pool) != "" && proxy.Rotation(w.pool) != proxy.Rotation(w.old))
}

func (w poolWrite) asksForExternal() bool {
	return w.pool.Spec.ExternalSecretRef != nil &&
		(w.old == nil || !reflect.DeepEqual(w.pool.Spec.ExternalSecretRef, w.old.Spec.ExternalSecretRef) || pool.ExternalRevision(w.pool) != pool.ExternalRevision(w.old))
}

func (w poolWrite) relabelsMembers() bool {
	return w.old != nil && !reflect.DeepEqual(pool.MemberLabels(w.pool), pool.MemberLabels(w.old))
}

// changesUseOfList is false for a write that only scales the pool, which anyone who may do that can.
func (w poolWrite) changesUseOfList() bool {
	if w.pool.Spec.ExternalSecretRef == nil || w.old == nil {
		return w.pool.Spec.ExternalSecretRef != nil
	}
	scaled := w.old.Spec
	scaled.Replicas = w.pool.Spec.Replicas
	return !reflect.DeepEqual(scaled, w.pool.Spec)
}

func validatePool(ctx context.Context, r *review.Review) error {
	w, err := readPoolWrite(ctx, r)
	if err != nil {
		return err
	}
	if r.SubResource == "" && !r.Unchanged(specField) {
		enforce(r, w.pool, pool.Validate)
	}
	if err := limitPools(ctx, r, w); err != nil {
		return err
	}
	if asks := w.asksForManaged(); asks || w.relabelsMembers() && pool.Replicas(w.pool) > 0 {
		r.Merge(judgeManagedMember(ctx, r, w, asks))
	}
	if asks := w.asksForExternal(); asks || w.relabelsMembers() && w.pool.Spec.ExternalSecretRef != nil {
		r.Merge(judgeExternalMember(ctx, r, w, asks))
	}
	if !r.IsRemote() && w.changesUseOfList() && !refuses(r, listNameField) {
		return requireSecret(ctx, r, pool.ListField, r.Namespace, w.pool.Spec.ExternalSecretRef.Name)
	}
	return nil
}

// limitPools refuses a new pool in a full namespace. Of several that come at once, the controller stops those too many.
func limitPools(ctx context.Context, r *review.Review, w poolWrite) error {
	if r.IsRemote() || w.old != nil {
		return nil
	}
	var pools v1alpha1.ProxyPoolList
	if err := r.View.List(ctx, &pools, client.InNamespace(r.Namespace), client.Limit(pool.MaxInNamespace+1)); view.IsUnknown(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("listing ProxyPools: %w", err)
	}
	// In files, the list has this one too.
	if others := slices.DeleteFunc(pools.Items, func(p v1alpha1.ProxyPool) bool { return p.Name == w.pool.Name }); len(others) >= pool.MaxInNamespace {
		r.Deny(nil, "%v", pool.ErrTooMany)
	}
	return nil
}

func refuses(r *review.Review, at fieldpath.Path) bool {
	return slices.ContainsFunc(r.Violations, func(v review.Violation) bool { return v.FieldPath == at.String() })
}

// creationOfMember is the requester's creation of a member, with its defaults.
func creationOfMember(ctx context.Context, r *review.Review, member *v1alpha1.Proxy) (policy.Request, review.Verdict) {
	create := r.Creating(kinds.Proxies.WithVersion(v1alpha1.GroupVersion.Version), budget.ProxyKind.Kind, r.Namespace, member.Name)
	create.Object, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(member) // API types always convert.
	return r.DefaultDependent(ctx, create)
}

func managedMember(p *v1alpha1.ProxyPool) *v1alpha1.Proxy { return pool.ManagedMember(p, anySuffix) }

// judgeManagedMember only warns of what the last member broke too, unless the write asks for new ones.
func judgeManagedMember(ctx context.Context, r *review.Review, w poolWrite, asks bool) review.Verdict {
	create, verdict := creationOfMember(ctx, r, managedMember(w.pool))
	if !asks {
		before, _ := creationOfMember(ctx, r, managedMember(w.old))
		create.Predecessor = before.Object
	}
	verdict.Merge(r.ValidateDependent(ctx, create))
	verdict.Violations = slices.DeleteFunc(verdict.Violations, func(v review.Violation) bool {
		restored := v.Policy == "" && v.FieldPath == providerField.String() && wasStoredBefore(r, v1alpha1.ProxyPoolFinalizer)
		if restored {
			r.Warn("%s: the restored pool waits for its ProxyProvider", pool.FieldOf(v.FieldPath))
		}
		return restored
	})
	for i := range verdict.Violations {
		v := &verdict.Violations[i]
		if v.FieldPath = pool.FieldOf(v.FieldPath); v.Policy != "" {
			v.Message = "each member: " + v.Message
		}
	}
	return verdict
}

// externalMember stands for every line of a list.
func externalMember(p *v1alpha1.ProxyPool) *v1alpha1.Proxy {
	return pool.ExternalMember(p, pool.Entry{Endpoint: v1alpha1.ProxyEndpoint{Scheme: v1alpha1.SchemeHTTP, Host: "vendor.invalid", Port: 1}})
}

// judgeExternalMember finds what no line of a list could pass. The rest is judged when a line's member is created,
// which a member cluster may not do.
func judgeExternalMember(ctx context.Context, r *review.Review, w poolWrite, asks bool) review.Verdict {
	create, _ := creationOfMember(ctx, r, externalMember(w.pool))
	if !asks {
		before, _ := creationOfMember(ctx, r, externalMember(w.old))
		create.Predecessor = before.Object
	}
	outer := create.Conceal
	create.Conceal = func(object map[string]any) map[string]any {
		if outer != nil {
			object = outer(object)
		}
		unread := map[string]any{"scheme": errUnread, "host": errUnread, "port": errUnread}
		return specField.Child("credentialsSecretRef").With(endpointField.With(object, unread), errUnread)
	}
	verdict := r.ValidateDependent(ctx, create)
	verdict.Violations = slices.DeleteFunc(verdict.Violations, func(v review.Violation) bool { return v.Policy == "" }) // The pool's own rules have said it.
	for i := range verdict.Violations {
		v := &verdict.Violations[i]
		v.FieldPath, v.Message = listNameField[:2].String(), "each External member: "+v.Message
	}
	if !r.IsRemote() {
		verdict.Undecided = slices.DeleteFunc(verdict.Undecided, func(why string) bool {
			rule, _, _ := strings.Cut(why, ": ")
			later := strings.Contains(why, errUnread.Error())
			if later {
				verdict.Warn("%s judges each line of the list once that is read; the pool's status tells", rule)
			}
			return later
		})
		if len(verdict.Undecided) == 0 {
			verdict.Unjudged = nil
		}
	}
	return verdict
}

// forecastPool says what budgets will make of the Managed members, which are charged when they are created.
func forecastPool(ctx context.Context, r *review.Review) error {
	if r.Ledger == nil || !r.Ledger.MaySelect(ctx, r.Namespace) {
		return nil
	}
	w, err := readPoolWrite(ctx, r)
	if err != nil {
		return err
	}
	forecast := budget.Workload{
		Reference: budget.Reference{Kind: pool.Kind.Kind, Name: w.pool.Name}, Namespace: r.Namespace, Pods: managedSet(ctx, r, w.pool),
		Replicas: int64(pool.Replicas(w.pool)), Field: kinds.ReplicasField.String(), LongRunning: true, MustFit: true, Commit: r.Allowed(), Now: r.Now,
	}
	if w.old != nil {
		forecast.Before = managedSet(ctx, r, w.old)
	}
	outcome, err := r.Ledger.Forecast(ctx, forecast)
	r.AddObjections(outcome.Objections, kinds.ReplicasField)
	return err
}

func managedSet(ctx context.Context, r *review.Review, p *v1alpha1.ProxyPool) []budget.PodSet {
	if pool.Replicas(p) == 0 {
		return nil
	}
	create, _ := creationOfMember(ctx, r, managedMember(p))
	provider, _ := providerField.Get(create.Object).(string)
	return []budget.PodSet{{Charge: budget.ProxyCharge(provider), Count: int64(pool.Replicas(p)), Field: kinds.ReplicasField.String()}}
}
