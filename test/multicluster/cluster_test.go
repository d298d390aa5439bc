package multicluster

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// hang takes a request and never answers it.
func hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	// The server notices that a client has left only once the body is read.
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func TestAMemberThatHangsDelaysNoOther(t *testing.T) {
	stuck := newTenant(t, east)
	other := proxiedTenant(t, west)
	first := stuck.create("first", configMap("first", ""))
	stuck.await(first, "Healthy: Applied/Healthy")

	// Probes still pass, so nothing frees the workers that wait.
	var waiting atomic.Int32
	heal := stuck.api.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/configmaps/") {
			waiting.Add(1)
			defer waiting.Add(-1)
			next = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { hang(w, r, nil) })
		}
		next.ServeHTTP(w, r)
	})
	var works []*v1alpha1.Work
	for i := range 20 {
		works = append(works, stuck.create(fmt.Sprint("w", i), configMap(fmt.Sprint("c", i), "")))
	}
	const slots = 8
	controlplane.Eventually(t, func() error {
		if got := waiting.Load(); got < slots {
			return fmt.Errorf("%d requests hang, want %d", got, slots)
		}
		return nil
	})
	other.await(other.create("free", configMap("free", "")), "Healthy: Applied/Healthy")
	if got := waiting.Load(); got > slots {
		t.Errorf("one member holds %d workers, want at most %d", got, slots)
	}

	// Now it accepts connections and answers nothing at all.
	healAll := stuck.api.Intercept(t, hang)
	harness.Contains(t, stuck.awaitCluster(v1alpha1.ReasonUnreachable), "did not answer in time")
	for _, w := range append(works, first) {
		stuck.await(w, "ClusterUnavailable: ClusterUnavailable/Unknown")
	}
	stuck.awaitMetric("usher_works", `,health="Unknown"`, len(works)+1)
	other.await(other.create("still-free", configMap("still-free", "")), "Healthy: Applied/Healthy")

	heal()
	healAll()
	stuck.awaitMetric("usher_works", `,health="Healthy"`, len(works)+1)
}

func TestAWorkOnALostClusterCanBeDeleted(t *testing.T) {
	tn := newTenant(t, west)
	w := tn.create("stranded", configMap("settings", ""))
	tn.await(w, "Healthy: Applied/Healthy")
	must(t, hub.Client.Delete(t.Context(), tn.secret(nil)))
	harness.Contains(t, tn.awaitCluster(v1alpha1.ReasonCredentialsUnavailable), "does not exist in usher-system")

	cluster := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: tn.name}}
	must(t, hub.Client.Delete(t.Context(), cluster))
	inUse := tn.awaitCluster(v1alpha1.ReasonInUse)
	harness.Contains(t, inUse, "--field-selector status.cluster=")
	harness.Lacks(t, inUse, "stranded")
	tn.delete(w)
	tn.await(w, "Deleting: Deleting/Unknown", "is not ready (CredentialsUnavailable)", "set spec.deletionPolicy: Orphan")

	hub.Run(t, "", "patch", "-n", tn.name, "work/stranded", "--type", "merge", "-p", `{"spec":{"deletionPolicy":"Orphan"}}`)
	tn.awaitGone(w)
	hub.Run(t, "", "wait", "--for", "delete", "--timeout", "1m", "membercluster/"+tn.name)
}

func TestARestoredWorkThatNeverSawItsMemberTakesItsObjectsAlong(t *testing.T) {
	tn := newTenant(t, west)
	settings := configMap("settings", "rate: fast")
	w := tn.create("config", settings)
	tn.await(w, "Healthy: Applied/Healthy")
	restored := tn.work("config", settings)
	restored.Annotations = w.Annotations
	must(t, hub.Client.Delete(t.Context(), tn.secret(nil)))
	tn.awaitCluster(v1alpha1.ReasonCredentialsUnavailable)
	tn.edit(w, func(spec *v1alpha1.WorkSpec) { spec.DeletionPolicy = v1alpha1.DeletionPolicyOrphan })
	tn.delete(w)
	tn.awaitGone(w)

	must(t, hub.Client.Create(t.Context(), restored))
	tn.await(restored, "ClusterUnavailable: ClusterUnavailable/Unknown")
	tn.delete(restored)
	tn.await(restored, "Deleting: Deleting/Unknown")
	must(t, hub.Client.Create(t.Context(), tn.secret(read(t, west.Kubeconfig))))
	tn.awaitGone(restored)
	tn.expectData(settings, "absent")
}

func TestANamespaceThatLosesAccess(t *testing.T) {
	tn := newTenant(t, east)
	settings := configMap("settings", "rate: fast")
	w := tn.create("config", settings)
	tn.await(w, "Healthy: Applied/Healthy")
	label := func(value string) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tn.name}}
		must(t, hub.Client.Patch(t.Context(), namespace, tn.mergePatch("{metadata: {labels: {members: "+value+"}}}")))
	}

	label("barred")
	tn.await(w, "NamespaceNotAllowed: NamespaceNotAllowed/Unknown", "does not allow the namespace")
	tn.awaitMetric("usher_member_informers", "", 0)
	tn.patch(settings, "{data: {rate: slow}}")
	label("allowed")
	tn.awaitData(settings, "map[rate:fast]")

	must(t, hub.Client.Patch(t.Context(), &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: tn.name}},
		tn.mergePatch("{spec: {namespaceSelector: {matchLabels: {members: others}}}}")))
	tn.await(w, "NamespaceNotAllowed: NamespaceNotAllowed/Unknown")
	tn.delete(w)
	tn.awaitGone(w)
	tn.expectData(settings, "absent")
}

func TestAKubeconfigRunsNoProgram(t *testing.T) {
	tn := newTenant(t, west)
	w := tn.create("config", configMap("settings", ""))
	tn.await(w, "Healthy: Applied/Healthy")

	// Admission has judged the Secret already, and does not see it change.
	trace := filepath.Join(t.TempDir(), "ran")
	must(t, hub.Client.Update(t.Context(), tn.secret(tn.kubeconfig(&clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{trace}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}}))))
	harness.Contains(t, tn.awaitCluster(v1alpha1.ReasonInvalidKubeconfig), "inline data only", "sets exec")
	tn.await(w, "ClusterUnavailable: ClusterUnavailable/Unknown")
	if _, err := os.Stat(trace); err == nil {
		t.Error("the kubeconfig's program ran")
	}
}

// kubeconfig leads straight to the member, as user.
func (tn *tenant) kubeconfig(user *clientcmdapi.AuthInfo) []byte {
	tn.Helper()
	config, err := clientcmd.LoadFromFile(tn.member.Kubeconfig)
	must(tn, err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = user
	data, err := clientcmd.Write(*config)
	must(tn, err)
	return data
}
