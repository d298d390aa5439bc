package multicluster

// Each test here is a failure that users of another multi-cluster tool have reported.

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestEveryManifestKeepsItsOwnStatus(t *testing.T) {
	tn := newTenant(t, east)
	a, b, c := widget("a", ""), widget("b", ""), widget("c", "")
	w := tn.create("three", a, b, c)
	tn.await(w, "HealthUnknown: Applied/Unknown Applied/Unknown Applied/Unknown")
	tn.setStatus(a, readyStatus("True", "from a"))
	tn.setStatus(b, readyStatus("False", "from b"))
	tn.await(w, "Unhealthy: Applied/Healthy Applied/Unhealthy Applied/Unknown")

	tn.relist(w, c, b, a)
	tn.await(w, "Unhealthy: Applied/Unknown Applied/Unhealthy Applied/Healthy")
	for i, s := range w.Status.ManifestStatuses[1:] {
		if harness.Contains(t, string(s.Status.Raw), "from "+s.Identifier.Name); int(s.Identifier.Ordinal) != i+1 {
			t.Errorf("entry %d has the ordinal %d", i+1, s.Identifier.Ordinal)
		}
	}
}

// healthyWork has one Widget, named gauge, whose status has come back.
func (tn *tenant) healthyWork() (w *v1alpha1.Work, gauge string) {
	tn.Helper()
	gauge = widget("gauge", "")
	w = tn.create("watched", gauge)
	tn.await(w, "HealthUnknown: Applied/Unknown")
	tn.setStatus(gauge, readyStatus("True", "all well"))
	tn.await(w, "Healthy: Applied/Healthy", "all well")
	return w, gauge
}

func (tn *tenant) expectNoStatus(w *v1alpha1.Work) {
	tn.Helper()
	if status := tn.statusText(w); strings.Contains(status, "all well") || w.Status.Health != v1alpha1.HealthUnknown {
		tn.Errorf("a stale status is kept: %s", status)
	}
}

func TestStatusGoesWithItsObject(t *testing.T) {
	tn := newTenant(t, west)
	w, gauge := tn.healthyWork()
	// Suspended, so that the object does not come back.
	tn.edit(w, func(spec *v1alpha1.WorkSpec) { spec.Suspend = true })
	tn.await(w, "Healthy: Applied/Healthy")
	must(t, west.Client.Delete(t.Context(), tn.object(gauge)))
	tn.await(w, "Suspended: Suspended/Unknown")
	tn.expectNoStatus(w)
}

func TestStatusGoesWithItsCluster(t *testing.T) {
	tn := newTenant(t, east)
	w, gauge := tn.healthyWork()
	tn.takeWrites()
	heal := tn.api.Intercept(t, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	tn.awaitCluster(v1alpha1.ReasonUnreachable)
	tn.await(w, "ClusterUnavailable: ClusterUnavailable/Unknown")
	tn.expectNoStatus(w)
	tn.awaitMetric("usher_member_cluster_ready", "", 0)
	tn.awaitEvent("Warning ClusterUnavailable")

	tn.setStatus(gauge, readyStatus("False", "broke meanwhile"))
	heal()
	tn.await(w, "Unhealthy: Applied/Unhealthy", "broke meanwhile")
	tn.awaitMetric("usher_member_cluster_ready", "", 1)
	tn.expectWrites()
}

// account makes a service account on the member with the least rights that the manual lists, for
// Widgets alone, and returns it with a kubeconfig.
func (tn *tenant) account(name string) (*corev1.ServiceAccount, []byte) {
	tn.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: tn.name, Name: name}}
	must(tn, tn.member.Client.Create(tn.Context(), account))
	tn.grant(tn.accountUser(name),
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"users"}, ResourceNames: []string{"usher:" + tn.name}, Verbs: []string{"impersonate"}},
		rbacv1.PolicyRule{APIGroups: []string{"example.com"}, Resources: []string{"widgets"}, Verbs: []string{"list", "watch"}})
	token := &authenticationv1.TokenRequest{}
	must(tn, tn.member.Client.SubResource("token").Create(tn.Context(), account, token))
	return account, tn.kubeconfig(&clientcmdapi.AuthInfo{Token: token.Status.Token})
}

func (tn *tenant) accountUser(name string) string {
	return fmt.Sprintf("system:serviceaccount:%s:%s", tn.name, name)
}

// leastTenant reaches the member with such an account, named first.
func leastTenant(t *testing.T, member *harness.Cluster) (*tenant, *corev1.ServiceAccount) {
	t.Helper()
	t.Parallel()
	controlplane.UseShared(t)
	tn := bareTenant(t, hub, member)
	tn.grant("usher:"+tn.name, rbacv1.PolicyRule{
		APIGroups: []string{"example.com", ""}, Resources: []string{"widgets", "configmaps"}, Verbs: []string{"get", "create", "patch", "delete"},
	})
	account, kubeconfig := tn.account("first")
	tn.join(kubeconfig)
	return tn, account
}

func TestAnExpiredTokenIsReportedAndCanBeReplaced(t *testing.T) {
	tn, account := leastTenant(t, west)
	w, gauge := tn.healthyWork()
	must(t, west.Client.Delete(t.Context(), account))
	tn.awaitCluster(v1alpha1.ReasonCredentialsRefused)
	tn.await(w, "ClusterUnavailable: ClusterUnavailable/Unknown")

	_, kubeconfig := tn.account("second")
	must(t, hub.Client.Update(t.Context(), tn.secret(kubeconfig)))
	tn.await(w, "Healthy: Applied/Healthy")
	tn.setStatus(gauge, readyStatus("False", "after the change"))
	tn.await(w, "Unhealthy: Applied/Unhealthy", "after the change")
}

func TestWatchesSurviveATokenRotation(t *testing.T) {
	tn := newTenant(t, east)
	opened, closed := make(chan string, 16), make(chan string, 16)
	tn.api.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if caller := harness.Caller(r); r.URL.Query().Get("watch") == "true" && !countsDevices(r) {
			opened <- caller
			defer func() { closed <- caller }()
		}
		next.ServeHTTP(w, r)
	})
	w, gauge := tn.healthyWork()
	tn.takeWrites()
	settled := w.ResourceVersion

	file := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, tn.api.WriteKubeconfig(file, "rotated"))
	must(t, hub.Client.Update(t.Context(), tn.secret(read(t, file))))
	for receive(t, opened) != "rotated" {
		continue
	}
	if got := receive(t, closed); got != tn.name {
		t.Errorf("the watch of %q ended, want the old token's", got)
	}
	if must(t, tn.refresh(w)); w.ResourceVersion != settled {
		t.Errorf("the rotation changed the Work: %s", tn.statusText(w))
	}
	tn.setStatus(gauge, readyStatus("False", "after the rotation"))
	tn.await(w, "Unhealthy: Applied/Unhealthy", "after the rotation")
	tn.expectWrites()
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatal("nothing came in a minute")
	}
	return value
}

func TestOneKindThatCannotSyncStopsNoOther(t *testing.T) {
	tn, _ := leastTenant(t, east)
	gauge, settings := widget("gauge", ""), configMap("settings", "rate: fast")
	w := tn.create("mixed", settings, gauge)
	tn.await(w, "HealthUnknown: Applied/Healthy Applied/Unknown", "Usher cannot watch configmaps on the member", "cannot list resource")
	tn.setStatus(gauge, readyStatus("True", "fine"))
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy", "read once a minute")

	rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list"}}
	tn.grant(tn.accountUser("first"), rule)
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy", "cannot watch resource")
	rule.Verbs = []string{"watch"}
	tn.grant(tn.accountUser("first"), rule)
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy", `"message":"it exists"`)
}

func TestAWorkWithASecretIsReadyThoughSecretsCannotBeWatched(t *testing.T) {
	tn, _ := leastTenant(t, west)
	tn.grant("usher:"+tn.name, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "create", "patch", "delete"}})
	w := tn.create("withsecret", "{apiVersion: v1, kind: Secret, metadata: {name: pull}, stringData: {k: not-a-secret}}", configMap("other", ""))
	// The two watches are refused at about the same time.
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy", "cannot watch configmaps", `"message":"it exists"`)
}

func TestAManifestRemovedJustAfterItsCreateIsPruned(t *testing.T) {
	tn := newTenant(t, west)
	arrived, proceed := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(proceed) })
	t.Cleanup(release)
	tn.before(http.MethodPatch, "brief", func() {
		close(arrived)
		<-proceed
	})
	w := tn.create("hasty", configMap("brief", ""))
	receive(t, arrived)
	tn.relist(w, configMap("lasting", ""))
	release()
	tn.await(w, "Healthy: Applied/Healthy")
	tn.expectWrites("PATCH brief", "PATCH lasting", "DELETE brief")
	tn.expectData(configMap("brief", ""), "absent")
}

func TestACreateThatLandsLateIsCleanedUp(t *testing.T) {
	tn := newTenant(t, east)
	late := make(chan func(), 16)
	tn.api.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPatch {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		delayed := r.Clone(t.Context())
		delayed.Body = io.NopCloser(bytes.NewReader(body))
		late <- func() { next.ServeHTTP(httptest.NewRecorder(), delayed) }
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	w := tn.create("slow", configMap("late", ""))
	tn.await(w, "MemberError: MemberError/Unknown")
	tn.delete(w)
	tn.await(w, "Deleting: Deleting/Unknown", "never answered its create")
	tn.takeWrites()
	receive(t, late)()
	tn.awaitGone(w)
	tn.expectWrites("DELETE late")
}

// It kills the Usher that all tests share, so it does not run in parallel.
func TestACrashLeaksAndRewritesNothing(t *testing.T) {
	tn := proxiedTenant(t, west)
	settled, _ := tn.healthyWork()
	version := settled.ResourceVersion

	created := make(chan struct{}, 16)
	tn.api.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPatch {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		created <- struct{}{}
		w.WriteHeader(http.StatusBadGateway)
	})
	w := tn.create("interrupted", configMap("unrecorded", "v: one"))
	receive(t, created)
	hub.Usher.Kill()
	tn.expectData(configMap("unrecorded", ""), "map[v:one]")
	tn.takeWrites()
	must(t, hub.Usher.Restart(t.Context()))

	tn.relist(w)
	tn.await(w, "Healthy:")
	tn.expectData(configMap("unrecorded", ""), "absent")
	tn.awaitMetric("usher_member_informers", "", 1)
	if must(t, tn.refresh(settled)); settled.ResourceVersion != version || slices.Contains(tn.takeWrites(), "PATCH gauge") {
		t.Errorf("the restart rewrote a settled Work or its object: %s", tn.statusText(settled))
	}
}
