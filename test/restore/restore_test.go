//go:build unix

// Package restore follows docs/guides/backup.md from one cluster to another, with the real binary, and
// then drains a node and restores a snapshot of etcd there.
package restore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	originAnnotation = `{.metadata.annotations.usher\.dev/origin}`
	removeFinalizers = `{"metadata": {"finalizers": null}}`
	usage            = `{.status.used.usher\.dev/proxies} {.status.used.nvidia\.com/gpu}`
)

// story has two clusters. The original's API server is also the member, which outlives the original's Usher.
type story struct {
	original, restored *harness.Cluster
	account, dir       string
	// urls has those of the original's proxies.
	urls map[string]*url.URL
	// objects has the UIDs and versions of the Work's objects on the member.
	objects string
	// record is the name of the original's ClusterUsageRecord, and of its copy.
	record string
}

func TestBackupAndRestore(t *testing.T) {
	controlplane.SkipIfShort(t)
	s := &story{account: newAccount(t), dir: t.TempDir(), urls: map[string]*url.URL{}}
	s.original = newCluster(t, controlplane.Options{}, s.account)
	s.restored = newCluster(t, controlplane.Options{Scheduler: true, ControllerManager: true}, s.account)
	for _, step := range []struct {
		name string
		run  func(original, restored site)
	}{
		{"the original runs and is backed up", s.backUp},
		{"a restore in the worst order finds what is its own", s.restore},
		{"no tenant adopts another's", s.copyAsAnotherTenant},
		{"a clone destroys nothing", s.changeTheClone},
		{"only an administrator removes a finalizer, also with Usher down", s.stopTheOriginal},
		{"after the take-over nothing leaks", s.takeOver},
		{"a node is drained of placeholders and proxies", s.drain},
		{"a ledger from another cluster is counted again", s.restoreAStatus},
		{"etcd goes back in time", s.restoreASnapshot},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(site{t, s.original}, site{t, s.restored}) }) {
			t.Fatalf("the restored Usher logged:\n%s", s.restored.Usher.Output())
		}
	}
}

func memberObjects(member site) string {
	return member.kubectl("get", "-n", "remote", "configmaps,secrets", "-o=jsonpath={range .items[*]}{.metadata.uid}/{.metadata.resourceVersion} {end}")
}

func proxy(name string) string {
	return "---\n{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: " + name + ", namespace: team}}"
}

func (s *story) backUp(original, _ site) {
	original.kubectl("create", "secret", "generic", "east", "-n", harness.Namespace, "--from-file=kubeconfig="+original.Kubeconfig)
	original.pipe("", "create", "-f", "testdata/platform.yaml")
	original.await("budget/team", reasonOf("Ready"), "Enforced")
	original.kubectl("create", "-f", "testdata/tenant.yaml")
	original.kubectl("patch", "provreq/done", "--subresource=status", "--type=merge", "-p", `{"status": {"conditions": [
		{"type": "Failed", "status": "True", "reason": "CapacityIsNotFound", "message": "no room", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`)
	original.await("provreq/done", originAnnotation, ".*CapacityIsNotFound.*")
	original.await("work/config", reasonOf("Ready"), "Healthy")
	original.await("budget/team", usage, "2 4")
	s.urls["crawler"], s.urls["spare"] = original.proxyURL("team", "crawler"), original.proxyURL("team", "spare")
	original.await("usagerecords", "{.items[*].spec.days[*].rows[*].name}", ".*crawler.*")
	s.record = original.get("usagerecords", "{.items[0].metadata.name}")
	original.followGuide("Back up", s.dir)

	original.pipe(proxy("late"), "create", "-f", "-")
	s.urls["late"], s.objects = original.proxyURL("team", "late"), memberObjects(original)
}

// reverseBackup puts each object before all that it needs, but for its namespace. The Budget stays last.
func (s *story) reverseBackup(t *testing.T) {
	path := filepath.Join(s.dir, "usher-backup.json")
	text, err := os.ReadFile(path)
	must(t, err)
	var objects []unstructured.Unstructured
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); {
		var list unstructured.UnstructuredList
		must(t, decoder.Decode(&list))
		objects = append(objects, list.Items...)
	}
	slices.Reverse(objects[slices.IndexFunc(objects, func(o unstructured.Unstructured) bool { return o.GetKind() != "Namespace" }) : len(objects)-1])
	var reversed bytes.Buffer
	for _, object := range objects {
		must(t, json.NewEncoder(&reversed).Encode(object.Object))
	}
	must(t, os.WriteFile(path, reversed.Bytes(), 0o600))
}

func (s *story) restore(original, restored site) {
	s.reverseBackup(restored.T)
	restored.followGuide("Restore", s.dir)
	for _, name := range []string{"crawler", "spare"} {
		if got := restored.proxyURL("team", name); got.String() != s.urls[name].String() {
			restored.Errorf("%s has another login, or the address %s in place of %s", name, got.Host, s.urls[name].Host)
		}
	}
	awaitInstances(restored.T, s.account, 3)
	if secrets := strings.Fields(restored.kubectl("get", "secrets", "-o=name")); len(secrets) != 4 {
		restored.Errorf("two proxies have the Secrets %v", secrets)
	}
	restored.await("work/config", reasonOf("Ready")+" "+reasonOf("AwaitingTakeOver"), "Healthy Restored")
	restored.await("proxyprovider/local", reasonOf("AwaitingTakeOver"), "Restored")
	restored.await("provreq/done", reasonOf("Failed"), "CapacityIsNotFound")
	restored.await("provreq/train", reasonOf("Accepted"), "Accepted")
	restored.await("budget/team", usage, "2 4")
	for _, kind := range []string{"clusterusagerecord/", "usagerecord/"} {
		restored.await(kind+s.record, "{.spec.days[*].rows[*].name}", ".*crawler.*")
	}
	// The restored Budget has another UID, and so a record of its own.
	restored.await("clusterusagerecords", "{.items[*].spec.budget}", "team( team)+")
	s.wantOriginalIntact(original)
}

func (s *story) wantOriginalIntact(original site) {
	original.Helper()
	for name, u := range s.urls {
		if !serves(u) {
			original.Errorf("the original's proxy %s does not work any more", name)
		}
	}
	if objects := memberObjects(original); objects != s.objects {
		original.Errorf("the member's objects went from %s to %s", s.objects, objects)
	}
}

// copyAsAnotherTenant goes as far as to put the rival's namespace into the records.
func (s *story) copyAsAnotherTenant(original, restored site) {
	for _, object := range []string{"proxy/crawler", "work/config"} {
		copied := strings.NewReplacer(`"team"`, `"rival"`, `\"team\"`, `\"rival\"`).Replace(restored.kubectl("get", object, "-o=json"))
		harness.Contains(restored, restored.pipe(copied, "create", "--as=alice", "-f", "-"), "only an administrator may restore it")
	}
	if u := restored.proxyURL("rival", "crawler"); u.Host == s.urls["crawler"].Host || u.User.String() == s.urls["crawler"].User.String() {
		restored.Error("the copy has the address or the login of the Proxy that it was copied from")
	}
	restored.await("work/config", reasonOf("Ready"), "NotOwned", "-n", "rival")
	claim := "usher.dev/origin=" + restored.get("work/config", originAnnotation)
	harness.Contains(restored, restored.Refused(restored, "", "annotate", "--as=alice", "-n", "rival", "work/config", "--overwrite", claim), "only an administrator")
	restored.kubectl("delete", "--as=alice", "-n", "rival", "proxy/crawler", "work/config", "--timeout=1m")
	s.wantOriginalIntact(original)
}

func (s *story) changeTheClone(original, restored site) {
	restored.kubectl("delete", "proxy/spare", "--timeout=1m")
	restored.kubectl("patch", "work/config", "--type=json", "-p",
		`[{"op": "replace", "path": "/spec/manifests/0/data/rate", "value": "slow"}, {"op": "remove", "path": "/spec/manifests/1"}]`)
	restored.await("work/config", `{.status.conditions[?(@.type=="Applied")].message}`, ".*differs.*kubectl annotate memberclusters.usher.dev/east usher.dev/take-over=true")
	s.wantOriginalIntact(original)
}

func (s *story) stopTheOriginal(original, _ site) {
	asTenant := []string{"patch", "--as=alice", "-n", "team", "proxy/late", "--type=merge", "-p"}
	harness.Contains(original, original.Refused(original, "", append(asTenant, removeFinalizers)...), "only an administrator may remove")
	original.pipe(proxy("late"), "replace", "--as=alice", "-f", "-")
	original.await("proxy/late", "{.metadata.finalizers[0]} "+originAnnotation, "usher.dev/proxy-instance .+")

	must(original, original.Usher.Stop(original.Context()))
	harness.Contains(original, original.Refused(original, "", append(asTenant, removeFinalizers)...), "failed calling webhook")
	original.pipe("", append(asTenant, `{"metadata": {"finalizers": ["usher.dev/proxy-instance", "example.com/hold"]}}`)...)
	original.pipe("", append(asTenant, `{"metadata": {"finalizers": ["usher.dev/proxy-instance"]}}`)...)
	original.kubectl("patch", "proxy/late", "--type=merge", "-p", removeFinalizers)
}

func (s *story) takeOver(member, restored site) {
	uid := member.get("configmap/settings", "{.metadata.uid}", "-n", "remote")
	restored.followGuide("Take over", s.dir)
	awaitInstances(restored.T, s.account, 1)
	if !serves(s.urls["crawler"]) {
		restored.Error("the proxy that was restored does not work any more")
	}
	restored.await("proxyprovider/local", reasonOf("AwaitingTakeOver")+`{.metadata.annotations.usher\.dev/take-over}`, "")
	restored.await("work/config", reasonOf("Ready")+reasonOf("AwaitingTakeOver"), "Healthy")
	member.await("configmap/settings", `{.metadata.uid} {.data.rate} {.metadata.labels.usher\.dev/work-uid}`,
		uid+" slow "+restored.get("work/config", "{.metadata.uid}"), "-n", "remote")

	restored.kubectl("delete", "proxy/crawler", "work/config", "--timeout=1m")
	awaitInstances(restored.T, s.account, 0)
	if left := memberObjects(member) + restored.kubectl("get", "secrets", "-o=name"); left != "" {
		restored.Errorf("these are left: %s", left)
	}
}

// drain has no kubelet, so the pods never run, and go at once only with no grace period.
func (*story) drain(_, restored site) {
	room := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("4Gi"), "nvidia.com/gpu": resource.MustParse("4")}
	awaitPodsOn := func(node string) {
		controlplane.Eventually(restored, func() error {
			if got := restored.get("pods", "{.items[*].spec.nodeName}", "-A"); got != node+" "+node {
				return fmt.Errorf("the pods are on %q, want two on %s", got, node)
			}
			return nil
		})
	}
	must(restored, restored.AddNode(restored.Context(), "first", room, nil))
	restored.pipe(`---
{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: pods}, spec: {type: Kubernetes}}
---
{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: pod, namespace: rival}, spec: {provider: pods}}`, "create", "-f", "-")
	awaitPodsOn("first")
	must(restored, restored.AddNode(restored.Context(), "second", room, nil))

	// A placeholder from an earlier release has no controller.
	restored.kubectl("patch", "-n", "usher-reservations", "--type=merge", "-p", `{"metadata": {"ownerReferences": null}}`,
		"pod/"+restored.get("pods", "{.items[0].metadata.name}", "-n", "usher-reservations"))
	const evictable = `{.items[0].metadata.ownerReferences[0].kind} {.items[0].metadata.annotations.cluster-autoscaler\.kubernetes\.io/safe-to-evict}`
	restored.await("pods", evictable, "Namespace false", "-n", "usher-reservations")
	restored.await("pods", evictable, "Namespace true", "-n", "usher-proxies")

	restored.kubectl("drain", "first", "--grace-period=0", "--timeout=1m")
	awaitPodsOn("second")
	restored.await("provreq/train", reasonOf("Provisioned"), "CapacityReserved")
}

func (*story) restoreAStatus(_, restored site) {
	restored.kubectl("patch", "budget/team", "--subresource=status", "--type=merge", "-p",
		`{"status": {"used": {"usher.dev/proxies": "3"}, "countedVersions": {"proxies": "90000000", "namespaces": "90000000"}}}`)
	restored.await("budget/team", usage, "0 4")
}

func (s *story) restoreASnapshot(_, restored site) {
	restored.pipe(proxy("crawler"), "create", "-f", "-")
	before := restored.proxyURL("team", "crawler")
	restored.await("budget/team", usage, "1 4")
	snapshot := filepath.Join(restored.TempDir(), "etcd")
	must(restored, restored.SaveEtcd(snapshot))

	restored.kubectl("delete", "secret", "proxy-credentials-"+restored.get("proxy/crawler", "{.metadata.uid}"))
	restored.await("proxy/crawler", "{.status.attempt} "+reasonOf("Ready"), "2 Running")
	restored.pipe(proxy("later"), "create", "-f", "-")
	restored.await("budget/team", usage, "2 4")
	must(restored, restored.RestoreEtcd(restored.Context(), snapshot))

	controlplane.Eventually(restored, func() error {
		if !restored.Usher.Exited() {
			return errors.New("the process goes on with its caches")
		}
		return nil
	})
	harness.Contains(restored, restored.Usher.Output(), "went back from resource version")
	must(restored, restored.Usher.Restart(restored.Context()))
	// The second instance has credentials that the snapshot does not know.
	restored.await("proxy/crawler", "{.status.attempt} "+reasonOf("Ready"), "3 Running")
	if after := restored.proxyURL("team", "crawler"); after.User.String() != before.User.String() || !serves(after) {
		restored.Error("the proxy does not serve the login that it had in the snapshot")
	}
	restored.kubectl("delete", "proxy/crawler", "--timeout=1m")
	restored.await("budget/team", usage, "0 4")
	restored.kubectl("delete", "proxyprovider/local", "--timeout=1m")
	awaitInstances(restored.T, s.account, 0)
}
