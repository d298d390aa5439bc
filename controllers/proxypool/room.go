package proxypool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/egress/proxy"
)

// refusal is why the API server did not store a member.
type refusal struct {
	message string
	// sources are the policies and budgets that it names. Unlike the message, they quote nothing of the member.
	sources []string
	// budgets are set if nothing but they refused it, and quota if a ResourceQuota did.
	budgets []string
	quota   bool
	// final means that the member was judged, so that asking again at once is of no use.
	final bool
}

// causeSource ends each cause of Usher's own refusals.
var causeSource = regexp.MustCompile(`\(((policy|budget) ([^ ,()]+)(?:, rule [^ ()]+)?)\)$`)

// refusalOf leaves the member's name out of the message, which would otherwise change with each try.
func refusalOf(err error, name string) *refusal {
	r := &refusal{message: strings.ReplaceAll(err.Error(), name, "<member>")}
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return r
	}
	r.final = apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsAlreadyExists(err)
	r.quota = apierrors.IsForbidden(err) && strings.Contains(failure.ErrStatus.Message, "is forbidden: exceeded quota")
	if details := failure.ErrStatus.Details; details != nil {
		for _, cause := range details.Causes {
			if match := causeSource.FindStringSubmatch(cause.Message); match != nil {
				r.sources = append(r.sources, match[1])
				if match[2] == "budget" {
					r.budgets = append(r.budgets, match[3])
				}
			}
		}
		if len(r.budgets) < len(details.Causes) {
			r.budgets = nil
		}
	}
	return r
}

func (r *refusal) lacksRoom() bool { return r != nil && (r.quota || len(r.budgets) > 0) }

// room says whether a stale member must leave before a new one can come, and whether that would help.
func (p *pass) room(ctx context.Context) (room, error) {
	if len(p.plan.stale) == 0 {
		return roomFree, nil
	}
	provider, err := p.nextProvider(ctx)
	stale, sameProvider, awaitsQuota := sets.New(p.plan.stale...), true, false
	for _, m := range p.members {
		if stale.Has(m.Name) {
			sameProvider = sameProvider && m.Spec.Provider == provider
		} else if !m.isExternal() && m.ready().Reason == v1alpha1.ReasonQuotaExceeded {
			awaitsQuota = true
		}
	}
	switch {
	case err != nil:
		return roomFree, err
	case awaitsQuota && sameProvider, p.refusal != nil && p.refusal.quota:
		return roomFull, nil
	case !p.refusal.lacksRoom():
		return roomFree, nil
	}
	budgets := make([]v1alpha1.Budget, len(p.refusal.budgets))
	for i, name := range p.refusal.budgets {
		if err := p.client.Get(ctx, client.ObjectKey{Name: name}, &budgets[i]); err != nil {
			return roomFree, client.IgnoreNotFound(err)
		}
	}
	return roomIn(budgets, provider, sameProvider, p.now), nil
}

// roomIn says what removing a stale member would do for a new one on a provider, which some budgets have refused.
// It would do nothing unless each of them is just full.
func roomIn(budgets []v1alpha1.Budget, provider string, sameProvider bool, now time.Time) room {
	found := roomOnceFreed
	for i := range budgets {
		b, own := &budgets[i], roomFree
		for name := range budget.ProxyCharge(provider).Resources {
			if hours, limited := budget.HourLimits(b)[name]; limited && hours.Cmp(budget.HoursUsed(b, now)[name]) <= 0 {
				return roomFree
			}
			limit, limited := b.Spec.Limits[name]
			held := b.Status.Used[name].DeepCopy()
			for _, pending := range b.Status.PendingCharges {
				held.Add(pending.Resources[name])
			}
			switch stored := limit.Cmp(b.Status.Used[name]); {
			case !limited || limit.Cmp(held) > 0:
			case stored < 0 || name != v1alpha1.ResourceProxies && !sameProvider:
				return roomFree
			case stored == 0:
				own = roomOnceFreed
			default: // The writes in flight may fail.
				own = max(own, roomFull)
			}
		}
		found = min(found, own)
	}
	return found
}

// nextProvider names the provider that a new member would get. A policy may have chosen that of the last one.
func (p *pass) nextProvider(ctx context.Context) (string, error) {
	var newest *v1alpha1.Proxy
	revision := pool.Revision(p.pool)
	for _, m := range p.members {
		if !m.isExternal() && m.Annotations[pool.AnnotationRevision] == revision && (newest == nil || m.CreationTimestamp.After(newest.CreationTimestamp.Time)) {
			newest = m.Proxy
		}
	}
	if newest != nil {
		return newest.Spec.Provider, nil
	}
	var providers v1alpha1.ProxyProviderList
	if err := p.client.List(ctx, &providers); err != nil {
		return "", fmt.Errorf("listing ProxyProviders: %w", err)
	}
	return cmp.Or(p.pool.Spec.Template.Provider, proxy.DefaultProvider(providers.Items)), nil
}
