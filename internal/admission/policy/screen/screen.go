// Package screen compiles a policy into CEL with which the API server tells that Usher would have nothing to
// say about a request, and so need not be called.
//
// A webhook's match condition that fails refuses the request, or skips the webhook, and CEL cannot catch a
// failure. So a screen is not the policy's own expressions. It is a translation that cannot fail: wherever a
// field may be missing or of another type it tests for that first, and it starts by testing the sizes on which
// its cost depends. A request that fails any such test goes to Usher.
package screen

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy/cost"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// maxLength bounds a screen. With what shares its match condition, that stays below the 100,000 characters of an expression.
const maxLength = 48 << 10

var (
	errTooLong   = errors.New("it is too long with its variables written out; split it into several policies")
	errTooCostly = errors.New("its cost could pass the API server's limit even for a small object; make it loop less, or split it into several policies")
)

// Screen is a test that only requests pass to which a part of a policy has no answer but a plain yes.
type Screen struct {
	// passes cannot fail, and length is that of its CEL.
	passes conjunction
	length int
	// own bounds the cost of passes, and inUsher that of the policy itself. Usher would refuse a request for which
	// that is too high, so the screen must not pass one.
	own, inUsher *cost.PlaceBound
	inputs       *inputs
}

// Len is the length of the screen's CEL.
func (s *Screen) Len() int { return s.length }

// Screens are those of one policy. Each is nil if the policy has no such part, or that cannot be screened.
type Screens struct {
	Validations, Defaults *Screen
	// Obstacle says why a part of the policy has no screen.
	Obstacle string
	// LeftOut says why an alternative of some rule is not in the screen. Usher gets the requests that rely on it.
	LeftOut string
}

// Describe says whether the policy is screened, in words that follow its name.
func (s Screens) Describe() (screened bool, text string) {
	switch {
	case s.Obstacle != "" && s.Validations != nil:
		return false, "only its validations are screened: " + s.Obstacle
	case s.Obstacle != "" && s.Defaults != nil:
		return false, "only its defaults are screened: " + s.Obstacle
	case s.Obstacle != "":
		return false, "not screened: " + s.Obstacle
	case s.LeftOut != "":
		return true, "screened in part, so Usher also gets the objects that need the rest of a rule: " + s.LeftOut
	}
	return true, "screened: the API server does not call Usher for an object of usual size that keeps its rules"
}

// Compile returns the screens of a policy, which must be free of errors.
func Compile(spec *v1alpha1.PolicySpec) (s Screens) {
	if spec.ParamRef != nil {
		return Screens{Obstacle: "it has parameters, which only Usher can look up"}
	}
	var obstacles []string
	note := func(screen *Screen, err error) *Screen {
		if err != nil {
			obstacles = append(obstacles, err.Error())
		}
		return screen
	}
	if len(spec.Validations)+len(spec.AuditAnnotations) > 0 {
		t := newTranslator(spec, inputsOf(spec, true))
		s.Validations, s.LeftOut = note(t.validations(spec)), t.leftOut
	}
	if len(spec.Defaults)+len(spec.Mutations) > 0 {
		s.Defaults = note(newTranslator(spec, inputsOf(spec, false)).defaults(spec))
	}
	s.Obstacle = strings.Join(obstacles, "; ")
	return s
}

func (t *translator) validations(spec *v1alpha1.PolicySpec) (*Screen, error) {
	if len(spec.AuditAnnotations) > 0 {
		return nil, errors.New("it has audit annotations, which only Usher can add")
	}
	conditions, err := t.conditions(spec)
	if err != nil {
		return nil, err
	}
	var unmatched, evaluated []string
	var met conjunction
	for _, condition := range conditions {
		unmatched, met, evaluated = append(unmatched, condition.isFalse()), met.and(allOf(condition.guards...)), append(evaluated, condition.text)
	}
	for i, validation := range spec.Validations {
		name := fmt.Sprintf("validations[%d]", i)
		if validation.Name != "" {
			name = "rule " + validation.Name
		}
		rule, err := t.rule(name, &validation)
		if err != nil {
			return nil, err
		}
		met, evaluated = append(met, rule.whenTrue()...), append(evaluated, rule.text)
	}
	if len(unmatched) > 0 {
		met = allOf(or(append(unmatched, met.text())...))
	}
	return t.screen(met, evaluated)
}

// defaults passes no object for a false match condition, which a later webhook could make true.
func (t *translator) defaults(spec *v1alpha1.PolicySpec) (*Screen, error) {
	if len(spec.Mutations) > 0 {
		return nil, errors.New("it has mutations, which must run again if a later webhook changes the object")
	}
	conditions, err := t.conditions(spec)
	if err != nil {
		return nil, err
	}
	var set, evaluated []string
	for _, condition := range conditions {
		set, evaluated = append(set, condition.guards...), append(evaluated, condition.text)
	}
	for _, d := range spec.Defaults {
		path, err := fieldpath.Parse(d.Path)
		if err != nil {
			return nil, err
		}
		keys, ok := path.Keys()
		if !ok {
			return nil, fmt.Errorf("the default for %s is inside a list, to which a later webhook may add", d.Path)
		}
		test := "object"
		for _, key := range keys {
			test += "[" + strconv.Quote(key) + "]"
		}
		isSet, err := t.test("the default for "+d.Path, test+" != null")
		if err != nil {
			return nil, err
		}
		set = append(set, isSet.isTrue())
	}
	return t.screen(allOf(set...), evaluated)
}

func (t *translator) conditions(spec *v1alpha1.PolicySpec) (conditions []value, _ error) {
	for _, condition := range spec.MatchConditions {
		v, err := t.test("match condition "+condition.Name, condition.Expression)
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, v)
	}
	return conditions, nil
}

// screen bounds the cost of passes, and of the expressions that Usher would have evaluated.
func (t *translator) screen(passes conjunction, evaluated []string) (_ *Screen, err error) {
	written := passes.text()
	if len(written) > maxLength {
		return nil, errTooLong
	}
	s := &Screen{passes: passes, length: len(written), inputs: t.inputs}
	// The brackets stand for those of the match condition around it.
	if s.own, err = boundOf(strings.Repeat("(", 16) + written + strings.Repeat(")", 16)); err != nil {
		return nil, err
	}
	if s.inUsher, err = boundOf(and(evaluated...)); err != nil {
		return nil, err
	}
	if !newJoint([]Entry{{Screen: s}}).affords(1) {
		return nil, errTooCostly
	}
	return s, nil
}

func boundOf(expression string) (*cost.PlaceBound, error) {
	checked, err := Check(not(expression))
	if err != nil {
		return nil, fmt.Errorf("an API server would not accept it with its variables written out: %w", err)
	}
	bound := cost.OfPlaces(checked)
	if bound == nil {
		return nil, errors.New("its cost has no bound that the API server could test")
	}
	return bound, nil
}
