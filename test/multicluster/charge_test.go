package multicluster

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestATenantCannotLeaveGPUsRunningUncharged(t *testing.T) {
	tn := newTenant(t, west)
	tn.addClass()
	tn.addNodes(west, tn.name, 1)
	tn.limitGPUs(8)
	tn.awaitUsed(0)
	hub.Run(t, "", "create", "role", "works", "-n", tn.name, "--verb", "*", "--resource", "works.usher.dev")
	hub.Run(t, "", "create", "rolebinding", "works", "-n", tn.name, "--role", "works", "--user", tn.name)
	as := func(args ...string) []string { return append(args, "--as", tn.name, "-n", tn.name) }
	file := tn.file("train", tn.gpuJob("train", 1, ""))
	controlplane.Eventually(t, func() error {
		output, err := hub.Kubectl(t.Context(), strings.Replace(file, "spec: {", "spec: {deletionPolicy: Orphan, ", 1), as("create", "--dry-run=server", "-f", "-")...)
		if err == nil || !strings.Contains(output, "only an administrator may orphan") {
			return fmt.Errorf("a tenant's create gave %s", output)
		}
		return nil
	})
	hub.Run(t, file, as("create", "-f", "-")...)
	w := tn.work("train")
	tn.await(w, "Progressing: Applied/Progressing")
	pod := tn.podsOf("train", 1, tn.onItsClass)[0]

	const orphan = `{"spec": {"deletionPolicy": "Orphan"}}`
	patch := func(text string) []string {
		return []string{"patch", "work/train", "-n", tn.name, "--type", "merge", "-p", text}
	}
	harness.Contains(t, hub.Refused(t, "", as(patch(orphan)...)...), "only an administrator may orphan what it charges; use Delete (budget "+tn.name+")")
	hub.Run(t, "", patch(orphan)...)
	harness.Contains(t, hub.Refused(t, "", as("delete", "work/train", "--wait=false")...), "set Delete first")
	hub.Run(t, "", as(patch(`{"spec": {"deletionPolicy": "Delete"}}`)...)...)
	hub.Run(t, "", as("delete", "work/train", "--wait=false")...)

	// With no kubelet the pod stays terminating, as one that ignores its signal would.
	tn.podsOf("train", 1, func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil })
	harness.Contains(t, hub.Refused(t, "", as(patch(`{"metadata": {"finalizers": null}}`)...)...), "only an administrator may remove usher.dev/work-objects")
	hub.Run(t, "", "wait", "-n", tn.name, "work/train", "--for",
		`jsonpath={.status.conditions[?(@.type=="Ready")].message}=Job `+tn.name+"/train is not deleted yet: its pods are terminating")
	tn.awaitUsed(8)
	must(t, west.Client.Delete(t.Context(), &pod, client.GracePeriodSeconds(0)))
	tn.awaitGone(w)
	tn.awaitUsed(0)
}

func TestAScaledDownWorkloadGivesBackItsShare(t *testing.T) {
	tn := newTenant(t, east)
	tn.limitGPUs(8)
	tn.awaitUsed(0)
	workload := func(kind, replicas string) string {
		return `{apiVersion: apps/v1, kind: ` + kind + `, metadata: {name: api}, spec: {` + replicas + `selector: {matchLabels: {app: api}},
  template: {metadata: {labels: {app: api}}, spec: {containers: [{name: main, image: api, resources: {limits: {nvidia.com/gpu: 2}}}]}}}}`
	}
	harness.Contains(t, hub.Refused(t, tn.file("api", workload("DaemonSet", "")), "apply", "-f", "-"), "spec.manifests[0].kind: has no maximum to charge")
	tn.apply("api", workload("Deployment", "replicas: 4, "))
	tn.await(tn.work("api"), "Progressing: Applied/Progressing", `"replicas":4`)
	tn.awaitUsed(8)
	hub.Run(t, "", "patch", "work/api", "-n", tn.name, "--type", "merge", "-p", `{"spec": {"suspend": true}}`)
	tn.apply("api", workload("Deployment", "replicas: 1, "))
	tn.await(tn.work("api"), "Suspended: Suspended/Progressing")
	tn.awaitUsed(8)
	hub.Run(t, "", "patch", "work/api", "-n", tn.name, "--type", "merge", "-p", `{"spec": {"suspend": false}}`)
	tn.awaitUsed(2)
}
