package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// sourceAnnotation names what a Policy was imported from.
const sourceAnnotation = "usher.dev/imported-from"

// tidy removes the fields that change nothing.
func tidy(c *source.Conversion, p *v1alpha1.Policy) {
	metav1.SetMetaDataAnnotation(&p.ObjectMeta, sourceAnnotation, nameOf(c.From))
	*p = *p.DeepCopy()
	spec, match := &p.Spec, &p.Spec.MatchConstraints
	match.NamespaceSelector, match.ObjectSelector = source.Both(match.NamespaceSelector, nil), source.Both(match.ObjectSelector, nil)
	clearIf(&match.MatchPolicy, admissionregistrationv1.Equivalent)
	clearIf(&spec.FailurePolicy, admissionregistrationv1.Fail)
	for _, rules := range [][]v1alpha1.ResourceRule{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			clearIf(&rules[i].Scope, admissionregistrationv1.AllScopes)
		}
	}
	if len(spec.Validations) == 0 {
		spec.ValidationActions, spec.ExistingViolations = nil, ""
	}
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 || !policy.Outline(p).CoversPodWrites() {
		spec.PodTemplates = ""
	}
	for _, text := range source.Expressions(spec) {
		tidied := expr.Tidy(*text)
		if *text = expr.CompleteOptionals(tidied); *text != tidied {
			c.Note("a field before orValue() is now read as optional, as CEL now requires; where it is absent, the default applies in place of an error")
		}
	}
	taken := map[string]bool{}
	for i := range spec.MatchConditions {
		spec.MatchConditions[i].Name = source.Unique(spec.MatchConditions[i].Name, taken)
	}
}

func clearIf[T ~string](field *T, usual T) {
	if *field == usual {
		*field = ""
	}
}

// refuseExempt leaves out a policy that names what no Policy applies to.
func (im *importer) refuseExempt(p *v1alpha1.Policy) error {
	matchesBuiltIn := false
	for _, rule := range p.Spec.MatchConstraints.ResourceRules {
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource, subresource, _ := strings.Cut(name, "/")
				isCore := group == "*" && review.NeverMatched("", resource)
				if isCore || review.NeverMatched(group, resource) || review.SubresourceNeverMatched(group, subresource) {
					return fmt.Errorf("it matches %s, to which no Policy applies, so that the cluster can always be repaired; keep that part as a ValidatingAdmissionPolicy", name)
				}
				matchesBuiltIn = matchesBuiltIn || slices.Contains(kinds.BuiltInGroups, group) || resource == "*"
			}
		}
	}
	for _, requirement := range source.Requirements(p.Spec.MatchConstraints.NamespaceSelector) {
		for _, namespace := range im.settings.Exemptions.AllNamespaces() {
			if matchesBuiltIn && requirement.Key == corev1.LabelMetadataName && requirement.Operator == metav1.LabelSelectorOpIn && slices.Contains(requirement.Values, namespace) {
				return fmt.Errorf("it names the namespace %s, in which no Policy applies to built-in kinds; keep that part as a ValidatingAdmissionPolicy", namespace)
			}
		}
	}
	return nil
}

// document is a Policy with its fields in the usual order.
type document struct {
	APIVersion string              `json:"apiVersion"`
	Kind       string              `json:"kind"`
	Metadata   metav1.ObjectMeta   `json:"metadata"`
	Spec       v1alpha1.PolicySpec `json:"spec"`
}

// admit returns a Policy's YAML, once that text has passed the checks of `kubectl apply`.
func (im *importer) admit(ctx context.Context, c *source.Conversion, p *v1alpha1.Policy) ([]byte, error) {
	if errs := policy.Compile(p.DeepCopy()).Errors; len(errs) > 0 {
		return nil, fmt.Errorf("as a Policy it does not compile: %w", errs[0])
	}
	loosened := map[string]bool{}
	for {
		text, err := toYAML(document{p.APIVersion, p.Kind, p.ObjectMeta, p.Spec})
		if err != nil {
			return nil, err
		}
		found, err := check.Run(ctx, manifest.Parse(p.Name, text), check.Options{Settings: im.settings, Schemas: im.schemasFor(text)})
		if err != nil {
			return nil, err
		}
		result := &found.Results[0]
		if len(result.Violations) == 0 {
			noteNeeds(c, p, result)
			if reasons := slices.Concat(result.Undecided, found.Errors); len(reasons) > 0 {
				return nil, errors.New(reasons[0])
			}
			return text, nil
		}
		if !loosen(c, &p.Spec, result.Violations, loosened) {
			return nil, fmt.Errorf("as a Policy it would be refused: %s", result.Violations[0].Violation)
		}
	}
}

// schemasFor returns the CRDs whose resources a text names.
func (im *importer) schemasFor(text []byte) (crds []manifest.Entry) {
	for _, o := range im.Objects {
		if resource, _, _ := strings.Cut(o.Name, "."); source.IsCRD(o) && bytes.Contains(text, []byte(resource)) {
			crds = append(crds, manifest.Entry{Object: o})
		}
	}
	return crds
}

// loosen hides the types of objects from the expressions that are refused for them, since other engines check none.
// It reports whether it changed an expression that it had not changed before.
func loosen(c *source.Conversion, spec *v1alpha1.PolicySpec, violations []report.Violation, loosened map[string]bool) (changed bool) {
	expressions := source.Expressions(spec)
	for _, v := range violations {
		text := expressions[v.FieldPath]
		if text == nil || loosened[v.FieldPath] {
			continue
		}
		loosened[v.FieldPath], changed = true, true
		*text = expr.Rewrite(*text, func(use expr.Use) (string, int) {
			switch root := use.Path[0]; {
			case root == "object", root == "oldObject", root == "params":
				return "dyn(" + root + ")", 1
			case root == "variables" && len(use.Path) > 1 && use.Path[1][0] != '?' && (len(use.Path) > 2 || !use.IsPresenceTest):
				return "dyn(variables." + use.Path[1] + ")", 2
			case root == "lookups" && use.IsCall && len(use.Path) == 3 && use.Path[2] == "list":
				return "dyn(" + strings.Join(use.Path, ".") + "(" + strings.Join(use.Args, ", ") + "))", 3
			}
			return "", 0
		})
		problem, _, _ := strings.Cut(v.Message, "\n")
		c.Note("%s does not fit the schema of what it matches, and now reads that through dyn(): %s", v.FieldPath, problem)
	}
	return changed
}

// noteNeeds says what must be in place before the Policy works.
func noteNeeds(c *source.Conversion, p *v1alpha1.Policy, admitted *report.Result) {
	const howToAllow = "allow Usher to list and watch them in the chart's webhooks.extraRules"
	if p.Spec.ParamKind != nil && p.Spec.ParamRef != nil {
		c.Note("it reads %s objects as parameters; keep them, and %s", p.Spec.ParamKind.Kind, howToAllow)
	}
	for _, lookup := range p.Spec.Lookups {
		c.Note("it looks up %s objects, which may be a moment old; %s", lookup.Kind, howToAllow)
	}
	for _, warning := range admitted.Warnings {
		// Without a cluster, a custom kind is usually not known.
		if !strings.Contains(warning, " is known ") && !strings.Contains(warning, " is not known") {
			c.Note("%s", warning)
		}
	}
}
