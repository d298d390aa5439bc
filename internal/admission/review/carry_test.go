package review_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestCarryChange(t *testing.T) {
	for name, c := range map[string]struct{ written, before, after, want string }{
		"defaults stay out":         {"{a: 1}", "{a: 1, b: 2}", "{a: 1, b: 2, c: 3}", "{a: 1, c: 3}"},
		"also below a new field":    {"{}", "{m: {b: 2}}", "{m: {b: 2, c: 3}}", "{m: {c: 3}}"},
		"a default that is changed": {"{}", "{b: 2}", "{b: 3}", "{b: 3}"},
		"a removal":                 {"{a: 1, m: {b: 2}}", "{a: 1, m: {b: 2}, d: {x: 1}}", "{m: {}, d: {}}", "{m: {}}"},
		"a value keeps its form":    {"{cpu: 0.5}", "{cpu: 500m}", "{cpu: 500m, memory: 1Gi}", "{cpu: 0.5, memory: 1Gi}"},
		"after a plugin's elements": {"{}", "{l: [{key: a}, {key: b}]}", "{l: [{key: a}, {key: b}, {key: c}]}", "{l: [{key: c}]}"},
		"an element that is put first": {
			"{l: [{name: a}]}", "{l: [{name: a, x: 1}]}", "{l: [{name: new}, {name: a, x: 1, z: 2}]}", "{l: [{name: new}, {name: a, z: 2}]}",
		},
		"past a controller's elements": {
			"{l: [{name: a}]}", "{l: [{name: own}, {name: a}]}", "{l: [{name: own, z: 2}, {name: a, z: 2}]}", "{l: [{name: a, z: 2}]}",
		},
		"elements with one name":  {"{l: [{name: a, p: 1}, {name: a, p: 2}]}", "{l: [{name: a, p: 1}, {name: a, p: 2}]}", "{l: [{name: a, p: 2}]}", "{l: [{name: a, p: 2}]}"},
		"elements with no name":   {"{l: [{p: 1}]}", "{l: [{p: 1, x: 1}]}", "{l: [{p: 2, x: 1}]}", "{l: [{p: 2}]}"},
		"scalars":                 {"{l: [a, b, a]}", "{l: [a, b, a]}", "{l: [a, c, b, a]}", "{l: [a, c, b, a]}"},
		"a change to no own part": {"{}", "{l: [{name: token}]}", "{l: [{name: token, z: 2}]}", "{}"},
	} {
		written := fixture.Object(t, c.written)
		if diff := cmp.Diff(fixture.Object(t, c.want), review.CarryChange(written, fixture.Object(t, c.before), fixture.Object(t, c.after))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if !cmp.Equal(written, fixture.Object(t, c.written)) {
			t.Errorf("%s: the written object was changed in place", name)
		}
	}
}
