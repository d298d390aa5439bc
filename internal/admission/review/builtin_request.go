package review

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

func (v *review) mutateRequest(ctx context.Context) (map[string]any, error) {
	submitted, create := v.in.Object, v.in.Operation == admissionv1.Create
	if !create {
		submitted = restoreDefaulted(submitted, v.in.OldObject)
	}
	object, err := v.mutateByPolicies(ctx, submitted)
	if err != nil {
		return nil, err
	}
	if create {
		object = recordDefaulted(submitted, object)
	}
	return v.recordDemand(ctx, object)
}

func (v *review) checkProvisioningRequest(ctx context.Context) error {
	request, err := decode[provreqv1.ProvisioningRequest](v.in.Object)
	if err != nil {
		return err
	}
	request.Namespace = v.in.Namespace

	// Pod sets cannot change, and their templates may be gone by the time of an update.
	var sets []pod.Set
	if v.in.Operation == admissionv1.Create {
		var missing []int
		if sets, missing, err = pod.SetsOf(ctx, v.templates, request); err != nil {
			return err
		}
		for _, i := range missing {
			v.reportMissingTemplate(i, sets[i].TemplateName)
		}
		v.warnOfScarceGPUs(ctx, sets)
		if v.NoReservations && request.Spec.ProvisioningClassName == v1alpha1.ReserveClass {
			v.verdict.warn("this installation has class %s switched off, so nothing will provision the request", v1alpha1.ReserveClass)
		}
	}
	enforce(v, request, func(request *provreqv1.ProvisioningRequest) field.ErrorList {
		errs, warnings := reserve.ValidateRequest(request, sets, v.Caps)
		v.verdict.Merge(Verdict{Warnings: warnings})
		return errs
	})
	return nil
}

// reportMissingTemplate only warns on a dry run: Flux dry-runs a whole directory, templates
// included, before it applies any of it.
func (v *review) reportMissingTemplate(podSet int, name string) {
	at := field.NewPath("spec", "podSets").Index(podSet).Child("podTemplateRef", "name")
	if v.templatesMissing = true; v.carried {
		v.verdict.Refuse(field.ErrorList{field.Invalid(at, name,
			fmt.Sprintf("PodTemplate %q is not among the manifests; add it, in the request's namespace, so that its demand can be judged", name))})
		return
	} else if v.in.IsDryRun() {
		v.verdict.warn("%s: PodTemplate %q does not exist yet; a real apply needs it first", at, name)
		v.unchecked = appendNew(v.unchecked, "the built-in rules on templates")
		return
	}
	v.verdict.Refuse(field.ErrorList{field.Invalid(at, name,
		fmt.Sprintf("PodTemplate %q does not exist in namespace %s; apply it before the request", name, v.in.Namespace))})
}
