package work

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestARefusalNamesItsFix(t *testing.T) {
	forbidden := func(why string) error {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "p", errors.New(why))
	}
	invalid := func(errs ...*field.Error) error {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Job"}, "j", errs)
	}
	immutable := validation.ValidateImmutableField("new", "old", field.NewPath("spec", "template"))[0]
	noRight := forbidden(`User "usher:a" cannot get resource "pods" in API group "" in the namespace "a"`)
	for _, c := range []struct {
		err error
		// want is empty for the member's own words.
		want string
	}{
		{noRight, noRight.Error() + "; ask the member's administrator for that right, which usher join --kind grants for most kinds in the Work's namespace"},
		{invalid(immutable), "spec.template: field is immutable; undo the edit, or give the object a new name"},
		{invalid(immutable, field.Required(field.NewPath("spec", "selector"), "")), ""},
		{invalid(), ""},
		{forbidden("exceeded quota: gpus"), ""},
		{forbidden(`User "hub" cannot impersonate resource "users" in API group "" at the cluster scope`), ""},
	} {
		want := finding{v1alpha1.ReasonRefused, c.want}
		if c.want == "" {
			want.message = c.err.Error()
		}
		if got := failureOf(c.err); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
