package check

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
)

// otherEngines maps the API groups of other engines' policies to the engine.
var otherEngines = map[string]string{
	"kyverno.io": "Kyverno", "policies.kyverno.io": "Kyverno",
	"templates.gatekeeper.sh": "Gatekeeper", "constraints.gatekeeper.sh": "Gatekeeper", "mutations.gatekeeper.sh": "Gatekeeper",
	"policies.kubewarden.io": "Kubewarden", "policy.jspolicy.com": "jsPolicy",
}

// checkEngine fails for an item of the context that is meant as a policy, and that nothing here would run.
func checkEngine(it *item) error {
	if engine := otherEngines[it.gvk.Group]; engine != "" {
		return fmt.Errorf("is for %s, whose policies Usher does not run; rewrite it as a Policy, or pass the file to --exclude", engine)
	}
	if it.err == nil && !it.kind.Known && bytes.Contains(it.data, []byte(`"matchConstraints":`)) {
		return fmt.Errorf("is no kind of policy that Usher runs; correct its apiVersion %s, or pass the file to --exclude", it.source.APIVersion)
	}
	return nil
}

// checkContextPolicies returns, as errors, why a policy of the context would be refused by a cluster or
// would enforce nothing. The notes are the warnings that it would get.
func (r *run) checkContextPolicies(ctx context.Context) (errs, notes []string) {
	sources := slices.DeleteFunc(r.policies.sorted(), func(s *policySource) bool { return r.contextSources[s.key] == nil || s.binding != nil })
	found := make([]struct{ errs, notes []string }, len(sources))
	forEach(len(sources), func(i int) { found[i].errs, found[i].notes = r.checkPolicy(ctx, sources[i]) })
	for i, source := range sources {
		errs, notes = append(errs, r.about(source.key, found[i].errs)...), append(notes, r.about(source.key, found[i].notes)...)
	}
	return errs, notes
}

func (r *run) about(key string, messages []string) []string {
	for i, message := range messages {
		messages[i] = fmt.Sprintf("%s: %s: %s", r.contextSources[key].place(), key, message)
	}
	return messages
}

func (r *run) checkPolicy(ctx context.Context, source *policySource) (errs, notes []string) {
	p, exempt := source.policy, review.NeverMatched
	if p == nil {
		// The API server stores a native policy whatever fields it names.
		p, exempt = source.native.Bind(&policy.NativeBinding{}), func(string, string) bool { return false }
	} else {
		misspelt, warnings, err := p.CheckSpelling(ctx, r.base.files)
		if notes = warnings; err != nil {
			notes = append(notes, "field names were not checked: "+err.Error())
		}
		for _, err := range misspelt {
			errs = append(errs, err.Field+": "+err.Detail)
		}
	}
	if reasons := p.WhyNothingMatches(r.base.files.RESTMapper(), exempt); len(reasons) > 0 {
		return append(errs, "can match nothing: "+strings.Join(reasons, "; ")), nil
	}
	return errs, notes
}

// noteHalves points out each native policy that no binding names, and each binding that names no policy
// or narrows it to nothing. With strict, those of the context are errors.
func (r *run) noteHalves(strict bool) {
	all := policySources{}
	for _, it := range r.input.all(sourceKinds...) {
		if it.compiled != nil {
			all[it.compiled.key] = it.compiled
		}
	}
	maps.Copy(all, r.policies)
	bound, reasons := map[string]bool{}, map[string]string{}
	for key, source := range all {
		if source.binding == nil {
			continue
		}
		target := source.boundTo()
		if bound[target] = true; all[target] == nil {
			reasons[key] = target + " is not in the input"
		} else if r.contextSources[key] != nil && source.binding.Spec.MatchResources != nil {
			p := all[target].native.Bind(source.binding)
			reasons[key] = strings.Join(p.WhyNothingMatches(r.base.files.RESTMapper(), func(string, string) bool { return false }), "; ")
		}
	}
	for _, source := range all.sorted() {
		reason := reasons[source.key]
		if source.native != nil && !bound[source.key] {
			reason = "no binding names it"
		}
		switch it := r.contextSources[source.key]; {
		case reason == "":
		case strict && it != nil:
			r.addError(fmt.Errorf("%s: %s enforces nothing: %s; correct that, or leave it out of --policies", it.place(), source.key, reason))
		default:
			r.report.Notes = append(r.report.Notes, source.key+" enforces nothing: "+reason)
		}
	}
}
