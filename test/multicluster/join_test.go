package multicluster

import (
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// expectRights asks the member about each "verb resource.group namespace" of a user. A name may follow the resource after a slash.
func (tn *tenant) expectRights(user string, want bool, rights ...string) {
	tn.Helper()
	for _, right := range rights {
		words := append(strings.Fields(right), "")
		resource, name, _ := strings.Cut(words[1], "/")
		resource, group, _ := strings.Cut(resource, ".")
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: words[0], Group: group, Resource: resource, Name: name, Namespace: words[2],
		}}}
		if must(tn, tn.member.Client.Create(tn.Context(), review)); review.Status.Allowed != want {
			tn.Errorf("may %s %s? got %t", user, right, review.Status.Allowed)
		}
	}
}

func TestJoin(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	tn, second := bareTenant(t, hub, east), hub.NewNamespace(t)
	kubeconfig, printed := writeAdminKubeconfig(t), ""
	join := func(wantExit int, args ...string) string {
		t.Helper()
		stdout, stderr, exit := harness.Exec(t, "", append([]string{"join", tn.name, "--kubeconfig", kubeconfig, "--member-context", "east"}, args...)...)
		if exit != wantExit {
			t.Fatalf("join %q exits with %d:\n%s%s", args, exit, stdout, stderr)
		}
		printed += stdout + stderr
		return stdout + stderr
	}
	versions := func() string {
		show := []string{"-A", "-l", "usher.dev/join=" + tn.name, "-o", "jsonpath={.items[*].metadata.resourceVersion}"}
		return east.Run(t, "", append([]string{"get", "clusterroles,clusterrolebindings,rolebindings,secrets,serviceaccounts"}, show...)...) +
			hub.Run(t, "", append([]string{"get", "secrets"}, show...)...)
	}

	// The namespace is on the member already, and is not the join's to print.
	harness.Lacks(t, join(0, "-n", tn.name, "--dry-run", "--side", "member"), "kind: MemberCluster", "\n  name: "+tn.name+"\n---\napiVersion: rbac")
	if got := versions(); got != "" {
		t.Errorf("a dry run has written %s", got)
	}
	address := strings.Replace(east.Config.Host, "127.0.0.1", "localhost", 1)
	join(0, "-n", tn.name, "--server", address)
	tn.await(tn.create("first", configMap("settings", "")), "Healthy: Applied/Healthy")
	account, user := "system:serviceaccount:usher-hub:"+tn.name, "usher:"+tn.name
	tn.expectRights(account, false, "list secrets", "get secrets usher-hub", "create pods "+tn.name, "impersonate users/usher:"+second, "impersonate groups/system:masters")
	tn.expectRights(user, false, "create jobs.batch default", "create rolebindings.rbac.authorization.k8s.io "+tn.name, "create widgets.example.com "+tn.name)
	tn.expectRights(user, true, "create secrets "+tn.name, "patch rayjobs.ray.io "+tn.name, "delete horizontalpodautoscalers.autoscaling "+tn.name)

	before := versions()
	harness.Lacks(t, join(0, "-n", tn.name), "created", "updated")
	if after := versions(); after != before {
		t.Errorf("a second run has changed the versions %s to %s", before, after)
	}

	harness.Lacks(t, join(0, "-n", second, "--kind", "widget"), "Secret")
	tn.expectRights(account, true, "impersonate users/"+user, "impersonate users/usher:"+second, "watch widgets.example.com")
	tn.expectRights(user, true, "create jobs.batch "+tn.name, "create widgets.example.com "+tn.name)

	const level = "pod-security.kubernetes.io/enforce"
	harness.Contains(t, east.Refused(t, "", "run", "root", "-n", second, "--as", "usher:"+second, "--image", "a", "--privileged", "--dry-run=server"), `violates PodSecurity "baseline`)
	east.Run(t, "", "label", "--overwrite", "namespace", second, level+"=privileged")
	harness.Contains(t, join(0, "--dry-run"), level+": privileged")

	// A member that was Ready is not taken to be so with a kubeconfig that Usher has yet to try.
	wrongCA := filepath.Join(t.TempDir(), "ca.crt")
	must(t, os.WriteFile(wrongCA, west.Config.CAData, 0o600))
	harness.Contains(t, join(2, "--certificate-authority", wrongCA, "--timeout", "2s"), "is set up, but not Ready")
	harness.Contains(t, tn.awaitCluster(v1alpha1.ReasonUnreachable), "certificate")

	var token, stored corev1.Secret
	must(t, east.Client.Get(t.Context(), client.ObjectKey{Namespace: "usher-hub", Name: tn.name + "-token"}, &token))
	must(t, hub.Client.Get(t.Context(), client.ObjectKey{Namespace: harness.Namespace, Name: "member-" + tn.name}, &stored))
	harness.Contains(t, string(stored.Data["kubeconfig"]), address, string(token.Data["token"]))
	join(0, "--dry-run")
	harness.Lacks(t, printed, string(token.Data["token"]), "\ndata:")

	// With an RSA key, a member signs the same token again for the same account and Secret.
	revoked := token.Annotations[corev1.ServiceAccountUIDKey]
	must(t, east.Client.Delete(t.Context(), &token))
	rightCA := filepath.Join(t.TempDir(), "ca.crt")
	must(t, os.WriteFile(rightCA, east.Config.CAData, 0o600))
	harness.Contains(t, join(0, "--certificate-authority", rightCA), "replaced ServiceAccount", "is Ready")
	must(t, east.Client.Get(t.Context(), client.ObjectKeyFromObject(&token), &token))
	if token.Annotations[corev1.ServiceAccountUIDKey] == revoked {
		t.Error("the new token is for the same account as the revoked one")
	}
}

// The account has the rights of a MemberCluster that was made by hand, so it may not list nodes.
func TestAMissingRightIsNamedAndStopsNoOtherTenant(t *testing.T) {
	tn, _ := leastTenant(t, west)
	hub.Create(t, "", fmt.Sprintf("{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: %[1]s}, spec: {resourceName: example.com/%[1]s}}", tn.name))
	controlplane.Eventually(t, func() error {
		if message := tn.awaitCluster(v1alpha1.ReasonReachable); !strings.Contains(message, "list and watch nodes, pods") {
			return fmt.Errorf("the message is %q", message)
		}
		return nil
	})

	other := hub.NewNamespace(t, tn.name, "yes")
	hub.Run(t, "", "label", "namespace", tn.name, tn.name+"=yes")
	hub.Run(t, "", "patch", "membercluster", tn.name, "--type", "json", "-p",
		fmt.Sprintf(`[{"op": "replace", "path": "/spec/namespaceSelector", "value": {"matchLabels": {%q: "yes"}}}]`, tn.name))
	message := tn.awaitCluster(v1alpha1.ReasonMissingRights)
	harness.Contains(t, message, "may not impersonate usher:<namespace> for 1 of")
	harness.Lacks(t, message, other)
	tn.healthyWork()
	tn.awaitMetric("usher_member_cluster_ready", "", 1)
	tn.grant(tn.accountUser("first"), rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"users"}, ResourceNames: []string{"usher:" + other}, Verbs: []string{"impersonate"}})
	tn.awaitCluster(v1alpha1.ReasonReachable)

	tn.create("unwatched", configMap("settings", ""), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: refused}}")
	harness.Contains(t, tn.awaitCluster(v1alpha1.ReasonMissingRights), "may not list and watch configmaps, which")
	tn.grant(tn.accountUser("first"), rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "watch"}})
	tn.awaitCluster(v1alpha1.ReasonReachable)
}

func TestAMembersDevicesAreCountedWhileTheyCanBeSeen(t *testing.T) {
	tn := newTenant(t, west)
	gpu := "example.com/" + tn.name
	addGPUNode(t, west, tn.name+"-a", corev1.ResourceName(gpu), nil)
	addGPUNode(t, west, tn.name+"-b", corev1.ResourceName(gpu), nil)
	hub.Create(t, "", fmt.Sprintf("{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: %s}, spec: {resourceName: %s}}", tn.name, gpu))
	awaitDevices(t, tn.name, tn.name, "16/16, 8")
	west.Create(t, tn.name, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: p},
		spec: {containers: [{name: main, image: app, resources: {limits: {%s: 3}}}]}}`, gpu))
	awaitDevices(t, tn.name, tn.name, "13/16, 8")
	must(t, west.Client.Status().Patch(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: tn.name, Name: "p"}}, tn.mergePatch("{status: {phase: Succeeded}}")))
	awaitDevices(t, tn.name, tn.name, "16/16, 8")

	var lost, podsFail atomic.Bool
	refused := make(chan struct{})
	refuse := sync.OnceFunc(func() { close(refused) })
	tn.api.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case podsFail.Load() && path.Base(r.URL.Path) == "pods" && r.URL.Query().Get("watch") == "":
			refuse()
		case !lost.Load() && (!podsFail.Load() || path.Base(r.URL.Path) != "pods"):
			next.ServeHTTP(w, r)
			return
		}
		http.Error(w, "down", http.StatusBadGateway)
	})
	lost.Store(true)
	tn.awaitCluster(v1alpha1.ReasonUnreachable)
	if got := awaitDevices(t, tn.name, tn.name, "none").Status.Summary; got != "" {
		t.Errorf("a lost member has the summary %q", got)
	}
	// It comes back with a watch that fails at first.
	podsFail.Store(true)
	lost.Store(false)
	receive(t, refused)
	awaitDevices(t, tn.name, tn.name, "none")
	podsFail.Store(false)
	awaitDevices(t, tn.name, tn.name, "16/16, 8")
}
