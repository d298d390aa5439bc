package pool

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/proxy"
)

// ListField is where a pool names the Secret with its list.
var ListField = field.NewPath("spec", "externalSecretRef", "name")

// Validate lists the built-in rules that a pool breaks whatever its members are, since its gateway reads
// these fields too. Each Detail is a whole message.
func Validate(p *v1alpha1.ProxyPool) (errs field.ErrorList) {
	for _, err := range proxy.Validate(&v1alpha1.Proxy{Spec: managedSpec(p)}, nil) {
		if err.Field != "spec.provider" {
			err.Field = FieldOf(err.Field)
			errs = append(errs, err)
		}
	}
	errs = append(errs, proxy.ValidateNoProxy(field.NewPath("spec", "noProxy"), p.Spec.NoProxy)...)
	switch ref := p.Spec.ExternalSecretRef; {
	case ref == nil:
	case len(validation.IsDNS1123Subdomain(ref.Name)) > 0:
		// What is pasted here may be the list itself.
		errs = append(errs, field.Invalid(ListField, field.OmitValueType{}, "is not the name of a Secret; use lower-case letters, digits, '-' and '.', with no namespace"))
	case ref.Name == SecretName(p):
		errs = append(errs, field.Invalid(ListField, ref.Name,
			fmt.Sprintf("%q is the Secret that Usher writes for this pool; keep the list under another name", ref.Name)))
	}
	return errs
}

// FieldOf returns the field of a pool from which a Managed member gets one of its own.
func FieldOf(memberField string) string {
	if strings.HasPrefix(memberField, "spec.healthCheck") || strings.HasPrefix(memberField, "metadata") {
		return memberField
	}
	return "spec.template" + strings.TrimPrefix(memberField, "spec")
}
