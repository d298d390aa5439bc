package webhooks

import (
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
)

// A managed cluster may refuse a whole configuration over one rule, as GKE Autopilot does for a
// wildcard. Its message need not say which, so dry runs find the policies that cause it.

// refusal says that the cluster does not let one generation of a policy be registered.
type refusal struct {
	uid        types.UID
	generation int64
	// onlyWildcards means that the policy's other rules are registered.
	onlyWildcards bool
	// message is the cluster's.
	message string
}

// refusals go by the name of the policy. The map is replaced on a change, never edited.
type refusals map[string]refusal

func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// about keeps those whose policies are unchanged.
func (r refusals) about(policies *policy.Set) refusals {
	kept := refusals{}
	for name, refused := range r {
		if p := policies.Get(name); p != nil && p.UID == refused.uid && p.Generation == refused.generation {
			kept[name] = refused
		}
	}
	return kept
}

// leaveOut returns the needs that may be registered.
func (r refusals) leaveOut(needs []need) (kept []need) {
	isWildcard := func(pattern string) bool { return strings.Contains(pattern, "*") }
	for _, n := range needs {
		if len(n.owners) == 0 || n.owners[0].kind != policyKind {
			kept = append(kept, n)
			continue
		}
		refused, found := r[n.owners[0].name]
		if refused.onlyWildcards {
			n.editRules(func(rule *v1alpha1.ResourceRule) {
				rule.APIGroups = slices.DeleteFunc(slices.Clone(rule.APIGroups), isWildcard)
				rule.Resources = slices.DeleteFunc(slices.Clone(rule.Resources), isWildcard)
			})
			n.rules = slices.DeleteFunc(n.rules, func(rule v1alpha1.ResourceRule) bool { return len(rule.APIGroups) == 0 || len(rule.Resources) == 0 })
		}
		if !found || refused.onlyWildcards && len(n.rules) > 0 {
			kept = append(kept, n)
		}
	}
	return kept
}

// search returns r and the further refusals that let dryRun pass. It is an error if even a
// configuration with no policy is refused.
func (r refusals) search(policies *policy.Set, dryRun func(refusals) error) (refusals, error) {
	s := refusalSearch{found: refusals{}, dryRun: dryRun}
	maps.Copy(s.found, r)
	var suspects []string
	for _, p := range policies.All() {
		if _, known := r[p.Name]; !known {
			s.found[p.Name], suspects = refusal{uid: p.UID, generation: p.Generation}, append(suspects, p.Name)
		}
	}
	if err := dryRun(s.found); err != nil {
		return nil, err
	}
	err := s.admit(suspects)
	return s.found, err
}

// refusalSearch starts with every policy left out, and lets them in by halves.
type refusalSearch struct {
	// found always passes dryRun.
	found  refusals
	dryRun func(refusals) error
}

func (s *refusalSearch) admit(names []string) error {
	trial := maps.Clone(s.found)
	for _, name := range names {
		delete(trial, name)
	}
	err := s.dryRun(trial)
	switch {
	case err == nil:
		s.found = trial
		return nil
	case !isRefusal(err) || len(names) == 0:
		return err
	case len(names) > 1:
		if err := s.admit(names[:len(names)/2]); err != nil {
			return err
		}
		return s.admit(names[len(names)/2:])
	}
	refused := s.found[names[0]]
	refused.message, refused.onlyWildcards = err.Error(), true
	trial[names[0]] = refused
	if err = s.dryRun(trial); err != nil && !isRefusal(err) {
		return err
	}
	refused.onlyWildcards = err == nil
	s.found[names[0]] = refused
	return nil
}

// explain is the message of the policy's Ready condition.
func (r refusal) explain() string {
	if r.onlyWildcards {
		return "the cluster refuses a webhook for the policy's wildcards, so only its rules without one are enforced, if it has any; name the API groups and resources: " + r.message
	}
	return "the cluster refuses a webhook for the policy, so it is not enforced; change what it matches: " + r.message
}
