package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// reports follows the test of the status, which leaves 51 ConfigMaps and a Secret that break a rule.
func (f auditFixture) reports(t *testing.T) {
	f.cluster.Enforce(t, f.digits)
	f.cluster.Enforce(t, f.leaky)
	f.awaitAudit(t)
	if err := harness.InstallReportCRDs(t.Context(), f.cluster.ControlPlane); err != nil {
		t.Fatal(err)
	}
	own := "namespaces/" + f.ns + "/reports/usher"
	report, text := f.awaitReport(t, own, 52)
	harness.Lacks(t, text, "hunter2", "aHVudGVy")
	first := report.Results[0]
	equal(t, "the first result", fmt.Sprint(first.Source, " ", first.Subjects[0].Name, " ", first.Subjects[0].UID, " ", first.Description),
		"usher c010 "+f.cluster.Run(t, "", "get", "-n", f.ns, "configmap/c010", "-o=jsonpath={.metadata.uid}")+" data.last: ends in 0")

	f.cluster.Enforce(t, policyOn(f.ns, "namespaces", "/namespaces", "  validationActions: [Audit]\n"+denyAll))
	clusterReport, _ := f.awaitReport(t, "clusterreports/usher", 1)
	equal(t, "the cluster-scoped object", clusterReport.Results[0].Subjects[0].Name, f.ns)

	f.cluster.Usher.Kill()
	writes := f.reportWrites(t)
	if err := f.cluster.Usher.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.awaitAudit(t)
	equal(t, "the writes after a restart", f.reportWrites(t), writes)

	f.cluster.Run(t, "", "delete", "policies.usher.dev", f.ns+"-namespaces", f.ns+"-leaky")
	f.awaitReport(t, own, 51)
	controlplane.Eventually(t, func() error {
		if output, _ := f.cluster.Kubectl(t.Context(), "", "get", "--raw", reportsPath+"clusterreports/usher"); !strings.Contains(output, "NotFound") {
			return fmt.Errorf("the empty ClusterReport is not gone: %s", output)
		}
		return nil
	})

	f.cluster.Run(t, "", "delete", "crd", "reports.openreports.io", "clusterreports.openreports.io")
	f.awaitAudit(t)
	if err := harness.InstallReportCRDs(t.Context(), f.cluster.ControlPlane); err != nil {
		t.Fatal(err)
	}
	f.awaitReport(t, own, 51)
}

const reportsPath = "/apis/openreports.io/v1alpha1/"

func (f auditFixture) awaitReport(t *testing.T, path string, failures int) (report openreports.Report, text string) {
	t.Helper()
	controlplane.Eventually(t, func() (err error) {
		report = openreports.Report{}
		text, err = f.cluster.Kubectl(t.Context(), "", "get", "--raw", reportsPath+path)
		if err = errors.Join(err, json.Unmarshal([]byte(text), &report)); err != nil || report.Summary.Fail != failures || len(report.Results) != failures {
			return errors.Join(err, fmt.Errorf("want %d failures in %s", failures, text))
		}
		return nil
	})
	return report, text
}

var (
	auditTime    = regexp.MustCompile(`(?m)^usher_audit_timestamp_seconds [1-9].*`)
	reportWrites = regexp.MustCompile(`(?m)^apiserver_request_total\{.*group="openreports.io".*verb="(POST|PUT|PATCH|APPLY|DELETE)".*`)
)

// awaitAudit returns once another audit has ended.
func (f auditFixture) awaitAudit(t *testing.T) {
	t.Helper()
	var seen string
	controlplane.Eventually(t, func() error {
		metrics, err := harness.Fetch(t.Context(), "http://"+f.cluster.Usher.MetricsAddress+"/metrics")
		last := auditTime.FindString(metrics)
		if seen != "" && last != "" && last != seen {
			return nil
		}
		seen = last
		return errors.Join(err, errors.New("no audit has ended"))
	})
}

// reportWrites is the API server's count, which also has the writes that changed nothing.
func (f auditFixture) reportWrites(t *testing.T) string {
	t.Helper()
	lines := reportWrites.FindAllString(f.cluster.Run(t, "", "get", "--raw", "/metrics"), -1)
	if len(lines) == 0 {
		t.Fatal("the API server counted no write of a report")
	}
	return strings.Join(lines, "\n")
}
