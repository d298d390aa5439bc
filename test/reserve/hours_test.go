package reserve

import (
	"fmt"
	"path/filepath"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// spendHours has an allowance that two workers use up in nine seconds.
func spendHours(p pool) {
	setHours := func(hours string) {
		p.apply(fmt.Sprintf(`apiVersion: usher.dev/v1alpha1
kind: Budget
metadata: {name: %s}
spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, hours: {timeZone: Asia/Tokyo, limits: {nvidia.com/gpu: %s}}}`, p.name, hours))
		p.kubectl("", "wait", "budget/"+p.name, "--for=condition=Ready", "--timeout=1m")
	}
	refuse := func(document string) string {
		return p.cluster.Refused(p.T, document, "-n", p.name, "apply", "-f", "-")
	}
	pod := func(more string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: " + p.podSpec(more) + "}"
	}

	setHours("40m")
	harness.Contains(p.T, refuse(pod("activeDeadlineSeconds: 60")), "needs 0.13 hours of nvidia.com/gpu, for 8 over 1m, and only 0.04 are left")
	p.apply(p.job("train", 2))
	p.kubectl("", "wait", "budget/"+p.name, `--for=jsonpath={.status.conditions[?(@.type=="HoursLow")].reason}=Spent`, "--timeout=1m")
	harness.Contains(p.T, refuse(pod("")), "of its 0.04 hours of nvidia.com/gpu; they come back at", "-01 00:00 JST")
	harness.Contains(p.T, refuse(p.job("next", 1)), "they come back at")
	p.await("train", 2, 0)

	p.kubectl("", "delete", "job", "train")
	controlplane.Eventually(p.T, func() error {
		var copies v1alpha1.UsageRecordList
		p.Must(p.cluster.Client.List(p.Context(), &copies, client.InNamespace(p.name)))
		for _, record := range copies.Items {
			if slices.ContainsFunc(record.Spec.Days[0].Rows, func(row v1alpha1.UsageRow) bool {
				return row.Kind == "Job" && row.Name == "train" && new(row.Used["nvidia.com/gpu"]).Value() >= 100
			}) {
				return nil
			}
		}
		return fmt.Errorf("the tenant's copies are %+v", copies.Items)
	})
	reportHours(p)
	setHours("1000")
	p.apply(pod(""))
	p.kubectl("", "delete", "budget", p.name)
	harness.Contains(p.T, p.usher(0, p.cluster.Kubeconfig, "usage", "--budget", p.name), "nvidia.com/gpu", "since deleted")
}

// usher returns all that a command prints.
func (p pool) usher(wantStatus int, kubeconfig string, args ...string) string {
	p.Helper()
	stdout, stderr, status := harness.Exec(p.T, "", append(args, "--kubeconfig", kubeconfig)...)
	if status != wantStatus {
		p.Fatalf("usher %q exits with %d, want %d:\n%s%s", args, status, wantStatus, stdout, stderr)
	}
	return stdout + stderr
}

// reportHours reads the Job's hours as an administrator, with the role for that, and as a tenant.
func reportHours(p pool) {
	p.kubectl("", "apply", "-f", filepath.Join(controlplane.Root(), "config", "default", "user-roles.yaml"))
	user := func(name string, binding ...string) string {
		_, kubeconfig, err := p.cluster.User(name)
		p.Must(err)
		p.kubectl("", slices.Concat([]string{"create"}, binding, []string{name, "--user", name})...)
		controlplane.Eventually(p.T, func() error {
			_, err := p.cluster.Kubectl(p.Context(), "", "auth", "can-i", "list", "usagerecords.usher.dev", "-n", p.name, "--as", name)
			return err
		})
		return kubeconfig
	}
	admin, finance, tenant := p.cluster.Kubeconfig, user("finance", "clusterrolebinding", "--clusterrole=usher-usage-reader"), user("tenant", "rolebinding", "--clusterrole=usher-viewer")

	harness.Contains(p.T, p.usher(0, admin, "usage", "--budget", p.name), "of 0.04", "(Asia/Tokyo), recorded through")
	harness.Contains(p.T, p.usher(0, admin, "status", "-n", p.name), "of 0.04, none left")
	all := p.usher(0, finance, "usage", "-o", "focus")
	harness.Contains(p.T, all, "namespace/"+p.name+"/Job/train")
	harness.Lacks(p.T, all, "you may not")

	own := p.usher(0, tenant, "usage", "-n", p.name, "--by", "workload", "-o", "csv")
	harness.Contains(p.T, own, ","+p.name+",Job,train,nvidia.com/gpu,,false,", "only the copies in namespace "+p.name)
	for _, elsewhere := range []string{"-A", "--namespace=default"} {
		harness.Contains(p.T, p.usher(2, tenant, "usage", elsewhere), "you may list neither")
	}
}
