package budget

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestTenantCannotChangeATemplateInUse(t *testing.T) {
	t.Parallel()
	admin, b := alone(t, sharedFleet(t), 4)
	tm := admin.asTenant()
	tm.create(request("job", 4))
	b.settlesAt(4)

	const frozen = "ProvisioningRequest job was admitted with another pod spec"
	tm.refused(tm.setTemplate(oneGPU, 8), "template.spec", frozen)
	tm.must(tm.patch(template(oneGPU, 0), `{"metadata": {"labels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}}}`))
	tm.delete(template(oneGPU, 1))
	tm.refused(tm.try(template(oneGPU, 8)), frozen)
	tm.create(template("other", 1))
	tm.refused(tm.try(requestFor("next", "other", 1)), "0 are free")
	tm.create(template(oneGPU, 1))
	b.settlesAt(4)

	tm.delete(request("job", 4))
	tm.must(tm.setTemplate(oneGPU, 8))
}

func TestTenantCannotWriteTheRecord(t *testing.T) {
	t.Parallel()
	admin, b := alone(t, sharedFleet(t), 4)
	tm := admin.asTenant()
	const forged = `{"resources":{"nvidia.com/gpu":"0"},"templates":{}}`
	withRecord := func(object client.Object) client.Object {
		object.SetAnnotations(map[string]string{v1alpha1.AnnotationDemand: forged})
		return object
	}
	tm.refused(tm.try(withRecord(request("large", 5))), "5 asked for")

	job := withRecord(request("job", 4))
	tm.create(job)
	record := job.GetAnnotations()[v1alpha1.AnnotationDemand]
	if !strings.Contains(record, `"nvidia.com/gpu":"4"`) {
		t.Fatalf("the record is %s", record)
	}
	for _, value := range []string{forged, ""} {
		tm.refused(tm.patch(job, `{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.AnnotationDemand, value), "cannot be changed")
	}
	tm.must(tm.patch(job, `{"metadata": {"annotations": null}}`))
	if got := job.GetAnnotations()[v1alpha1.AnnotationDemand]; got != record {
		t.Errorf("after its removal the record is %q, want %s", got, record)
	}

	// The other things that a share depends on are beyond a tenant's rights.
	failed := client.RawPatch(types.MergePatchType, []byte(`{"status": {"conditions": null, "used": null}}`))
	for what, err := range map[string]error{
		"request's status":   tm.client.Status().Patch(t.Context(), job, failed),
		"ledger":             tm.client.Status().Patch(t.Context(), b.get(), failed),
		"namespace's labels": tm.patch(&corev1.Namespace{ObjectMeta: named(tm.namespace)}, `{"metadata": {"labels": null}}`),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("writing the %s: %v", what, err)
		}
	}
	b.settlesAt(4)
}

func TestPodsOfADeletedRequestAreCharged(t *testing.T) {
	t.Parallel()
	admin, b := alone(t, sharedFleet(t), 8)
	tm := admin.asTenant()
	first, second := consumer("first", "job", 3), consumer("second", "job", 3)
	tm.create(request("job", 8), first, second)
	b.settlesAt(8)

	tm.delete(request("job", 8))
	b.settlesAt(6)
	tm.refused(tm.try(request("next", 3)), "2 are free")
	tm.refused(tm.try(consumer("third", "job", 3)), "2 are free")
	// A small request of the same name covers no more than it asks for.
	tm.create(request("job", 1))
	b.settlesAt(6)

	admin.must(admin.client.Status().Patch(t.Context(), first, client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Succeeded"}}`))))
	b.settlesAt(3)
	tm.delete(second)
	b.settlesAt(1)
}

func TestTenantCannotMoveAPodToMakeRoom(t *testing.T) {
	t.Parallel()
	admin, b := alone(t, sharedFleet(t), 8)
	tm := admin.asTenant()
	worker, plain := consumer("worker", "job", 4), gpuPod("plain", 2)
	tm.create(request("job", 6), worker, plain)
	b.settlesAt(8)

	move := func(pod *corev1.Pod, to string) error {
		return tm.patch(pod, `{"metadata": {"annotations": {%q: %s}}}`, consume, to)
	}
	for _, to := range []string{`null`, `""`, `"other"`} {
		tm.refused(move(worker, to), "12 of 8")
	}
	tm.must(move(plain, `"job"`))
	b.settlesAt(6)
	tm.refused(tm.try(consumer("more", "job", 3)), "9 of 8")
}
