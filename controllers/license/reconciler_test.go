package license

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
)

func TestCopiesFollowTheSourceTheClassAndLabels(t *testing.T) {
	h := newHarness(t).start()
	a, b := h.addTenant(), h.AddNamespace(nil)
	if secret := h.awaitCopy(a, token, 1); len(secret.Annotations) > 0 {
		t.Errorf("the copy has the annotations %v", secret.Annotations)
	}
	h.Patch(h.source, `{"stringData":{"client_configuration_token.tok":"second"}}`)
	h.awaitCopy(a, "second", 1)
	h.Patch(h.class, `{"spec":{"license":{"featureType":0}}}`)
	h.awaitCopy(a, "second", 0)
	h.awaitNoCopy(b)

	h.Patch(b, `{"metadata":{"labels":{"team":%q}}}`, h.name)
	h.awaitCopy(b, "second", 0)
	h.Patch(a, `{"metadata":{"labels":{"team":"%s-other"}}}`, h.name)
	h.awaitNoCopy(a)
	h.Patch(h.class, `{"spec":{"license":{"namespaceSelector":{"matchLabels":{"team":"%s-other"}}}}}`, h.name)
	h.awaitCopy(a, "second", 0)
	h.awaitNoCopy(b)

	for _, request := range h.requests.with("GET /api/v1/secrets?") {
		if !strings.Contains(request, "as=PartialObjectMetadata") {
			t.Errorf("whole Secrets were listed or watched: %s", request)
		}
	}
	h.awaitLine(&h.requests, "GET /api/v1/secrets?", 0)
}

func TestCopiesGo(t *testing.T) {
	for name, act := range map[string]func(*harness){
		"with the class":   func(h *harness) { h.Delete(h.class) },
		"with the licence": func(h *harness) { h.Patch(h.class, `{"spec":{"license":null}}`) },
		"with a class that a finalizer holds": func(h *harness) {
			h.Patch(h.class, `{"metadata":{"finalizers":["example.com/hold"]}}`)
			h.Delete(h.class)
		},
		"with a class that went while Usher was down": func(h *harness) {
			h.stop()
			h.Delete(h.class)
			h.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t).start()
			tenant := h.addTenant()
			h.awaitCopy(tenant, token, 1)
			act(h)
			h.awaitNoCopy(tenant)
		})
	}
}

func TestACopyIsRepaired(t *testing.T) {
	h := newHarness(t).start()
	tenant := h.addTenant()
	for _, patch := range []string{
		`{"stringData":{"gridd.conf":"FeatureType=2"}}`,
		`{"stringData":{"extra":"key"}}`,
		`{"metadata":{"labels":null,"ownerReferences":null}}`,
		`{"immutable":true,"data":{"client_configuration_token.tok":null}}`,
	} {
		t.Log(patch)
		h.Patch(h.awaitCopy(tenant, token, 1), "%s", patch)
	}
	h.Delete(h.awaitCopy(tenant, token, 1))
	h.awaitCopy(tenant, token, 1)
}

func TestASettledCopyIsNotWritten(t *testing.T) {
	h := newHarness(t).start()
	tenant := h.addTenant()
	secret := h.awaitCopy(tenant, token, 1)
	h.stop()
	h.Patch(secret, `{"metadata":{"labels":{"backup":"no"},"annotations":{"note":"kept"}}}`)
	path := "/api/v1/namespaces/" + tenant.Name + "/secrets/"
	reads := len(h.requests.with("GET " + path))
	h.start().awaitLine(&h.requests, "GET "+path, reads)
	h.drain(token)
	if writes := h.requests.with("PUT " + path); len(writes) > 0 {
		t.Errorf("the copy was written: %v", writes)
	}
	h.wantUnchanged(secret)
}

func TestCopiesStayIfTheSourceVanishes(t *testing.T) {
	h := newHarness(t).start()
	tenant, leaver := h.addTenant(), h.addTenant()
	secret := h.awaitCopy(tenant, token, 1)
	h.awaitCopy(leaver, token, 1)
	read := "GET /api/v1/namespaces/" + h.name + "/secrets/grid?"
	for _, vanish := range []func(){
		func() { h.Patch(h.source, `{"data":{"client_configuration_token.tok":null}}`) },
		func() { h.Delete(h.source) },
	} {
		reads := len(h.requests.with(read))
		vanish()
		h.awaitLine(&h.requests, read, reads+1)
	}
	h.Patch(leaver, `{"metadata":{"labels":{"team":null}}}`)
	h.awaitNoCopy(leaver)
	h.wantUnchanged(secret)

	h.addSource("second")
	if h.awaitCopy(tenant, "second", 1).UID != secret.UID {
		t.Error("the copy was deleted meanwhile")
	}
}

func TestCopiesStayIfTheSelectorIsInvalid(t *testing.T) {
	h := newHarness(t).start()
	secret := h.awaitCopy(h.addTenant(), token, 1)
	h.Patch(h.class, `{"spec":{"license":{"namespaceSelector":{"matchExpressions":[{"key":"team","operator":"Is"}]}}}}`)
	h.awaitLine(&h.logs, `"namespace"="`+secret.Namespace+`"`, 0)
	h.stop()
	h.wantUnchanged(secret)
}

// addLookalike has the name, labels and owner of a copy.
func (h *harness) addLookalike(namespace *corev1.Namespace) *corev1.Secret {
	h.Helper()
	secret := newCopy(h.class, namespace.Name, []byte("the tenant's own"))
	secret.Type = corev1.SecretTypeOpaque
	h.Create(secret)
	return secret
}

func TestATenantsSecretIsNeverTouched(t *testing.T) {
	h := newHarness(t)
	a, b := h.addTenant(), h.addTenant()
	inA, inB, unselected := h.addLookalike(a), h.addLookalike(b), h.addLookalike(h.AddNamespace(nil))
	h.start()
	h.awaitEvent(v1alpha1.ReasonSecretConflict, a.Name+"/"+inA.Name)
	h.awaitEvent(v1alpha1.ReasonSecretConflict, b.Name+"/"+inB.Name)
	h.awaitLine(&h.requests, "GET /api/v1/namespaces/"+unselected.Namespace+"/secrets/", 0)
	h.wantUnchanged(inA)

	h.Delete(inA)
	h.awaitCopy(a, token, 1)
	h.Delete(h.class)
	h.awaitNoCopy(a)
	h.stop()
	h.wantUnchanged(inB)
	h.wantUnchanged(unselected)
}

func TestATerminatingNamespaceIsSkipped(t *testing.T) {
	h := newHarness(t)
	tenant := h.addTenant()
	h.Delete(tenant)
	h.start().drain(token)
	if requests := h.requests.with("/namespaces/" + tenant.Name + "/"); len(requests) > 0 {
		t.Errorf("the copier made the requests %v", requests)
	}
}

func TestSwitchedOffItDeletesItsCopiesAndWatchesNothingElse(t *testing.T) {
	h := newHarness(t).start()
	tenant, lookalike := h.addTenant(), h.addLookalike(h.AddNamespace(nil))
	h.awaitCopy(tenant, token, 1)
	h.stop()

	off := (&harness{Tester: h.Tester, name: h.name}).startWith(Options{Namespace: h.name, Disabled: true})
	h.awaitNoCopy(tenant)
	off.stop()
	h.wantUnchanged(lookalike)
	h.wantUnchanged(h.source)
	for _, resource := range []string{"/nodes?", "/pods?", "/namespaces?", "/gpuclasses?"} {
		if requests := off.requests.with(resource); len(requests) > 0 {
			t.Errorf("switched off, it made the requests %v", requests)
		}
	}
	off.awaitLine(&off.requests, "/secrets?", 0)
}

// refuseSecrets installs a policy that quotes the token as it refuses the namespace's Secrets.
func (h *harness) refuseSecrets(namespace *corev1.Namespace) client.Object {
	h.Helper()
	name := metav1.ObjectMeta{Name: h.name}
	h.Create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: namespace.Labels},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: "false", MessageExpression: "string(object.data['client_configuration_token.tok'])"}},
	}})
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: h.name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	h.Create(binding)
	controlplane.Eventually(h, func() error {
		err := plane.Client.Create(h.Context(), newCopy(h.class, namespace.Name, []byte(token)), client.DryRunAll)
		if !apierrors.IsInvalid(err) || !quotesToken(err.Error()) {
			return errors.Join(errors.New("the policy does not quote the token"), err)
		}
		return nil
	})
	return binding
}

func quotesToken(text string) bool {
	return strings.Contains(text, token) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(token)))
}

func TestARefusedCopyIsReportedWithoutTheTokenAndRetried(t *testing.T) {
	h := newHarness(t)
	tenant := h.addTenant()
	binding := h.refuseSecrets(tenant)
	event := h.start().awaitEvent(reasonCopyFailed, tenant.Name)
	h.awaitLine(&h.logs, "the API server answered 422", 0)
	h.Delete(binding)
	h.awaitCopy(tenant, token, 1)
	for _, text := range append(h.logs.with(""), event.String()) {
		if quotesToken(text) {
			t.Errorf("the token is in %s", text)
		}
	}
}
