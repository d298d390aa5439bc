package budget

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/harness"
)

func TestTenantCannotChangeATemplateInUse(t *testing.T) {
	t.Parallel()
	admin, b := budgeted(t, sharedFleet(t), 4)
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
	admin, b := budgeted(t, sharedFleet(t), 4)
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
	admin, b := budgeted(t, sharedFleet(t), 8)
	tm := admin.asTenant()
	first, second := consumer("first", "job", 3), consumer("second", "job", 3)
	tm.create(request("job", 8), first, second)
	b.settlesAt(8)

	tm.delete(request("job", 8))
	b.settlesAt(6)
	tm.refused(tm.try(request("next", 3)), "2 are free")
	tm.refused(tm.try(consumer("third", "job", 3)), "2 are free")
	for _, value := range []string{`null`, `""`, `"other"`} {
		tm.refused(tm.patch(first, `{"metadata": {"annotations": {%q: %s}}}`, consume, value), "cannot be added, changed or removed")
	}

	// A small request of the same name does not cover them, even if they claim that it does.
	small := request("job", 1)
	tm.create(small)
	tm.must(tm.patch(first, `{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.AnnotationRequestUID, small.UID))
	if first.Annotations[v1alpha1.AnnotationRequestUID] == string(small.UID) {
		t.Error("the pod was tied to the new request")
	}
	b.settlesAt(7)

	admin.must(admin.client.Status().Patch(t.Context(), first, client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Succeeded"}}`))))
	b.settlesAt(4)
	tm.delete(second)
	b.settlesAt(1)
}

func TestPodWithoutARequestPaysItself(t *testing.T) {
	t.Parallel()
	admin := newTeam(t, sharedFleet(t))
	limits := gpus(4)
	limits[corev1.ResourceCPU] = resource.MustParse("2")
	b, tm := admin.limit(admin.namespace, limits), admin.asTenant()

	pod := &corev1.Pod{ObjectMeta: named("old-spelling"), Spec: podSpec(3)}
	pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/consume-provisioning-request": "missing"}
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	tm.create(pod)
	harness.Contains(t, tm.warnings.take(), `"missing" is missing or no longer counts`)
	b.settlesAt(3)

	resize := func(cpu string) error {
		return tm.client.SubResource("resize").Patch(t.Context(), pod, client.RawPatch(types.StrategicMergePatchType,
			[]byte(`{"spec": {"containers": [{"name": "train", "resources": {"requests": {"cpu": "`+cpu+`"}}}]}}`)))
	}
	tm.refused(resize("3"), "3 of 2 cpu")
	tm.must(resize("2"))
	if used := b.settlesAt(3).Status.Used[corev1.ResourceCPU]; used.Value() != 2 {
		t.Errorf("%s cpu are used after the resize", &used)
	}

	// Other pods are not a budget's business, and cannot become so.
	plain := &corev1.Pod{ObjectMeta: named("plain"), Spec: podSpec(100)}
	tm.create(plain)
	tm.refused(tm.patch(plain, `{"metadata": {"annotations": {%q: "job"}}}`, consume), "cannot be added")
}

func TestDRAClaimIsNotCountedAsZero(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, sharedFleet(t))
	b := tm.limit(tm.namespace, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")})
	claims := []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
	shape, pod := template("dra", 0), consumer("dra", "missing", 0)
	shape.Template.Spec.ResourceClaims, pod.Spec.ResourceClaims = claims, claims
	tm.create(shape, requestFor("no-device-limit", "dra", 1))

	b.edit(`{"limits": {"nvidia.com/gpu": 4}}`)
	tm.refused(tm.try(requestFor("job", "dra", 1)), "DRA resource claim", "nvidia.com/gpu")
	tm.refused(tm.try(pod), "DRA resource claim")
}
