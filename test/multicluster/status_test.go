package multicluster

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// onHubWrite calls do ahead of each of Usher's writes to the tenant's Works.
func (tn *tenant) onHubWrite(do func()) {
	hubAPI.Intercept(tn, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/namespaces/"+tn.name+"/works/") {
			do()
		}
		next.ServeHTTP(w, r)
	})
}

func TestASettledWorkCausesNoWrites(t *testing.T) {
	tn := newTenant(t, east)
	gauge, settings := widget("gauge", "size: 1"), configMap("settings", "rate: fast")
	service := "{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {ports: [{port: 80}]}}"
	w := tn.work("settled", gauge, settings, service, template)
	// CEL visits a map in a different order each time.
	w.Spec.Interpreters = []v1alpha1.Interpreter{{Kind: "Service", Status: "{'fields': object.spec.map(name, name)}"}}
	must(t, hub.Client.Create(t.Context(), w))
	tn.await(w, "HealthUnknown: Applied/Unknown Applied/Healthy Applied/Healthy Applied/Healthy")
	tn.setStatus(gauge, `{conditions: [{type: Ready, status: "True"}], odd: [null, 1.5, 2.0, "<é>", {b: 1, a: {}}]}`)
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy Applied/Healthy Applied/Healthy")
	tn.takeWrites()
	var hubWrites atomic.Int32
	tn.onHubWrite(func() { hubWrites.Add(1) })

	// Each of these starts a pass, and none is drift or status.
	passes := func() {
		for i := range 5 {
			note := fmt.Sprintf("{metadata: {annotations: {note: %q}}}", fmt.Sprint(i))
			tn.patch(settings, note)
			tn.patch(gauge, note)
			must(t, hub.Client.Patch(t.Context(), w, tn.mergePatch(note)))
		}
	}
	passes()
	// A pass from before the Work's cache caught up may have sent one write, which conflicted.
	hubWrites.Store(0)
	passes()
	tn.setStatus(gauge, readyStatus("True", "the end"))
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy Applied/Healthy Applied/Healthy", "the end")
	tn.expectWrites()
	// The one change may conflict with the last annotation, and be seen again by a stale pass.
	if got := hubWrites.Load(); got > 3 {
		t.Errorf("one change of status took %d writes to the hub", got)
	}
}

func TestStatusSurvivesAConflict(t *testing.T) {
	tn := newTenant(t, west)
	gauge := widget("gauge", "")
	w := tn.create("contended", gauge)
	tn.await(w, "HealthUnknown: Applied/Unknown")
	rival := w.DeepCopy()
	tn.onHubWrite(sync.OnceFunc(func() {
		if err := hub.Client.Patch(t.Context(), rival, tn.mergePatch("{metadata: {labels: {rival: won}}}")); err != nil {
			t.Error(err)
		}
	}))
	tn.setStatus(gauge, readyStatus("True", "fine"))
	tn.await(w, "Healthy: Applied/Healthy")
	if w.Labels["rival"] != "won" {
		t.Errorf("the labels are %v, so there was no conflict or its change is lost", w.Labels)
	}
}

func TestAStaleWatchGivesNoStatusForANewSpec(t *testing.T) {
	tn := newTenant(t, east)
	w := tn.create("rollout", widget("gauge", "size: 1"))
	tn.await(w, "HealthUnknown: Applied/Unknown")
	tn.setStatus(widget("gauge", ""), `{observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}`)
	tn.await(w, "Healthy: Applied/Healthy")

	tn.api.HoldWatches(t, "widgets")
	tn.takeWrites()
	tn.relist(w, widget("gauge", "size: 2"))
	tn.await(w, "Unhealthy: Applied/Unhealthy", "its controller has not seen the latest change")
	// Another pass, with the watch still showing the old, healthy object.
	tn.relist(w, widget("gauge", "size: 2"), configMap("more", ""))
	tn.await(w, "Unhealthy: Applied/Unhealthy Applied/Healthy", "its controller has not seen the latest change")
	tn.expectWrites("PATCH gauge", "PATCH more")
}

// countsDevices reports whether a request is one of those that any test's GPUClass causes on every member.
func countsDevices(r *http.Request) bool {
	return r.URL.Path == "/api/v1/nodes" || r.URL.Path == "/api/v1/pods" || strings.HasPrefix(r.URL.Path, "/apis/resource.k8s.io/")
}

func TestInformersAreSharedLimitedAndStopped(t *testing.T) {
	tn := newTenant(t, west)
	var open atomic.Int32
	tn.api.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if query := r.URL.Query(); query.Get("watch") == "true" && !countsDevices(r) {
			if got := query.Get("labelSelector"); got != v1alpha1.LabelWorkUID {
				t.Errorf("%s is watched with the selector %q", r.URL.Path, got)
			}
			open.Add(1)
			defer open.Add(-1)
		}
		next.ServeHTTP(w, r)
	})
	awaitWatches := func(want int) {
		t.Helper()
		tn.awaitMetric("usher_member_informers", "", want)
		controlplane.Eventually(t, func() error {
			if got := int(open.Load()); got != want {
				return fmt.Errorf("%d watches are open, want %d", got, want)
			}
			return nil
		})
	}
	awaitWatches(0)
	one, two := tn.create("one", configMap("a", ""), widget("a", "")), tn.create("two", configMap("b", "v: two"))
	tn.await(one, "HealthUnknown: Applied/Healthy Applied/Unknown")
	tn.await(two, "Healthy: Applied/Healthy")
	awaitWatches(2)
	tn.relist(one, configMap("a", ""))
	awaitWatches(1)
	tn.delete(one)
	tn.awaitGone(one)
	tn.patch(configMap("b", ""), "{data: {v: drift}}")
	tn.awaitData(configMap("b", ""), "map[v:two]")
	awaitWatches(1)
	tn.delete(two)
	awaitWatches(0)
}

func TestInterpreters(t *testing.T) {
	tn := newTenant(t, east)
	gauge := widget("gauge", "size: 3")
	w := tn.work("read", gauge, configMap("plain", ""))
	w.Spec.Interpreters = []v1alpha1.Interpreter{{
		Group: "example.com", Kind: "Widget",
		Status: "{'missing': object.spec.size - object.status.built}", Health: "object.status.built == object.spec.size",
	}}
	must(t, hub.Client.Create(t.Context(), w))
	tn.await(w, "HealthUnknown: Applied/Unknown Applied/Healthy", "no such key: status")
	tn.setStatus(gauge, "{built: 1}")
	tn.await(w, "Unhealthy: Applied/Unhealthy Applied/Healthy", `"status":{"missing":2}`)
	tn.setStatus(gauge, "{built: 3}")
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy", `"status":{"missing":0}`)
	tn.awaitEvent("Warning Unhealthy Widget")
}

func TestStatusIsBounded(t *testing.T) {
	tn := newTenant(t, west)
	const count = 12
	var documents []string
	for i := range count {
		documents = append(documents, widget(fmt.Sprint("w", i), ""))
	}
	w := tn.create("large", documents...)
	tn.await(w, "HealthUnknown:"+strings.Repeat(" Applied/Unknown", count))
	for _, document := range documents {
		tn.setStatus(document, fmt.Sprintf(`{conditions: [{type: Ready, status: "True"}], log: %s, dump: %s}`,
			strings.Repeat("l", 15_000), strings.Repeat("d", 200_000)))
	}
	tn.await(w, "Healthy:"+strings.Repeat(" Applied/Healthy", count))
	for _, s := range w.Status.ManifestStatuses {
		if got := string(s.Status.Raw); !s.StatusTruncated || got != `{"conditions":[{"status":"True","type":"Ready"}]}` {
			t.Errorf("%s has the status %.100s and statusTruncated %t, want its conditions alone", s.Identifier.Name, got, s.StatusTruncated)
		}
	}
}

func TestSecretsReachNoStatusEventOrLog(t *testing.T) {
	tn := newTenant(t, west)
	const password = "correct-horse-battery"
	encoded := base64.StdEncoding.EncodeToString([]byte(password))
	west.Create(t, "", fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  validations: [{expression: "false", messageExpression: "'too weak: ' + object.data.password"}]`, tn.name))
	west.Create(t, "", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
		metadata: {name: %s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`, tn.name))
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: " + password + "}}"
	controlplane.Eventually(t, func() error {
		if err := west.Client.Create(t.Context(), tn.object(secret), client.DryRunAll); err == nil || !strings.Contains(err.Error(), encoded) {
			return fmt.Errorf("the member does not quote the Secret yet: %w", err)
		}
		return nil
	})

	w := tn.create("login", secret, widget("app", ""))
	tn.await(w, "Refused: Refused/Unknown Applied/Unknown", "too weak: (hidden)")
	tn.setStatus(widget("app", ""), readyStatus("False", "cannot log in with "+password))
	tn.await(w, "Refused: Refused/Unknown Applied/Unhealthy", "cannot log in with (hidden)")
	tn.awaitEvent("Warning Refused Secret")
	tn.awaitEvent("Warning Unhealthy Widget")
	harness.Contains(t, tn.events(), "too weak: (hidden)")
	for place, text := range map[string]string{"status": tn.statusText(w), "Events": tn.events(), "log": hub.Usher.Output()} {
		if strings.Contains(text, password) || strings.Contains(text, encoded) {
			t.Errorf("the password is in the %s", place)
		}
	}
}
