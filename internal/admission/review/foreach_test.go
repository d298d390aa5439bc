package review_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

const (
	allContainers = `forEach: ["spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]`
	goodImage     = "!item.image.startsWith('bad')"
)

func podWithSpec(spec string) string {
	if spec == "" {
		return ""
	}
	return "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {" + spec + "}}"
}

// places has the action and the field of each violation, and the message of each that failed.
func places(verdict review.Verdict) string {
	var all []string
	for _, v := range verdict.Violations {
		line := fmt.Sprint(v.Action, " ", v.FieldPath)
		if v.Failed {
			line += ": " + v.Message
		}
		all = append(all, line)
	}
	return strings.Join(append(all, verdict.Undecided...), ", ")
}

func TestARuleRunsForEachElement(t *testing.T) {
	for name, tc := range map[string]struct{ rule, spec, want string }{
		"of every list": {
			ruleOf(goodImage, allContainers, "fieldPath: image"), "containers: [{image: good}, {image: bad}], initContainers: [{image: bad}]",
			"Deny spec.containers[1].image, Deny spec.initContainers[0].image",
		},
		"of nested lists": {
			ruleOf("item.containerPort > 1", `forEach: ["spec.containers[*].ports[*]"]`), "containers: [{}, {ports: [{containerPort: 2}, {containerPort: 1}]}]",
			"Deny spec.containers[1].ports[1]",
		},
		"that is a scalar":     {ruleOf("item != 'b'", `forEach: ["spec.a[*]"]`), "a: [a, b, null]", "Deny spec.a[1]"},
		"that has the field":   {ruleOf("false", `forEach: ["spec.a[*].b"]`), "a: [{}, {b: null}, null, {b: 0}]", "Deny spec.a[3].b"},
		"or for a lone value":  {ruleOf("false", "forEach: [spec, spec.absent]"), "a: 1", "Deny spec"},
		"and not without any":  {ruleOf("false", allContainers), "containers: [], initContainers: null", ""},
		"beside a loop's item": {ruleOf("item.all(item, item > 0)", `forEach: ["spec.a[*]"]`), "a: [[1], [0]]", "Deny spec.a[1]"},
		"an error in one hides no other": {
			ruleOf(goodImage, allContainers), "containers: [{}, {image: bad}]",
			"Deny spec.containers[0]: could not be evaluated: no such key: image, Deny spec.containers[1]",
		},
		"a map is no empty list": {
			ruleOf("true", `forEach: ["spec.a[*]"]`, "fieldPath: c"), "a: {b: 1}", "Deny spec.a: could not be evaluated: the value is not a list",
		},
	} {
		reviewer := newReviewer(t, []string{"{" + tc.rule + "}"})
		if got := places(reviewer.Validate(t.Context(), fixture.Request(t, podWithSpec(tc.spec), ""))); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestAViolationIsOldByElement(t *testing.T) {
	const a, b = "{name: a, image: bad}", "{name: b, image: good}"
	images, args := ruleOf(goodImage, allContainers, "fieldPath: image"), ruleOf("item != 'bad'", `forEach: ["spec.containers[*].args[*]"]`)
	hosts := ruleOf("item.host != 'bad'", `forEach: ["spec.rules[*]"]`, "fieldPath: host")
	for name, tc := range map[string]struct{ rule, old, spec, want string }{
		"one that only moved":       {images, "containers: [" + a + "]", "containers: [" + b + ", " + a + "]", "Warn spec.containers[1].image"},
		"one added before it":       {images, "containers: [" + a + "]", "containers: [{name: c, image: bad}, " + a + "]", "Deny spec.containers[0].image, Warn spec.containers[1].image"},
		"one in its place":          {images, "containers: [" + a + "]", "containers: [{name: c, image: bad}]", "Deny spec.containers[0].image"},
		"one in another list":       {images, "initContainers: [" + a + "]", "containers: [" + a + "]", "Deny spec.containers[0].image"},
		"one that was good":         {images, "containers: [" + a + ", " + b + "]", "containers: [{name: a, image: good}, {name: b, image: bad}]", "Deny spec.containers[1].image"},
		"another bad value":         {images, "containers: [" + a + "]", "containers: [{name: a, image: bad2}]", "Deny spec.containers[0].image"},
		"a change beside the field": {images, "containers: [" + a + "]", "containers: [{name: a, image: bad, tty: true}]", "Warn spec.containers[0].image"},
		"any change, with no fieldPath": {
			ruleOf(goodImage, allContainers), "containers: [" + a + "]", "containers: [{name: a, image: bad, tty: true}]", "Deny spec.containers[0]",
		},
		"a change to what it reads of the element": {
			ruleOf(goodImage+" && !has(item.tty)", allContainers, "fieldPath: image"), "containers: [" + a + "]", "containers: [{name: a, image: bad, tty: true}]",
			"Deny spec.containers[0].image",
		},
		"a change to what it reads of the object": {
			ruleOf(goodImage+" || object.spec.hostname == 'x'", allContainers), "hostname: h, containers: [" + a + "]", "hostname: i, containers: [" + a + "]",
			"Deny spec.containers[0]",
		},
		"a nameless one that moved": {hosts, "rules: [{host: bad}]", "rules: [{host: good}, {host: bad, path: p}]", "Warn spec.rules[1].host"},
		"a copy of a nameless one":  {hosts, "rules: [{host: bad}]", "rules: [{host: bad}, {host: bad}]", "Warn spec.rules[0].host, Deny spec.rules[1].host"},
		"one whose parent moved": {
			args, "containers: [{name: a, args: [bad]}]", "containers: [{name: b}, {name: a, args: [good, bad]}]", "Warn spec.containers[1].args[1]",
		},
		"one under another parent": {args, "containers: [{name: a, args: [bad]}]", "containers: [{name: b, args: [bad]}]", "Deny spec.containers[0].args[0]"},
		"a gate that stays": {
			ruleOf("item.name != 'bad'", `forEach: ["spec.schedulingGates[*]"]`), "schedulingGates: [{name: good}, {name: bad}]", "schedulingGates: [{name: bad}]",
			"Warn spec.schedulingGates[0]",
		},
		"a policy that gives no grace": {"existingViolations: Deny, " + images, "containers: [" + a + "]", "containers: [" + a + ", " + b + "]", "Deny spec.containers[0].image"},
	} {
		reviewer := newReviewer(t, []string{"{" + tc.rule + "}"})
		if got := places(reviewer.Validate(t.Context(), fixture.Request(t, podWithSpec(tc.spec), podWithSpec(tc.old)))); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestADebugContainerAnswersOnlyForItself(t *testing.T) {
	const old = "containers: [{name: a, image: bad}]"
	for _, operations := range []string{"CREATE", "CREATE, UPDATE"} {
		reviewer := newReviewer(t, []string{fixture.PolicyOn("pods", operations, ruleOf(goodImage, allContainers))})
		for image, want := range map[string]string{"good": "Warn spec.containers[0]", "bad": "Warn spec.containers[0], Deny spec.ephemeralContainers[0]"} {
			request := fixture.Request(t, podWithSpec(old+", ephemeralContainers: [{name: debug, image: "+image+"}]"), podWithSpec(old))
			request.SubResource = review.DebugSubresource
			if got := places(reviewer.Validate(t.Context(), request)); got != want {
				t.Errorf("%s, %s: got %q, want %q", operations, image, got, want)
			}
		}
	}
}

func TestAnElementOfAPodIsFoundInItsTemplate(t *testing.T) {
	deployment := func(containers string) string {
		return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {template: {spec: {containers: [" + containers + "]}}}}"
	}
	sidecar := fixture.PolicyOn("pods", "CREATE", fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/containers/0', value: {'name': 'side', 'image': 'bad'}}"))
	judge := fixture.PolicyOn("pods", "CREATE", ruleOf(goodImage, allContainers, "fieldPath: image"))
	const list = "spec.template.spec.containers"
	for name, tc := range map[string]struct {
		policies          []string
		old, object, want string
	}{
		"behind a sidecar that only the pod has": {
			[]string{judge, sidecar}, "", deployment("{name: a, image: good}, {name: b, image: bad}"), "Deny " + list + ", Deny " + list + "[1].image",
		},
		"an old one and a new one": {
			[]string{judge}, deployment("{name: a, image: bad}"), deployment("{name: b, image: bad}, {name: a, image: bad}"),
			"Deny " + list + "[0].image, Warn " + list + "[1].image",
		},
	} {
		if got := places(newReviewer(t, tc.policies).Validate(t.Context(), fixture.Request(t, tc.object, tc.old))); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestManyOldElementsDoNotHideANewOne(t *testing.T) {
	old := "a: [" + strings.Repeat("old, ", 149) + "old"
	reviewer := newReviewer(t, []string{"{" + ruleOf("false", `forEach: ["spec.a[*]"]`) + "}"})
	lines := fixture.Lines(reviewer.Validate(t.Context(), fixture.Request(t, podWithSpec(old+", new]"), podWithSpec(old+"]"))))
	want := []string{"Warn spec.a[99]: " + review.AlreadyBroken + "m; 50 more elements break this rule (policy a, rule r)", "Deny spec.a[150]: m (policy a, rule r)"}
	if diff := cmp.Diff(want, lines[min(99, len(lines)):]); diff != "" {
		t.Errorf("after the first 99 (-want +got):\n%s", diff)
	}
}
