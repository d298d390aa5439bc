package kyverno

import (
	"cmp"
	"slices"
	"strings"

	psaapi "k8s.io/pod-security-admission/api"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

// The versions of the Pod Security Standards that the controls describe. Before the first, seccomp was set by annotations.
const (
	earliestMinor = 19
	latestMinor   = 37
)

var containerLists = []string{"containers", "initContainers", "ephemeralContainers"}

// conditionalExclusion is an exclusion that holds when a condition does.
type conditionalExclusion struct {
	exclusion
	when expr.Expr
}

// addPodSecurity adds a validation for each control of a level.
func (t *translator) addPodSecurity(spec *v1alpha1.PolicySpec, p *podSecurity, message string, exclusions []conditionalExclusion) {
	level, levelErr := psaapi.ParseLevel(p.Level)
	version, versionErr := psaapi.ParseVersion(cmp.Or(p.Version, "latest"))
	minor := version.Minor()
	if version.Latest() {
		minor = latestMinor
	}
	if levelErr != nil || level == psaapi.LevelPrivileged || versionErr != nil || minor < earliestMinor {
		t.fail("its podSecurity must have the level baseline or restricted, and the version latest or one from v1.%d on", earliestMinor)
		return
	}
	pod := t.object()
	controls, restricted := baselineControls(pod, minor), restrictedControls(pod, minor)
	t.checkExclusions(exclusions, slices.Concat(controls, restricted))
	if level == psaapi.LevelRestricted {
		controls = append(controls, restricted...)
	}
	for _, c := range controls {
		own := slices.DeleteFunc(slices.Clone(exclusions), func(e conditionalExclusion) bool { return e.ControlName != c.name })
		holds := t.control(c, own)
		if c.since <= minor && !holds.IsTrue() {
			spec.Validations = append(spec.Validations, v1alpha1.Validation{Name: c.rule, Expression: holds.String(), Message: strings.TrimSpace(asSentence(message) + " " + c.message)})
		}
	}
	spec.Variables = append(spec.Variables, v1alpha1.Variable{Name: "containers", Expression: expr.Sum(pod.field("spec").Child("containers").Value(),
		pod.field("spec").Child("initContainers").OrValue(expr.List()), pod.field("spec").Child("ephemeralContainers").OrValue(expr.List())).String()})
}

// checkExclusions refuses those that name something other than a control, or one of its fields that has plain values.
func (t *translator) checkExclusions(exclusions []conditionalExclusion, controls []control) {
	for _, e := range exclusions {
		var fields []string
		for _, c := range controls {
			for _, f := range c.fields {
				if c.name == e.ControlName {
					fields = append(fields, f.excludableNames()...)
				}
			}
		}
		if !slices.Contains(fields, e.RestrictedField) || (e.RestrictedField == "") != (len(e.Values) == 0) {
			t.fail("the exclusion of the control %q with the field %q is not converted; exclude the whole control, or give values for one of its fields", e.ControlName, e.RestrictedField)
		}
	}
}

func (f restrictedField) excludableNames() []string {
	names := []string{""}
	if slices.Contains([]string{"", "volumes", "securityContext.capabilities"}, f.path) {
		return names
	}
	if f.inPod {
		names = append(names, "spec."+f.path)
	}
	for _, list := range containerLists {
		if f.inContainers {
			names = append(names, "spec."+list+"[*]."+f.path)
		}
	}
	return names
}

// control is the CEL for a control. An exclusion with images is for the containers that run them, and one without for the pod's own fields.
func (t *translator) control(c control, exclusions []conditionalExclusion) expr.Expr {
	spec := t.object().field("spec")
	var tests []expr.Expr
	for _, f := range c.fields {
		if f.inPod {
			f.mayBeAbsent = nil
			tests = append(tests, t.restrict(f, spec, "spec.", exclusions, func(e conditionalExclusion) expr.Expr { return expr.And(expr.Bool(len(e.Images) == 0), e.when) }))
		}
	}
	inEach := func(containers value, prefix string) expr.Expr {
		return t.all(containers, func(container value) expr.Expr {
			var each []expr.Expr
			for _, f := range c.fields {
				if f.inContainers {
					each = append(each, t.restrict(f, container, prefix, exclusions, func(e conditionalExclusion) expr.Expr {
						return expr.And(e.when, expr.Matches(container.Child("image").Value(), e.Images...))
					}))
				}
			}
			return expr.And(each...)
		})
	}
	if slices.ContainsFunc(exclusions, func(e conditionalExclusion) bool { return e.RestrictedField != "" && len(e.Images) > 0 }) {
		for _, name := range containerLists {
			tests = append(tests, expr.Or(expr.Not(spec.Child(name).Has()), inEach(spec.field(name), "spec."+name+"[*].")))
		}
	} else {
		all := spec.field("containers")
		all.Field = expr.At(expr.Name("variables.containers"))
		tests = append(tests, inEach(all, ""))
	}
	if c.unless != nil {
		return expr.Or(*c.unless, expr.And(tests...))
	}
	return expr.And(tests...)
}

// restrict is the CEL for one field of a pod or a container, whose path an exclusion writes after prefix.
func (t *translator) restrict(f restrictedField, owner value, prefix string, exclusions []conditionalExclusion, applies func(conditionalExclusion) expr.Expr) expr.Expr {
	var excluded []expr.Expr
	for _, e := range exclusions {
		if e.RestrictedField == "" {
			excluded = append(excluded, applies(e))
		}
	}
	test := func(v value) expr.Expr {
		tests := []expr.Expr{f.allowed(v)}
		if v.name == "hostPath" {
			v = v.field("path")
		}
		for _, e := range exclusions {
			if e.RestrictedField == prefix+f.path {
				tests = append(tests, expr.And(applies(e), expr.Matches(v.text(), e.Values...)))
			}
		}
		return expr.Or(tests...)
	}
	mayBeAbsent := expr.True
	if f.mayBeAbsent != nil {
		mayBeAbsent = *f.mayBeAbsent
	}
	return expr.Or(append(excluded, t.alongPath(owner, f.path, test, mayBeAbsent))...)
}

// alongPath tests each value at a path.
func (t *translator) alongPath(v value, path string, test func(value) expr.Expr, mayBeAbsent expr.Expr) expr.Expr {
	own, rest, _ := strings.Cut(path, "[*].")
	for name := range strings.FieldsFuncSeq(own, func(r rune) bool { return r == '.' }) {
		v = v.field(name)
	}
	var holds expr.Expr
	if v.sort == listSort {
		holds = t.all(v, func(element value) expr.Expr { return t.alongPath(element, rest, test, expr.True) })
	} else {
		holds = test(v)
	}
	return expr.And(expr.Or(v.Has(), mayBeAbsent), expr.Or(expr.Not(v.Has()), holds))
}

// asSentence ends a message, so that another can follow it.
func asSentence(message string) string {
	if message == "" || strings.ContainsAny(message[len(message)-1:], ".!?:") {
		return message
	}
	return message + "."
}
