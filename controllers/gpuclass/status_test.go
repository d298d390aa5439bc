package gpuclass

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/inventory"
)

func (h *harness) addSecret(data map[string]string) *corev1.Secret {
	h.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: h.name, Name: "grid"}, StringData: data}
	h.Create(secret)
	return secret
}

func TestTheLicenceConditionFollowsItsSecret(t *testing.T) {
	t.Parallel()
	h := newHarness(t).start()
	class := h.addClass(v1alpha1.GPUClassSpec{License: &v1alpha1.GPULicense{SecretName: "grid"}})
	h.awaitCondition(class, v1alpha1.ConditionLicenseAvailable, "False LicenseMissing", h.name+"/grid")
	h.awaitCondition(class, v1alpha1.ConditionReady, "False LicenseMissing", h.name+"/grid")
	h.awaitCounts(class, 0, 0, 0)

	secret := h.addSecret(map[string]string{"token": "misplaced"})
	h.awaitCondition(class, v1alpha1.ConditionLicenseAvailable, "False LicenseKeyMissing", "client_configuration_token.tok")
	h.Patch(secret, `{"stringData":{"client_configuration_token.tok":"token"}}`)
	h.awaitCondition(class, v1alpha1.ConditionLicenseAvailable, "True LicenseFound", "")
	h.awaitCondition(class, v1alpha1.ConditionReady, "True NoDevices", "")
	h.awaitEvents(class, "Normal LicenseFound", "Normal NoDevices", "Warning LicenseKeyMissing", "Warning LicenseMissing")

	h.Delete(secret)
	h.awaitCondition(class, v1alpha1.ConditionReady, "False LicenseMissing", "")
	h.Patch(class, `{"spec":{"license":{"namespaceSelector":{"matchExpressions":[{"key":"team","operator":"Is"}]}}}}`)
	h.awaitCondition(class, v1alpha1.ConditionReady, "False InvalidSpec", "spec.license.namespaceSelector")
	h.Patch(class, `{"spec":{"license":null}}`)
	h.await(class, func(s v1alpha1.GPUClassStatus) error {
		if meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionLicenseAvailable) != nil || !meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionReady) {
			return fmt.Errorf("without a licence the conditions are %v", s.Conditions)
		}
		return nil
	})
}

func TestClassesThatClaimTheSameDevicesNameEachOther(t *testing.T) {
	t.Parallel()
	h := newHarness(t).start()
	mixed := h.gpus(8)
	mixed[h.gpu+"-mig"] = resource.MustParse("7")
	h.addNode(mixed, "h100")
	h.addNode(h.gpus(4), "a100")
	h100 := h.addClass(v1alpha1.GPUClassSpec{NodeSelector: map[string]string{"model": "h100"}})
	mig := h.addClass(v1alpha1.GPUClassSpec{ResourceName: h.gpu + "-mig"})
	h.awaitCounts(mig, 7, 7, 7)
	anyModel := h.addClass(v1alpha1.GPUClassSpec{})
	h.awaitCounts(anyModel, 12, 12, 8)
	h.awaitCondition(h100, v1alpha1.ConditionOverlapping, "True SharedDevices", "by "+anyModel.Name+";")
	h.awaitCondition(anyModel, v1alpha1.ConditionOverlapping, "True SharedDevices", "by "+h100.Name+";")
	h.awaitCondition(mig, v1alpha1.ConditionOverlapping, "False Exclusive", "")

	h.Patch(anyModel, `{"spec":{"nodeSelector":{"model":"a100"}}}`)
	h.awaitCondition(h100, v1alpha1.ConditionOverlapping, "False Exclusive", "")
	h.awaitEvents(h100, "Normal Counted", "Normal Exclusive", "Warning SharedDevices")
}

func TestAnUnreadableLicenseIsRetried(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.secretsFail.Store(true)
	h.addNode(h.gpus(8), "h100")
	h.addSecret(map[string]string{v1alpha1.LicenseTokenKey: "token"})
	class := h.start().addClass(v1alpha1.GPUClassSpec{License: &v1alpha1.GPULicense{SecretName: "grid"}})
	h.awaitCondition(class, v1alpha1.ConditionReady, "Unknown LicenseUnreadable", "/grid cannot be read")
	h.awaitCounts(class, 8, 8, 8)
	h.secretsFail.Store(false)
	h.awaitCondition(class, v1alpha1.ConditionLicenseAvailable, "True LicenseFound", "")
}

func TestAnOverlapFitsInAnEvent(t *testing.T) {
	others := sets.New[string]()
	for i := range 100 {
		others.Insert(fmt.Sprintf("%063d", i))
	}
	class := &v1alpha1.GPUClass{Spec: v1alpha1.GPUClassSpec{ResourceName: corev1.ResourceName(strings.Repeat("r", 317))}}
	if got := overlapping(class, inventory.Counts{SharedWith: others}).Message; len(got) > 1024 || !strings.Contains(got, "and 95 more") {
		t.Errorf("the message has %d bytes: %s", len(got), got)
	}
}

func TestASettledClassCostsNoWritesOrSecretReads(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.addNode(h.gpus(8), "h100")
	h.addSecret(map[string]string{v1alpha1.LicenseTokenKey: "token"})
	settled := h.addClass(v1alpha1.GPUClassSpec{
		NodeSelector: map[string]string{"model": "h100"}, License: &v1alpha1.GPULicense{SecretName: "grid"},
	})
	h.start().awaitCounts(settled, 8, 8, 8)
	h.stop()
	h.requests = nil

	// Each change to the busy class proves that a pass has looked at the settled one.
	busy := h.start().addClass(v1alpha1.GPUClassSpec{NodeSelector: map[string]string{"model": "a100"}})
	for n := range int64(3) {
		h.addNode(h.gpus(1), "a100")
		h.awaitCounts(busy, n+1, n+1, 1)
	}
	h.stop()
	if writes, reads := h.requested(http.MethodPut, settled.Name+"/status"), h.requested(http.MethodGet, "/secrets/grid"); writes != 0 || reads != 1 {
		t.Errorf("after a restart: %d writes and %d reads of the Secret, want 0 and 1", writes, reads)
	}
}

func TestABurstIsBatched(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.batchPeriod = 500 * time.Millisecond
	node, class := h.addNode(h.gpus(64), "h100"), h.addClass(v1alpha1.GPUClassSpec{})
	h.start().awaitCounts(class, 64, 64, 64)

	began, before := time.Now(), h.requested(http.MethodPut, "/status")
	for range 20 {
		h.addPod(node.Name, h.gpus(1))
	}
	h.awaitCounts(class, 64, 44, 44)
	limit := 2 + int(time.Since(began)/h.batchPeriod)
	if writes := h.requested(http.MethodPut, "/status") - before; writes > limit {
		t.Errorf("20 pods in %s caused %d writes, want at most %d", time.Since(began), writes, limit)
	}
}

func TestASelectorThatFailsGetsAnEvent(t *testing.T) {
	class, recorder := &v1alpha1.GPUClass{}, events.NewFakeRecorder(4)
	class.Status = statusOf(class, inventory.Counts{Failure: "no such key"}, nil)
	(&reconciler{events: recorder}).recordEvents(class, nil)
	close(recorder.Events)
	if got, want := <-recorder.Events, "Warning DeviceSelectorFailed no such key"; got != want {
		t.Errorf("got the Event %q, want %q", got, want)
	}
}
