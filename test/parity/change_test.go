package parity

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
	"github.com/usher-k8s/usher/test/manifesttest"
)

// update is an object, with %s where it changes.
type update struct {
	object, before, after string
	refused               bool
}

const (
	service     = "apiVersion: v1, kind: Service, spec: {selector: {a: b}, %s}"
	claim       = "apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: growing, %s}"
	podTemplate = "template: {metadata: {labels: {a: b, c: d}}, spec: {containers: [{name: c, image: %q}]%s}}"
	ports       = "ports: [{name: a, port: 80}]"
	local       = "type: LoadBalancer, externalTrafficPolicy: Local, "
)

func storage(size, mode string) string {
	return fmt.Sprintf("resources: {requests: {storage: %s}}, accessModes: [%s]", size, mode)
}

var (
	deploymentOf = "apiVersion: apps/v1, kind: Deployment, spec: {%s, " + fmt.Sprintf(podTemplate, "app", "") + "}"
	statefulSet  = "apiVersion: apps/v1, kind: StatefulSet, spec: {%s, selector: {matchLabels: {a: b}}, " + fmt.Sprintf(podTemplate, "app", "") + "}"
	job          = "apiVersion: batch/v1, kind: Job, spec: {%s}"
	selector     = "selector: {matchLabels: {a: b}}"
	once         = func(image string) string { return fmt.Sprintf(podTemplate, image, ", restartPolicy: Never") }
	volumes      = func(size string) string {
		return "volumeClaimTemplates: [{metadata: {name: v}, spec: {" + storage(size, "ReadWriteOnce") + "}}]"
	}
)

var updates = map[string]update{
	"another-port":       {service, ports, "ports: [{name: a, port: 81}]", false},
	"made-headless":      {service, ports, "clusterIP: None, " + ports, true},
	"no-longer-headless": {service, "clusterIP: None, " + ports, ports, false},
	"headless-node-port": {service, "clusterIP: None, " + ports, "type: NodePort, " + ports, true},
	"to-node-port":       {service, ports, "type: NodePort, " + ports, false},
	"from-node-port":     {service, "type: NodePort, " + ports, ports, false},
	"one-more-node-port": {service, "type: NodePort, " + ports, "type: NodePort, ports: [{name: a, port: 80}, {name: b, port: 81}]", false},
	"to-external-name":   {service, ports, "type: ExternalName, externalName: example.com, " + ports, false},
	"external-headless":  {service, "type: ExternalName, externalName: example.com", "clusterIP: None, " + ports, false},
	"from-balancer":      {service, local + ports, ports, false},
	"local-balancer":     {service, local + ports, local + "sessionAffinity: ClientIP, " + ports, false},
	"balancer-class":     {service, local + ports, local + "loadBalancerClass: example.com/a, " + ports, true},
	"another-family":     {service, ports, "ipFamilies: [IPv6], " + ports, true},
	"claim-grows":        {claim, storage("1Gi", "ReadWriteOnce"), storage("2Gi", "ReadWriteOnce"), false},
	"claim-shrinks":      {claim, storage("2Gi", "ReadWriteOnce"), storage("1Gi", "ReadWriteOnce"), true},
	"claim-mode":         {claim, storage("1Gi", "ReadWriteOnce"), storage("1Gi", "ReadWriteMany"), true},
	"replicas":           {deploymentOf, selector, selector + ", replicas: 3", false},
	"selector":           {deploymentOf, selector, "selector: {matchLabels: {c: d}}", true},
	"recreate":           {deploymentOf, selector, selector + ", strategy: {type: Recreate}", false},
	"set-scales":         {statefulSet, volumes("1Gi"), volumes("1Gi") + ", replicas: 2", false},
	"set-volumes":        {statefulSet, volumes("1Gi"), volumes("2Gi"), true},
	"job-image":          {job, once("app"), once("next"), true},
	"job-parallelism":    {job, once("app"), once("app") + ", parallelism: 2", false},
	"pod-image":          {"apiVersion: v1, kind: Pod, spec: {containers: [{name: c, %s}]}", "image: app", "image: next", false},
	"pod-command":        {"apiVersion: v1, kind: Pod, spec: {containers: [{name: c, image: app, %s}]}", "command: [a]", "command: [b]", true},
	"immutable-data":     {"apiVersion: v1, kind: ConfigMap, immutable: true, data: {%s}", "a: b", "a: c", true},
	"secret-type":        {"apiVersion: v1, kind: Secret, %s", "type: Opaque", "type: example.com/a", true},
	"secret-text":        {"apiVersion: v1, kind: Secret, stringData: {%s}", "a: b", "a: c", false},
	"role":               {"apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %s}", "a", "b", true},
}

func checkChange(t *testing.T, repository string, args ...string) (document report.JSON) {
	t.Helper()
	stdout, stderr, _ := harness.Exec(t, "", append([]string{"check", "--base=main", "-o=json", repository}, args...)...)
	if err := json.Unmarshal([]byte(stdout), &document); err != nil {
		t.Fatalf("%v in:\n%s%s", err, stdout, stderr)
	}
	return document
}

// The check has no cluster, and the API server gets the base and then the change.
func TestAChangeGetsTheVerdictOfItsUpdates(t *testing.T) {
	controlplane.UseShared(t)
	namespace, repository := cluster.NewNamespace(t), t.TempDir()
	before, after := manifesttest.Files{}, manifesttest.Files{}
	for name, u := range updates {
		document := "{metadata: {name: " + name + "}, " + u.object + "}\n"
		before[name+".yaml"], after[name+".yaml"] = "---\n"+fmt.Sprintf(document, u.before), "---\n"+fmt.Sprintf(document, u.after)
	}
	before.Commit(t, repository)
	cluster.Create(t, "", "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: growing}, provisioner: example.com/a, allowVolumeExpansion: true}")
	cluster.Run(t, "", "apply", "-n", namespace, "-f", repository)
	for name, u := range updates {
		if u.object == claim { // No provisioner runs here.
			size := cluster.Run(t, "", "get", "-n", namespace, "pvc", name, "-o=jsonpath={.spec.resources.requests.storage}")
			cluster.Run(t, "", "patch", "-n", namespace, "pvc", name, "-p", `{"spec": {"volumeName": "`+name+`"}}`)
			cluster.Run(t, "", "patch", "-n", namespace, "pvc", name, "--subresource=status", "-p", `{"status": {"phase": "Bound", "capacity": {"storage": "`+size+`"}}}`)
		}
	}

	after.Write(t, repository)
	results := checkChange(t, repository, "-n", namespace).Results
	if len(results) != len(updates) {
		t.Fatalf("%d results for %d updates", len(results), len(updates))
	}
	for _, result := range results {
		_, err := cluster.Kubectl(t.Context(), "", "apply", "-n", namespace, "-f", filepath.Join(repository, result.Name+".yaml"))
		if refused := updates[result.Name].refused; (err != nil) != refused || (len(result.Violations) > 0) != refused || len(result.Undecided) > 0 {
			t.Errorf("%s: want refused to be %t; the server says %v, and check %+v", result.Name, refused, err, result)
		}
	}
}

func TestTheLiveObjectWinsOverTheBase(t *testing.T) {
	controlplane.UseShared(t)
	namespace, repository := enforce(t, "request.operation == 'CREATE' || object.data.zone == oldObject.data.zone"), t.TempDir()
	cluster.Create(t, namespace, configMap("moved", "zone: b"))
	cluster.Create(t, namespace, configMap("drifted", "zone: b"))
	cluster.Create(t, namespace, configMap("left", "zone: b"))
	manifesttest.Files{"a.yaml": configMap("moved", "zone: a") + configMap("drifted", "zone: a") + configMap("left", "zone: a") + configMap("absent", "zone: a")}.Commit(t, repository)
	manifesttest.Files{"a.yaml": configMap("moved", "zone: b") + configMap("drifted", "zone: a, c: d") + configMap("left", "zone: a") + configMap("absent", "zone: b")}.Write(t, repository)
	var denied []string
	for _, result := range checkChange(t, repository, live(cluster.Kubeconfig, "-n", namespace)...).Results {
		if !result.Allowed {
			denied = append(denied, result.Name)
		}
	}
	if got := strings.Join(denied, " "); got != "drifted absent" {
		t.Errorf("denied %q", got)
	}
}
