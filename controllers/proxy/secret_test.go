package proxy

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/condition"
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

func TestNoProxyAndHealthCheckReplaceNothing(t *testing.T) {
	h := newHarness(t)
	h.options.NoProxy = []string{".corp.test"}
	p := h.start().addRunning("a")
	site := httptest.NewServer(http.NotFoundHandler())
	defer site.Close()
	h.patch(p, `{"spec": {"noProxy": ["redis"], "healthCheck": {"url": %q}}}`, site.URL)
	h.wantMessage(h.await(p, "Running True False False ProbeFailed").Status.Conditions, "the answer is 404, not 200")
	h.patch(p, `{"spec": {"healthCheck": {"expectStatus": 404}}}`)
	h.await(p, running)
	h.wantChanges("create " + instanceName(p))

	var apiServer corev1.Service
	h.Must(plane.Client.Get(h.Context(), client.ObjectKey{Namespace: "default", Name: "kubernetes"}, &apiServer))
	for _, want := range []string{"localhost", ".svc", apiServer.Spec.ClusterIP, ".corp.test", "redis"} {
		if got := h.variable(p, "NO_PROXY"); got != h.variable(p, "no_proxy") || !slices.Contains(strings.Split(got, ","), want) {
			t.Errorf("NO_PROXY is %q and no_proxy %q; want %s in both", got, h.variable(p, "no_proxy"), want)
		}
	}
}

func TestOnlyAMemberServesUsherOutsideItsSources(t *testing.T) {
	h := newHarness(t).start()
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer site.Close()
	spec := v1alpha1.ProxySpec{
		Provider: h.name, Port: h.freePort(), AllowedSources: []string{"192.0.2.0/24"}, HealthCheck: &v1alpha1.ProxyHealthCheck{URL: site.URL},
	}
	single := h.addProxy("single", spec)
	h.until("the refused health check", func() bool {
		return strings.Contains(condition.Get(h.await(single, unprobed).Status.Conditions, v1alpha1.ConditionReady).Message, "allowedSources")
	})
	member := &v1alpha1.Proxy{ObjectMeta: h.meta("member"), Spec: spec}
	member.Labels = map[string]string{v1alpha1.LabelPool: "crawlers"}
	h.Create(member)
	h.wantTraffic(h.await(member, running))
}
