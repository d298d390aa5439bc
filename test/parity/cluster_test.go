package parity

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// enforce applies a Policy with one rule, for the ConfigMaps and Deployments of a new namespace.
func enforce(t *testing.T, expression string) (namespace string) {
	t.Helper()
	namespace = cluster.NewNamespace(t)
	cluster.Enforce(t, fmt.Sprintf(`
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules:
    - {apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps, deployments]}
  validations:
  - {name: rule, expression: %[2]q, message: breaks the rule}`, namespace, expression))
	return namespace
}

func configMap(name, data string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}\n", name, data)
}

func wantStatus(t *testing.T, want int, objects string, args []string, parts ...string) {
	t.Helper()
	output, status := runCheck(t, objects, args...)
	if status != want {
		t.Errorf("usher check %s: exit status %d, want %d:\n%s", args, status, want, output)
	}
	harness.Contains(t, output, parts...)
}

// grant binds a user to rules in all namespaces, and waits until the last of them holds.
func grant(t *testing.T, user string, rules string, can ...string) {
	t.Helper()
	role := cluster.Create(t, "", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {generateName: granted-}, rules: ["+rules+"]}")
	cluster.Create(t, "", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
  roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[2]s}]}`, role.GetName(), user))
	controlplane.Eventually(t, func() error {
		_, err := cluster.Kubectl(t.Context(), "", append([]string{"auth", "can-i", "--as", user}, can...)...)
		return err
	})
}

func TestStoredObjectIsAnUpdate(t *testing.T) {
	controlplane.UseShared(t)
	namespace := enforce(t, "request.operation == 'CREATE' || object.data.zone == oldObject.data.zone")
	cluster.Create(t, namespace, configMap("stored", "zone: a"))
	args := live(cluster.Kubeconfig, "-n", namespace)
	wantStatus(t, 0, configMap("stored", "zone: a, more: b")+configMap("new", "zone: b"), args)
	wantStatus(t, 1, configMap("stored", "zone: b"), args, "breaks the rule")
}

func TestUpdateIsMergedAsByKubectlApply(t *testing.T) {
	controlplane.UseShared(t)
	namespace := enforce(t, "object.spec.replicas < 5 || has(object.metadata.labels.big)")
	deployment := func(labels, image string) string {
		return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: app, labels: {%s}}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: %q}]}}}}`, labels, image)
	}
	cluster.Run(t, deployment("a: b, big: one, old: one", "app:1"), "apply", "-n", namespace, "-f", "-")
	cluster.Run(t, "", "scale", "-n", namespace, "deployment/app", "--replicas", "7")
	args, dryRun := live(cluster.Kubeconfig, "-n", namespace), []string{"apply", "-n", namespace, "-f", "-", "--dry-run=server", "-o", "yaml"}

	next := deployment("a: b, big: one", "app:2")
	want, got := harness.Object(t, "", cluster.Run(t, next, dryRun...)), checkObjects(t, next, args...)["app"]
	want.SetAnnotations(nil) // kubectl's record of the file.
	got.SetAnnotations(nil)
	if diff := cmp.Diff(withoutServerSet(want), withoutServerSet(got)); diff != "" {
		t.Errorf("(-kubectl +check):\n%s", diff)
	}

	// The file never had the replicas that make this wrong.
	harness.Contains(t, cluster.Refused(t, deployment("a: b", "app:1"), dryRun...), "breaks the rule")
	wantStatus(t, 1, deployment("a: b", "app:1"), args, "breaks the rule")
}

func TestUser(t *testing.T) {
	controlplane.UseShared(t)
	namespace := enforce(t, "request.userInfo.username == 'admin' || 'deployers' in request.userInfo.groups")
	object, args := configMap("a", ""), live(cluster.Kubeconfig, "-n", namespace)
	wantStatus(t, 0, object, args)
	wantStatus(t, 1, object, append(args, "--as", "ana"))
	wantStatus(t, 0, object, append(args, "--as", "ana", "--as-group", "deployers"))
}

func TestAuthorizer(t *testing.T) {
	controlplane.UseShared(t)
	namespace := enforce(t, "authorizer.group('').resource('nodes').check('list').allowed()")
	grant(t, "operator", `{apiGroups: [""], resources: [nodes], verbs: [list]}`, "list", "nodes")
	object, args := configMap("a", ""), live(cluster.Kubeconfig, "-n", namespace)
	wantStatus(t, 0, object, append(args, "--as", "operator"))
	wantStatus(t, 1, object, append(args, "--as", "visitor"), "breaks the rule")
}

func TestWhatTheCallerMayNotReadIsUndecided(t *testing.T) {
	controlplane.UseShared(t)
	namespace := enforce(t, "!has(object.data) || authorizer.group('').resource('nodes').check('list').allowed()")
	_, kubeconfig, err := cluster.User("pipeline")
	if err != nil {
		t.Fatal(err)
	}
	args := live(kubeconfig, "-n", namespace)
	wantStatus(t, 2, configMap("a", ""), args, "listing the cluster's Policy objects", "forbidden")

	grant(t, "pipeline", `{apiGroups: [usher.dev, admissionregistration.k8s.io], resources: ["*"], verbs: [list]}`, "list", "policies.usher.dev")
	wantStatus(t, 2, configMap("a", ""), args, "cannot tell whether this is an update")

	grant(t, "pipeline", `{apiGroups: [""], resources: [configmaps, namespaces], verbs: [get]}`, "get", "configmaps")
	wantStatus(t, 0, configMap("a", ""), args)
	wantStatus(t, 2, configMap("a", "b: c"), args, "subjectaccessreviews")
}

func TestClusterIsOnlyRead(t *testing.T) {
	controlplane.UseShared(t)
	namespace := enforce(t, "authorizer.group('').resource('nodes').check('list').allowed()")
	cluster.Create(t, namespace, configMap("stored", "a: b"))
	transport, err := rest.TransportFor(cluster.Config)
	if err != nil {
		t.Fatal(err)
	}
	target, err := url.Parse(cluster.Config.Host)
	if err != nil {
		t.Fatal(err)
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = transport
	var lock sync.Mutex
	var writes []string
	recorder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			lock.Lock()
			writes = append(writes, r.Method+" "+r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:])
			lock.Unlock()
		}
		forward.ServeHTTP(w, r)
	}))
	defer recorder.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(kubeconfig, fmt.Appendf(nil, `
current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: %q}}]`, recorder.URL), 0o600); err != nil {
		t.Fatal(err)
	}

	wantStatus(t, 0, configMap("stored", "a: c")+configMap("new", ""), live(kubeconfig, "-n", namespace), "2 admitted")
	lock.Lock()
	defer lock.Unlock()
	// Both are questions, and store nothing.
	want := []string{"POST selfsubjectreviews", "POST subjectaccessreviews"}
	if diff := cmp.Diff(want, slices.Compact(slices.Sorted(slices.Values(writes)))); diff != "" {
		t.Errorf("requests other than GET (-want +got):\n%s", diff)
	}
}
