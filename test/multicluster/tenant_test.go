package multicluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// tenant is a namespace on the hub and on a member, with a MemberCluster of its own. All three
// have the same name, and so has the Secret with the kubeconfig.
type tenant struct {
	testing.TB
	name        string
	hub, member *harness.Cluster
	// api stands between Usher and the member, unless the tenant was given another kubeconfig.
	api *harness.APIProxy

	mu     sync.Mutex
	writes []string
}

// newTenant is a tenant who may do anything on the member, in a test that runs in parallel.
func newTenant(t *testing.T, member *harness.Cluster) *tenant {
	t.Helper()
	t.Parallel()
	return proxiedTenant(t, member)
}

func proxiedTenant(t *testing.T, member *harness.Cluster) *tenant {
	t.Helper()
	controlplane.UseShared(t)
	tn := bareTenant(t, hub, member)
	tn.grant("usher:"+tn.name, everything)

	var err error
	tn.api, err = harness.StartAPIProxy(member.ControlPlane)
	must(t, err)
	t.Cleanup(func() {
		// Usher must let go, or the proxy would wait for its watches, and the probes would go on.
		cluster := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: tn.name}}
		must(t, client.IgnoreNotFound(hub.Client.Delete(context.Background(), cluster)))
		must(t, client.IgnoreNotFound(hub.Client.Patch(context.Background(), cluster, tn.mergePatch("{metadata: {finalizers: null}}"))))
		tn.api.Stop()
	})
	tn.api.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet && path.Base(r.URL.Path) != "selfsubjectaccessreviews" {
			tn.mu.Lock()
			tn.writes = append(tn.writes, r.Method+" "+path.Base(r.URL.Path))
			tn.mu.Unlock()
		}
		next.ServeHTTP(w, r)
	})
	file := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, tn.api.WriteKubeconfig(file, tn.name))
	tn.join(read(t, file))
	return tn
}

// bareTenant has no rights and no MemberCluster yet.
func bareTenant(t testing.TB, hub, member *harness.Cluster) *tenant {
	t.Helper()
	tn := &tenant{TB: t, name: hub.NewNamespace(t, "members", "allowed"), hub: hub, member: member}
	must(t, member.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tn.name}}))
	return tn
}

func read(t testing.TB, file string) []byte {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	return data
}

var everything = rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}

// grant gives a user rights on the whole member, and waits until they hold.
func (tn *tenant) grant(user string, rules ...rbacv1.PolicyRule) {
	tn.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}, Rules: rules}
	must(tn, tn.member.Client.Create(tn.Context(), role))
	must(tn, tn.member.Client.Create(tn.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}))
	rule := rules[0]
	access := &authorizationv1.ResourceAttributes{Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0]}
	if len(rule.ResourceNames) > 0 {
		access.Name = rule.ResourceNames[0]
	}
	controlplane.Eventually(tn, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: access}}
		if must(tn, tn.member.Client.Create(tn.Context(), review)); !review.Status.Allowed {
			return fmt.Errorf("%s lacks its rights", user)
		}
		return nil
	})
}

func (tn *tenant) secret(kubeconfig []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: tn.name},
		Data:       map[string][]byte{"kubeconfig": kubeconfig},
	}
}

// join creates the MemberCluster, and waits until it is Ready.
func (tn *tenant) join(kubeconfig []byte) {
	tn.Helper()
	must(tn, tn.hub.Client.Create(tn.Context(), tn.secret(kubeconfig)))
	must(tn, tn.hub.Client.Create(tn.Context(), &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Name: tn.name},
		Spec: v1alpha1.MemberClusterSpec{
			KubeconfigSecretRef: v1alpha1.KubeconfigReference{Name: tn.name},
			NamespaceSelector:   metav1.LabelSelector{MatchLabels: map[string]string{"members": "allowed", corev1.LabelMetadataName: tn.name}},
		},
	}))
	tn.awaitCluster(v1alpha1.ReasonReachable)
}

// awaitCluster waits for a reason of the MemberCluster's Ready, and returns its message.
func (tn *tenant) awaitCluster(reason string) (message string) {
	tn.Helper()
	controlplane.Eventually(tn, func() error {
		var cluster v1alpha1.MemberCluster
		must(tn, tn.hub.Client.Get(tn.Context(), client.ObjectKey{Name: tn.name}, &cluster))
		ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.Reason != reason || (ready.Status == metav1.ConditionTrue) != (reason == v1alpha1.ReasonReachable) {
			return fmt.Errorf("the cluster has Ready %+v, want the reason %s", ready, reason)
		}
		message = ready.Message
		return nil
	})
	return message
}

// takeWrites returns Usher's writes to the member since the last call, as "METHOD name".
func (tn *tenant) takeWrites() []string {
	tn.mu.Lock()
	defer tn.mu.Unlock()
	writes := tn.writes
	tn.writes = nil
	return writes
}

func (tn *tenant) expectWrites(want ...string) {
	tn.Helper()
	if got := tn.takeWrites(); !slices.Equal(got, want) {
		tn.Errorf("the writes to the member are %q, want %q", got, want)
	}
}

// before runs do once, ahead of the first request to the member with a method and a name.
func (tn *tenant) before(method, name string, do func()) {
	once := sync.OnceFunc(do)
	tn.api.Intercept(tn, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == method && path.Base(r.URL.Path) == name {
			once()
		}
		next.ServeHTTP(w, r)
	})
}

// awaitMetric waits for a series of the tenant's cluster. Any further labels are given as written.
func (tn *tenant) awaitMetric(name, labels string, value int) {
	tn.Helper()
	want := fmt.Sprintf("%s{cluster=%q%s} %d\n", name, tn.name, labels, value)
	controlplane.Eventually(tn, func() error {
		if text, err := harness.Fetch(tn.Context(), "http://"+tn.hub.Usher.MetricsAddress+"/metrics"); !strings.Contains(text, want) {
			return fmt.Errorf("no metric %s(error: %w)", want, err)
		}
		return nil
	})
}

// events returns a line for each Event in the tenant's namespace on the hub.
func (tn *tenant) events() string {
	var list corev1.EventList
	must(tn, tn.hub.Client.List(tn.Context(), &list, client.InNamespace(tn.name)))
	var lines strings.Builder
	for _, e := range list.Items {
		fmt.Fprintf(&lines, "%s %s %s\n", e.Type, e.Reason, e.Message)
	}
	return lines.String()
}

func (tn *tenant) awaitEvent(start string) {
	tn.Helper()
	controlplane.Eventually(tn, func() error {
		if events := tn.events(); !strings.Contains(events, start) {
			return fmt.Errorf("no Event %q among:\n%s", start, events)
		}
		return nil
	})
}
