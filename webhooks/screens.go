package webhooks

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/parallel"
)

const (
	// maxScreensSize bounds the screens of one configuration. The API server compiles them all at each change to it.
	maxScreensSize = 256 << 10
	// maxSharedScreens bounds those that share a match condition. Compiling one takes the square of its length.
	maxSharedScreens = 20 << 10
	// webhookSize is roughly what a further webhook adds to that, which screens with other selectors need.
	webhookSize = 3 << 10
)

// screensOf returns none if they are switched off.
func (in inputs) screensOf(p *policy.Policy) screen.Screens {
	if !in.screened {
		return screen.Screens{}
	}
	return p.Screens()
}

// compileScreens uses every core, since at the start all policies are new.
func (in inputs) compileScreens(ctx context.Context) {
	all := in.policies.All()
	parallel.ForEach(ctx, len(all), func(i int) { in.screensOf(all[i]) })
}

// fitScreened is fit, after giving up as many screens as it takes. No fall-back is taken for the sake of a screen.
func (s space) fitScreened(needs []need, build func([]need) configuration) configuration {
	ranked, keep := rankScreens(needs)
	for ; ; keep = keep * 3 / 4 {
		unscreened := map[owner]bool{}
		for _, n := range ranked[keep:] {
			n.screen, unscreened[n.owners[0]] = nil, true
		}
		var c configuration
		if keep == 0 {
			c = s.fit(needs, build)
		} else if c = build(needs); s.usedBy(c) > s.total {
			continue
		}
		c.unscreened = unscreened
		return c
	}
}

// rankScreens orders the needs that have a screen, and says how many are within maxScreensSize. Those without selectors
// come first, since one of them that lacks its screen has Usher called for every object.
func rankScreens(needs []need) (ranked []*need, within int) {
	for i := range needs {
		if needs[i].screen != nil {
			ranked = append(ranked, &needs[i])
		}
	}
	slices.SortStableFunc(ranked, func(a, b *need) int {
		return cmp.Or(compareBool(a.namespaces != nil, b.namespaces != nil), compareBool(a.objects != nil, b.objects != nil))
	})
	size, selectors := 0, map[string]bool{}
	for i, n := range ranked {
		if key := asKey([]any{n.namespaces, n.objects}); !selectors[key] {
			size, selectors[key] = size+webhookSize, true
		}
		if size += n.screen.Len(); size > maxScreensSize {
			return ranked, i
		}
	}
	return ranked, len(ranked)
}

// screens are those of the hook's needs.
func (h *hook) screens() (entries []screen.Entry, size int) {
	for _, n := range h.narrow {
		if n.screen != nil {
			entries, size = append(entries, screen.Entry{When: n.expression, Screen: n.screen}), size+n.screen.Len()
		}
	}
	return entries, size
}

// MarkScreened sets a policy's condition Screened, once its generation is registered.
func (r *Registrar) MarkScreened(source *v1alpha1.Policy) {
	registered := r.registered.Load()
	if registered == nil {
		return
	}
	p := registered.policies.Get(source.Name)
	if p == nil || p.UID != source.UID || p.Generation != source.Generation {
		return
	}
	reason, message := registered.screening(p)
	condition.Setter{Conditions: &source.Status.Conditions, Generation: source.Generation}.
		Set(v1alpha1.ConditionScreened, condition.Status(reason == v1alpha1.ReasonScreened), reason, message)
}

func (r *registration) screening(p *policy.Policy) (reason, message string) {
	if !r.screened {
		return v1alpha1.ReasonScreensOff, "not screened: Usher runs with --screens=false"
	}
	self := owner{policyKind, p.Name}
	screened, message := p.Screens().Describe()
	switch _, refused := r.refused[p.Name]; {
	case !screened:
		return v1alpha1.ReasonNotScreenable, message
	case r.unscreened[self] || r.widened[self] > 0:
		return v1alpha1.ReasonConfigurationTooLarge, "not screened: the webhook configuration has no room for its screen; remove or shorten other policies"
	case refused:
		return v1alpha1.ReasonRuleRefused, "not screened: the cluster refuses a webhook for it"
	}
	return v1alpha1.ReasonScreened, message
}

// countUnpublished keeps unpublishedGauge. The replicas do that, so that it also shows when no controller runs.
func countUnpublished(ctx context.Context, mgr manager.Manager) error {
	names := map[string]bool{}
	forget := func(name string) {
		delete(names, name)
		unpublishedGauge.Set(float64(len(names)))
	}
	_, err := follow(ctx, mgr, &v1alpha1.Policy{}, func(p *v1alpha1.Policy) {
		if isPublished(p.Generation, p.Status.Conditions) {
			forget(p.Name)
			return
		}
		names[p.Name] = true
		unpublishedGauge.Set(float64(len(names)))
	}, forget)
	return err
}

// isPublished reports whether the API server is known to have the webhooks for a generation. Until then it may pass
// objects by the screen of an earlier one.
func isPublished(generation int64, conditions []metav1.Condition) bool {
	ready := condition.Get(conditions, v1alpha1.ConditionReady)
	return ready.ObservedGeneration == generation && ready.Reason != v1alpha1.ReasonRegistering
}
