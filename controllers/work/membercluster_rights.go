package work

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/api/v1alpha1"
	deviceinventory "github.com/usher-k8s/usher/internal/capacity/inventory"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
)

const (
	// probesPerReview is how many probes pass before a right that was granted is reviewed again.
	probesPerReview = 30
	// maxNamed is how many users or resources a message names.
	maxNamed = 6

	// reasonRightsUnknown is Ready's while the member answers probes but not access reviews.
	reasonRightsUnknown = "RightsUnknown"
)

// needs is what the kubeconfig's own user is to do on a member.
type needs struct {
	// tenants are the namespaces that the cluster allows, in order.
	tenants []string
	// unwatched maps each resource whose watch is refused to the namespaces whose Works carry it.
	unwatched map[schema.GroupResource][]string
	// counted are the resources from which devices are counted. There are none while the hub has no GPUClass.
	counted []schema.GroupResource
}

// answers are those of a member's access reviews.
type answers interface {
	Has(member.Right) bool
	Lacks(member.Right) bool
}

// checkRights returns Ready for a member that answers, which is reachable if all is well. It has the
// member's devices counted if the rights allow that.
func (r *clusterReconciler) checkRights(ctx context.Context, cluster *v1alpha1.MemberCluster, c *member.Connection, reachable finding) (finding, error) {
	n, err := r.needsOf(ctx, cluster, c)
	if err != nil {
		return finding{}, err
	}
	limited, cancel := context.WithTimeout(ctx, r.options.ProbeTimeout)
	defer cancel()
	rights := n.rights()
	answered, err := c.Review(limited, rights, probesPerReview*r.options.ProbeInterval)
	unanswered := slices.ContainsFunc(rights, func(right member.Right) bool { return !c.Has(right) && !c.Lacks(right) })
	if ctx.Err() != nil || unanswered && answered > 0 {
		// The next pass takes up the rest.
		return finding{}, commit.ErrStale
	}
	uncountable := slices.DeleteFunc(slices.Clone(n.counted), func(r schema.GroupResource) bool { return !mayNotWatch(c, r) })
	if len(uncountable) > 0 {
		r.devices.follow(cluster.Name, nil)
	} else {
		r.devices.follow(cluster.Name, c)
	}
	switch missing, users := n.missing(c, &cluster.Spec.NamespaceSelector); {
	case missing != "":
		if len(users) > 0 && missing != condition.Get(cluster.Status.Conditions, v1alpha1.ConditionReady).Message {
			log.FromContext(ctx).Info("The member does not let Usher impersonate some tenants", "users", users[:min(len(users), 100)])
		}
		return finding{v1alpha1.ReasonMissingRights, missing}, nil
	case unanswered:
		return findingf(reasonRightsUnknown, "the member answers, but not access reviews; let the kubeconfig's user create "+
			"selfsubjectaccessreviews if it may not: %s", member.Describe(err)), nil
	case len(uncountable) > 0:
		reachable.message += fmt.Sprintf("; to have its devices counted, which placement needs, let the kubeconfig's user list and watch %s", some(uncountable))
	}
	return reachable, nil
}

func (r *clusterReconciler) needsOf(ctx context.Context, cluster *v1alpha1.MemberCluster, c *member.Connection) (needs, error) {
	var namespaces corev1.NamespaceList
	var classes v1alpha1.GPUClassList
	for _, list := range []client.ObjectList{&namespaces, &classes} {
		if err := r.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return needs{}, fmt.Errorf("finding the rights that a member must grant: %w", err)
		}
	}
	n := needs{unwatched: c.ForbiddenWatches()}
	// Listing Secrets would show the hub every one on the member, so Usher does without.
	delete(n.unwatched, corev1.Resource("secrets"))
	for i := range namespaces.Items {
		if rules.Allows(cluster, &namespaces.Items[i]) {
			n.tenants = append(n.tenants, namespaces.Items[i].Name)
		}
	}
	slices.Sort(n.tenants)
	if len(classes.Items) > 0 {
		n.counted = deviceinventory.Reads
	}
	return n, nil
}

// rights lists what to ask the member, most important first.
func (n needs) rights() (rights []member.Right) {
	for _, tenant := range n.tenants {
		rights = append(rights, member.Impersonate(rules.User(tenant)))
	}
	for _, resource := range n.unwatchedResources() {
		rights = append(rights, member.WatchRights(resource)...)
		for _, tenant := range n.unwatched[resource] {
			rights = append(rights, createRight(tenant, resource))
		}
	}
	for _, resource := range n.counted {
		rights = append(rights, member.WatchRights(resource)...)
	}
	return rights
}

func (n needs) unwatchedResources() []schema.GroupResource {
	return slices.SortedFunc(maps.Keys(n.unwatched), func(a, b schema.GroupResource) int { return strings.Compare(a.String(), b.String()) })
}

func createRight(tenant string, resource schema.GroupResource) member.Right {
	return member.Right{As: rules.User(tenant), Verb: "create", Resource: resource, Namespace: tenant}
}

func mayNotWatch(a answers, resource schema.GroupResource) bool {
	return slices.ContainsFunc(member.WatchRights(resource), a.Lacks)
}

// missing describes the rights that Works need and the member denies, or is empty. Tenants may read that, so it
// names only the namespaces that the selector names. All of the users are in the second result.
func (n needs) missing(a answers, selector *metav1.LabelSelector) (message string, users []string) {
	var named, problems []string
	for _, tenant := range n.tenants {
		if user := rules.User(tenant); a.Lacks(member.Impersonate(user)) {
			users = append(users, user)
			if namesNamespace(selector, tenant) {
				named = append(named, user)
			}
		}
	}
	const fix = "grant that on the member, as usher join does, or narrow spec.namespaceSelector"
	if len(named) > 0 {
		problems = append(problems, fmt.Sprintf("the kubeconfig's user may not impersonate %s; %s", some(named), fix))
	} else if len(users) > 0 {
		problems = append(problems, fmt.Sprintf("the kubeconfig's user may not impersonate %s for %d of the allowed namespaces, which Usher's log names; %s",
			rules.User("<namespace>"), len(users), fix))
	}
	// A kind that its tenant may not create is that Work's fault, and not the cluster's.
	unwatched := slices.DeleteFunc(n.unwatchedResources(), func(resource schema.GroupResource) bool {
		return !mayNotWatch(a, resource) || !slices.ContainsFunc(n.unwatched[resource], func(tenant string) bool { return a.Has(createRight(tenant, resource)) })
	})
	if len(unwatched) > 0 {
		problems = append(problems, fmt.Sprintf("the kubeconfig's user may not list and watch %s, which Works carry; "+
			"grant that in all namespaces of the member, as usher join --kind does", some(unwatched)))
	}
	return strings.Join(problems, "\n"), users
}

func namesNamespace(selector *metav1.LabelSelector, namespace string) bool {
	return selector.MatchLabels[corev1.LabelMetadataName] == namespace ||
		slices.ContainsFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
			return e.Key == corev1.LabelMetadataName && slices.Contains(e.Values, namespace)
		})
}

// some joins the first few of a list.
func some[T schema.GroupResource | string](all []T) string {
	var words []string
	for _, item := range all[:min(len(all), maxNamed)] {
		words = append(words, fmt.Sprint(item))
	}
	if len(all) > maxNamed {
		words = append(words, fmt.Sprintf("and %d more", len(all)-maxNamed))
	}
	return strings.Join(words, ", ")
}
