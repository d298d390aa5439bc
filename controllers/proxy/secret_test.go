package proxy

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSecretIsRepairedWithTheSameCredentials(t *testing.T) {
	h := newHarness(t).start()
	p := h.addRunning("a")
	want := h.variable(p, "HTTP_PROXY")
	repaired := func() bool { return h.variable(p, "HTTP_PROXY") == want }
	h.delete(h.secret("a-proxy"))
	h.until("the deleted Secret", repaired)
	h.patch(h.secret("a-proxy"), `{"stringData": {"HTTP_PROXY": "edited"}}`)
	h.until("the edited Secret", repaired)
	if secret := h.secret("a-proxy"); !metav1.IsControlledBy(secret, p) {
		t.Errorf("got the owners %v", secret.OwnerReferences)
	}
	h.wantChanges("create " + instanceName(p))
}

func TestDeletingTheCredentialsRotatesThem(t *testing.T) {
	h := newHarness(t).start()
	p := h.addRunning("a")
	old := h.proxyURL(p, "HTTP_PROXY").User.String()
	h.delete(h.secret(credentialsSecretName(p)))
	p = h.awaitAttempt(p, 2)
	if h.proxyURL(p, "HTTP_PROXY").User.String() == old {
		t.Error("the credentials are the same")
	}
	h.wantTraffic(p)
	h.wantInstances(1)
}

func TestForeignSecretIsNeverTouched(t *testing.T) {
	h := newHarness(t).start()
	foreign := &corev1.Secret{ObjectMeta: h.meta("a-proxy"), StringData: map[string]string{"HTTP_PROXY": "mine"}}
	h.Create(foreign)
	const conflicting = "Running True True False SecretConflict"
	p := h.await(h.addManaged("a"), conflicting)
	h.wantMessage(p.Status.Conditions, `"a-proxy"`, "will not overwrite")
	if p.Status.SecretName != "" {
		t.Errorf("the status points at %q", p.Status.SecretName)
	}
	h.delete(p)
	h.awaitGone(p)
	if after := h.secret("a-proxy"); after.ResourceVersion != foreign.ResourceVersion {
		t.Fatalf("the Secret became %+v", after)
	}

	p = h.await(h.addManaged("a"), conflicting)
	h.delete(foreign)
	h.wantTraffic(h.await(p, running))
}
