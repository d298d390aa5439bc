package work

import (
	"context"
	"errors"
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
)

// checkTemplateUnused returns why a PodTemplate may not change or go, if a request of this Work names it.
// It asks the member and not the manifests: the member refuses to change a request, so its old count
// would meet the new template, and make a demand that no policy or budget has seen.
func (p *pass) checkTemplateUnused(ctx context.Context, template v1alpha1.MemberObject) finding {
	for _, entry := range p.before.Inventory {
		_, remains := p.inventory[keyOf(entry.MemberObject)]
		if !remains || kindOf(entry.MemberObject).GroupKind() != rules.RequestKind || entry.Namespace != template.Namespace {
			continue
		}
		resource, err := p.connection.ResolveAnyVersion(ctx, kindOf(entry.MemberObject))
		if errors.Is(err, member.ErrNotServed) {
			continue
		} else if err != nil {
			return failureOf(err)
		}
		switch request, err := p.tenant.Get(ctx, resource, entry.Namespace, entry.Name); {
		case err != nil:
			return failureOf(err)
		case request == nil && createMayStillLand(entry):
			return findingf(v1alpha1.ReasonWaiting, "waits up to a minute, in case the create of %s still lands", nameOf(entry.MemberObject))
		case request != nil && rules.NamesTemplate(request, template.Name):
			return findingf(v1alpha1.ReasonWaiting,
				"%s was admitted with the template that the member has, which stays until it is gone; remove the request, or give it a new name",
				nameOf(entry.MemberObject))
		}
	}
	return finding{}
}

func createMayStillLand(entry v1alpha1.InventoryEntry) bool {
	return entry.UnansweredSince != nil && time.Since(entry.UnansweredSince.Time) < createLandingTime
}
