// Package audit judges the objects that a cluster already stores.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/paged"
)

// pageSize is the most objects in a page. Pages of large objects have fewer.
const pageSize = 125

var errNoUser = view.Unknown("it reads request.userInfo, which a stored object does not have")

// Auditor walks a cluster once.
type Auditor struct {
	Reviewer  *review.Reviewer
	Client    client.Reader
	Discovery discovery.DiscoveryInterface
	// Policies are those to judge by. The Reviewer's others only mutate the pods of templates.
	Policies []*policy.Policy
	// Namespace, if set, limits the audit to the objects in it.
	Namespace string
	// User stands in for the requester. If it is nil, a rule that reads the user is undecided.
	User *authenticationv1.UserInfo

	// Judged is called for each object that a policy matches, by group, resource, namespace and name.
	Judged func(policy.Request, review.Verdict)
	// Missed is called when these policies cannot judge some objects: for an UnlistedError, or for a look-up that cannot be read.
	Missed func([]*policy.Policy, error)
}

// UnlistedError says that the objects of a kind could not be listed.
type UnlistedError struct {
	error
	// GroupKind has no Kind if all of the group is meant.
	GroupKind schema.GroupKind
}

func (e *UnlistedError) Unwrap() error { return e.error }

// target is a resource in one version, and the policies that want it in that version.
type target struct {
	resource schema.GroupVersionResource
	kind     string
	policies []*policy.Policy
}

// Run fails only if the cluster cannot be reached, or ctx ends.
func (a *Auditor) Run(ctx context.Context) error {
	targets, err := a.targets()
	if err != nil {
		return err
	}
	for _, t := range targets {
		if err := a.walk(ctx, t); ctx.Err() != nil {
			return ctx.Err()
		} else if client.IgnoreNotFound(err) != nil {
			a.Missed(t.policies, &UnlistedError{fmt.Errorf("listing %s: %w", t.resource.GroupResource(), err), schema.GroupKind{Group: t.resource.Group, Kind: t.kind}})
		}
	}
	return nil
}

func (a *Auditor) targets() ([]*target, error) {
	groups, lists, err := a.Discovery.ServerGroupsAndResources()
	if failure, partial := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); partial {
		a.reportFailedGroups(failure.Groups)
	} else if err != nil {
		return nil, fmt.Errorf("finding the cluster's resources: %w", err)
	}

	// The versions of each resource, with the preferred one first.
	served := map[schema.GroupResource][]*target{}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		preferred := slices.ContainsFunc(groups, func(g *metav1.APIGroup) bool { return g.PreferredVersion.GroupVersion == list.GroupVersion })
		for _, r := range list.APIResources {
			if strings.Contains(r.Name, "/") || !slices.Contains(r.Verbs, "list") || a.Namespace != "" && !r.Namespaced {
				continue
			}
			t := &target{resource: version.WithResource(r.Name), kind: r.Kind}
			if key := t.resource.GroupResource(); preferred {
				served[key] = slices.Insert(served[key], 0, t)
			} else {
				served[key] = append(served[key], t)
			}
		}
	}

	var targets []*target
	for _, key := range slices.SortedFunc(maps.Keys(served), func(a, b schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	}) {
		for _, p := range a.Policies {
			if i := slices.IndexFunc(served[key], func(t *target) bool { return a.wants(p, t.resource) }); i >= 0 {
				served[key][i].policies = append(served[key][i].policies, p)
			}
		}
		targets = append(targets, slices.DeleteFunc(served[key], func(t *target) bool { return len(t.policies) == 0 })...)
	}
	return targets, nil
}

func (a *Auditor) wants(p *policy.Policy, resource schema.GroupVersionResource) bool {
	request := policy.Request{Exempt: review.NeverMatched(resource.Group, resource.Resource)}
	request.Resource = metav1.GroupVersionResource(resource)
	if !p.Validates() || !p.Sees(&request) {
		return false
	}
	return p.CoversWrites(resource) || p.JudgesTemplates() && a.Reviewer.KnownWorkloads().Has(resource.GroupResource())
}

func (a *Auditor) reportFailedGroups(failed map[schema.GroupVersion]error) {
	for _, version := range slices.SortedFunc(maps.Keys(failed), func(a, b schema.GroupVersion) int { return cmp.Compare(a.String(), b.String()) }) {
		hasWorkloads := slices.ContainsFunc(a.Reviewer.KnownWorkloads().Resources(), func(r schema.GroupResource) bool { return r.Group == version.Group })
		affected := slices.DeleteFunc(slices.Clone(a.Policies), func(p *policy.Policy) bool {
			return !p.NamesGroup(version.Group) && (!hasWorkloads || !p.JudgesTemplates())
		})
		if len(affected) > 0 {
			a.Missed(affected, &UnlistedError{fmt.Errorf("finding the resources of %s: %w", version, failed[version]), schema.GroupKind{Group: version.Group}})
		}
	}
}

func (a *Auditor) walk(ctx context.Context, t *target) error {
	// A look-up that cannot be read says nothing about the objects, which would all count as violations.
	t.policies = slices.DeleteFunc(t.policies, func(p *policy.Policy) bool {
		err := p.CheckLookups(ctx, a.Reviewer.View)
		if err == nil || view.IsUnknown(err) {
			return false
		}
		a.Missed([]*policy.Policy{p}, err)
		return true
	})
	if len(t.policies) == 0 {
		return nil
	}
	only := policy.NewSet(t.policies...)
	empty := &unstructured.UnstructuredList{}
	empty.SetGroupVersionKind(t.resource.GroupVersion().WithKind(t.kind + "List"))
	return paged.Each(ctx, a.Client, a.Namespace, empty, pageSize, func(object runtime.Object) error {
		request := a.requestFor(t, object.(*unstructured.Unstructured))
		if verdict := a.Reviewer.Audit(ctx, request, only); ctx.Err() == nil && len(verdict.Matched)+len(verdict.Undecided) > 0 {
			a.Judged(request, verdict)
		}
		return nil
	})
}

func (a *Auditor) requestFor(t *target, object *unstructured.Unstructured) policy.Request {
	request := policy.From(a.User, errNoUser).Creating(t.resource, t.kind, object.GetNamespace(), object.GetName())
	request.Object = object.Object
	return request
}
