// Package source holds what the converters of all engines share: what they read and what they return.
package source

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sigsjson "sigs.k8s.io/json"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// Conversion is what became of one policy of another engine.
type Conversion struct {
	// From is the object that puts the policy in force: the policy itself, a binding or a constraint.
	From *manifest.Object
	// RealFile is the real path of the file that From is in.
	RealFile string
	Policies []*v1alpha1.Policy
	// Rules maps the name of each of the source's rules to the validations that it became.
	Rules map[string][]string
	// ExceptionFiles are the real paths of the exceptions that went into the Policies.
	ExceptionFiles []string
	// Notes say where the Policies differ from their source, or what they need.
	Notes []string
	// Err says why the policy is left out.
	Err error
}

// Note adds a note, once.
func (c *Conversion) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
}

// Convert runs a converter. If that fails, nothing of what it made is kept.
func Convert(from *manifest.Object, convert func(*Conversion) error) *Conversion {
	c := &Conversion{From: from, RealFile: RealPath(from.File), Rules: map[string][]string{}}
	if err := convert(c); err != nil {
		return LeftOut(from, "%w", err)
	}
	return c
}

// LeftOut is the Conversion of what cannot be converted.
func LeftOut(from *manifest.Object, format string, args ...any) *Conversion {
	return &Conversion{From: from, Err: fmt.Errorf(format, args...)}
}

// Nearest picks the object that another refers to, among those of that name: the one in the
// nearest file. The error completes a sentence about it.
func Nearest(from *manifest.Object, named []*manifest.Object) (*manifest.Object, error) {
	if len(named) == 0 {
		return nil, errors.New("is not in the input; add it")
	}
	nearness := func(o *manifest.Object) (shared int) {
		a, b := strings.Split(from.File, "/"), strings.Split(o.File, "/")
		for shared < min(len(a), len(b)) && a[shared] == b[shared] {
			shared++
		}
		return shared
	}
	nearest := slices.MaxFunc(named, func(a, b *manifest.Object) int { return nearness(a) - nearness(b) })
	for _, other := range named {
		if nearness(other) == nearness(nearest) && !bytes.Equal(other.JSON, nearest.JSON) {
			return nil, fmt.Errorf("has two versions, at %s:%d and %s:%d; import one at a time", nearest.File, nearest.Line, other.File, other.Line)
		}
	}
	return nearest, nil
}

// Object is any object with a spec.
type Object[Spec any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            Spec              `json:"spec"`
	Status          Ignored           `json:"status"`
}

// Ignored is a field that bears on no verdict.
type Ignored = json.RawMessage

// Decode refuses any field that the type lacks, since it could change what a policy means.
func Decode(data []byte, into any) error {
	unknown, err := sigsjson.UnmarshalStrict(data, into)
	if err != nil {
		return fmt.Errorf("it does not decode: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	var fields []string
	for _, problem := range unknown {
		fields = append(fields, strings.TrimPrefix(problem.Error(), "unknown field "))
	}
	if len(fields) > 0 {
		return fmt.Errorf("it has the field %s, which is misspelt or has no counterpart in a Policy", strings.Join(fields, ", "))
	}
	return nil
}

// Read decodes an object strictly.
func Read[Spec any](o *manifest.Object) (*Object[Spec], error) {
	object := &Object[Spec]{}
	return object, Decode(o.JSON, object)
}

// toolKey matches the labels and annotations that are about the source's engine, or say who deployed it.
var toolKey = regexp.MustCompile(`^(([^/]*\.)?(kubectl\.kubernetes\.io|helm\.sh|argoproj\.io|fluxcd\.io|config\.kubernetes\.io|config\.k8s\.io)/|` +
	`(pod-policies\.)?kyverno\.io/|policies\.kyverno\.io/minversion$|gatekeeper\.sh/|app\.kubernetes\.io/(managed-by|instance)$)`)

// NewPolicy returns a Policy with the labels, titles and descriptions of its sources. The last one wins.
func NewPolicy(name string, from ...metav1.ObjectMeta) *v1alpha1.Policy {
	p := &v1alpha1.Policy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	p.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Policy"))
	for _, metadata := range from {
		for key, value := range metadata.Labels {
			if !toolKey.MatchString(key) {
				metav1.SetMetaDataLabel(&p.ObjectMeta, key, value)
			}
		}
		for key, value := range metadata.Annotations {
			if !toolKey.MatchString(key) {
				metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value)
			}
		}
	}
	return p
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// Slug makes text fit for the name of a rule, and leaves room for a number.
func Slug(text string) string {
	const maxLength = 58
	slug := notInName.ReplaceAllString(text, "-")
	return cmp.Or(strings.Trim(slug[:min(len(slug), maxLength)], "-"), "rule")
}

// Unique returns name, with a number if it is taken, and takes it.
func Unique(name string, taken map[string]bool) string {
	unique := name
	for i := 2; taken[unique]; i++ {
		unique = fmt.Sprintf("%s-%d", name, i)
	}
	taken[unique] = true
	return unique
}

var firstClause = regexp.MustCompile(`^(?s)(.*?)([.:;!,]\s|\(|$)`)

// NameRules names each validation after its message if that is short, and otherwise after the
// policy. Only a named rule can be waived.
func NameRules(p *v1alpha1.Policy) {
	const maxWords = 7
	taken := map[string]bool{}
	for i := range p.Spec.Validations {
		v := &p.Spec.Validations[i]
		name := p.Name
		if words := strings.Fields(firstClause.FindStringSubmatch(v.Message)[1]); len(words) > 1 && len(words) <= maxWords && len(p.Spec.Validations) > 1 {
			name = strings.ToLower(strings.Join(words, " "))
		}
		v.Name = Unique(Slug(name), taken)
	}
}

// Expressions returns every expression of a spec, by the path of its field.
func Expressions(spec *v1alpha1.PolicySpec) map[string]*string {
	all := map[string]*string{}
	add := func(format string, i int, text *string) {
		if *text != "" {
			all[fmt.Sprintf(format, i)] = text
		}
	}
	for i := range spec.MatchConditions {
		add("spec.matchConditions[%d].expression", i, &spec.MatchConditions[i].Expression)
	}
	for i := range spec.Variables {
		add("spec.variables[%d].expression", i, &spec.Variables[i].Expression)
	}
	for i := range spec.Validations {
		add("spec.validations[%d].expression", i, &spec.Validations[i].Expression)
		add("spec.validations[%d].messageExpression", i, &spec.Validations[i].MessageExpression)
	}
	for i := range spec.AuditAnnotations {
		add("spec.auditAnnotations[%d].valueExpression", i, &spec.AuditAnnotations[i].ValueExpression)
	}
	for i, m := range spec.Mutations {
		if m.JSONPatch != nil {
			add("spec.mutations[%d].jsonPatch.expression", i, &m.JSONPatch.Expression)
		}
		if m.ApplyConfiguration != nil {
			add("spec.mutations[%d].applyConfiguration.expression", i, &m.ApplyConfiguration.Expression)
		}
	}
	return all
}
