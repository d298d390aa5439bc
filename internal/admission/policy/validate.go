package policy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Finding is a rule that is broken, or a part of a policy that could not be evaluated.
type Finding struct {
	// Rule is empty when the whole policy could not be evaluated.
	Rule      string
	FieldPath fieldpath.Path
	Reason    metav1.StatusReason
	// Message is set for a broken rule, and Err otherwise.
	Message string
	Err     error
	// Denies means that the error is a denial, whatever the policy's validation actions are.
	Denies bool
	// Existing means that the stored object broke the rule too, and the update leaves that alone.
	Existing bool
}

// Result is what a policy's validations and audit annotations give.
type Result struct {
	Findings []Finding
	// Annotations has a key's value for each parameter that gave one.
	Annotations map[string][]string
}

// Validate evaluates every rule of a policy that Matches the request.
func (p *Policy) Validate(ctx context.Context, in *Input) Result {
	ctx, cancel := p.start(ctx, in)
	defer cancel()

	var result Result
	params, err := p.params(ctx, in)
	if err != nil {
		return Result{Findings: []Finding{{Err: err, Denies: p.engine.deniesUnconfigured()}}}
	}
	for _, param := range params {
		found, ok := p.takeShortcut(ctx, in, param)
		if !ok {
			found = p.newRun(ctx, in, param).judge()
		}
		result.add(found)
	}
	return result
}

func (r *Result) add(other Result) {
	r.Findings = append(r.Findings, other.Findings...)
	for key, values := range other.Annotations {
		r.annotate(key, values...)
	}
}

func (r *Result) annotate(key string, values ...string) {
	if r.Annotations == nil {
		r.Annotations = map[string][]string{}
	}
	r.Annotations[key] = append(r.Annotations[key], values...)
}

func (r *run) judge() (result Result) {
	if ok, err := r.applies(); err != nil {
		if origin := (&history{run: r}).originOf(element{}, err); origin != fromElsewhere {
			result.Findings = []Finding{{Err: err, Existing: origin == fromStored}}
		}
	} else if ok {
		for i := range r.policy.rules {
			result.Findings = append(result.Findings, r.validate(&r.policy.rules[i])...)
		}
		r.annotate(&result)
	}
	return result
}

func (r *run) validate(rule *rule) []Finding {
	var found ruleFindings
	var past *history
	for e := range r.elements(rule) {
		ok, err := r.testElement(rule, e)
		if ok {
			continue
		}
		if past == nil {
			past = &history{run: r, rule: rule}
		}
		finding := Finding{Rule: rule.name, FieldPath: slices.Concat(e.path, rule.fieldPath), Reason: rule.Reason, Err: err}
		if _, barred := e.value.(error); barred {
			finding.FieldPath = slices.Clone(e.path)
		}
		// Once the policy has run out, the elements that follow go unjudged, and the stored object excuses none of them.
		spent, origin := err != nil && (r.budget < 0 || r.ctx.Err() != nil), fromWrite
		if !spent || rule.forEach == nil {
			origin = past.originOf(e, err)
		}
		if finding.Existing = origin == fromStored; origin != fromElsewhere {
			found.add(finding, func() string { return r.message(rule) })
		}
		if spent {
			break
		}
	}
	return found.all()
}

func (r *run) message(rule *rule) string {
	if rule.message != nil {
		// As in Kubernetes, a message that cannot be built gives way to the plain one.
		value, _ := r.eval(rule.message)
		if text, _ := value.(types.String); len(text) <= celconfig.MaxEvaluatedMessageExpressionSizeBytes && !r.mayQuoteOthers(rule.message) {
			if line := oneLine(string(text)); line != "" {
				return line
			}
		}
	}
	if line := oneLine(rule.Message); line != "" {
		return line
	}
	return "failed expression: " + oneLine(rule.Expression)
}

// oneLine joins the lines of text, since a verdict has a line for each violation.
func oneLine(text string) string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return strings.TrimSpace(strings.Join(lines, " "))
}

func (r *run) annotate(result *Result) {
	for i, annotation := range r.policy.annotations {
		key := r.policy.Spec.AuditAnnotations[i].Key
		value, err := r.eval(annotation)
		text, isText := value.(types.String)
		if err == nil && !isText && value != types.NullValue {
			err = fmt.Errorf("it must give string or null, but gave %s", value.Type().TypeName())
		}
		if err != nil {
			result.Findings = append(result.Findings, Finding{Err: fmt.Errorf("audit annotation %s: %w", key, err)})
		} else if trimmed := strings.TrimSpace(string(text)); trimmed != "" {
			result.annotate(key, trimmed)
		}
	}
}
