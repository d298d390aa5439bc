package member

import (
	"context"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/transport"
)

// maxRenewals is how many old answers one Review asks for again.
const maxRenewals = 16

// Right is something that a user may or may not do on the member.
type Right struct {
	// As is the user to impersonate. It is empty for the kubeconfig's own.
	As              string
	Verb            string
	Resource        schema.GroupResource
	Namespace, Name string
}

// Impersonate is the right to act as a user, or as anyone if that is empty.
func Impersonate(user string) Right {
	return Right{Verb: "impersonate", Resource: schema.GroupResource{Resource: "users"}, Name: user}
}

// WatchRights are those that it takes to watch a resource in all namespaces.
func WatchRights(resource schema.GroupResource) []Right {
	return []Right{{Verb: "list", Resource: resource}, {Verb: "watch", Resource: resource}}
}

type answer struct {
	allowed bool
	time    time.Time
}

// Has reports whether the member granted a right when it was last reviewed.
func (c *Connection) Has(right Right) bool {
	a, _ := c.answer(right)
	return a.allowed
}

// Lacks reports whether the member denied a right when it was last reviewed. Of one that has not been
// reviewed, neither Has nor Lacks is true.
func (c *Connection) Lacks(right Right) bool {
	a, known := c.answer(right)
	return known && !a.allowed
}

func (c *Connection) answer(right Right) (answer, bool) {
	if right == Impersonate(right.Name) {
		if anyone, known := c.answers.Load(Impersonate("")); known && anyone.(answer).allowed {
			return anyone.(answer), true
		}
	}
	stored, _ := c.answers.Load(right)
	a, known := stored.(answer)
	return a, known
}

// Review asks the member about the rights that are new to it, and forgets all that are not among rights,
// which come most important first. Beyond that it asks a fixed number of questions, until a right is granted:
// two about what is denied, and a few about answers that are older than maxAge. It returns how many of rights
// got their first answer. Only one Review may run at a time.
func (c *Connection) Review(ctx context.Context, rights []Right, maxAge time.Duration) (answered int, _ error) {
	return c.review(rights, time.Now(), maxAge, func(right Right) (bool, error) { return c.ask(ctx, right) })
}

func (c *Connection) review(rights []Right, now time.Time, maxAge time.Duration, ask func(Right) (bool, error)) (answered int, _ error) {
	// One answer then does for any number of tenants.
	all := append([]Right{Impersonate("")}, rights...)
	wanted := sets.New(all...)
	c.answers.Range(func(right, _ any) bool {
		if !wanted.Has(right.(Right)) {
			c.answers.Delete(right)
		}
		return true
	})
	denied := slices.DeleteFunc(slices.Clone(rights), func(right Right) bool { return !c.Lacks(right) })
	renew := func(right Right) error {
		allowed, err := ask(right)
		if err == nil {
			c.answers.Store(right, answer{allowed, now})
		}
		return err
	}
	renewals := 0
	for _, right := range all {
		a, known := c.answer(right)
		if known && (now.Sub(a.time) <= maxAge || renewals == maxRenewals) {
			continue
		}
		if err := renew(right); err != nil {
			return answered, err
		} else if known {
			renewals++
		} else {
			answered++
		}
	}
	return answered, c.renewDenied(denied, renew)
}

// renewDenied asks about the first of the denied rights, and the one that has waited longest. Whoever grants
// one has likely granted more, so then it asks about the rest.
func (c *Connection) renewDenied(denied []Right, renew func(Right) error) error {
	if len(denied) == 0 {
		return nil
	}
	samples := slices.Compact([]Right{denied[0], slices.MinFunc(denied, func(a, b Right) int {
		first, _ := c.answer(a)
		second, _ := c.answer(b)
		return first.time.Compare(second.time)
	})})
	for _, right := range samples {
		if err := renew(right); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(denied, c.Has) {
		return nil
	}
	for _, right := range slices.DeleteFunc(denied, c.Has) {
		if err := renew(right); err != nil {
			return err
		}
	}
	return nil
}

// ask makes an access review, which Kubernetes lets every user make about themselves.
func (c *Connection) ask(ctx context.Context, right Right) (bool, error) {
	roundTripper := c.transport
	if right.As != "" {
		roundTripper = transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: right.As}, roundTripper)
	}
	client, err := authorizationv1client.NewForConfigAndClient(c.config, httpClient(roundTripper, requestTimeout))
	if err != nil {
		return false, err
	}
	review, err := client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: right.Verb, Group: right.Resource.Group, Resource: right.Resource.Resource, Namespace: right.Namespace, Name: right.Name,
		}},
	}, metav1.CreateOptions{})
	if right.As != "" && apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil && review.Status.Allowed, err
}

// ForbiddenWatches maps each resource whose watch the member refuses to the namespaces of the Works that want it, in order.
func (c *Connection) ForbiddenWatches() map[schema.GroupResource][]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	forbidden := map[schema.GroupResource][]string{}
	for resource, w := range c.watches {
		if !apierrors.IsForbidden(w.err) {
			continue
		}
		namespaces := sets.New(forbidden[resource.GroupResource()]...)
		for _, work := range w.works {
			namespaces.Insert(work.Namespace)
		}
		forbidden[resource.GroupResource()] = sets.List(namespaces)
	}
	return forbidden
}
