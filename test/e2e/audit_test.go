package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// storedObjects is more than two pages of objects, of which every tenth breaks the rule digits.
const storedObjects = 520

type auditFixture struct {
	cluster           *harness.Cluster
	ns, digits, leaky string
}

func (f auditFixture) audit(t *testing.T, args ...string) (string, int) {
	t.Helper()
	return usher(t, append([]string{"audit", "--kubeconfig", f.cluster.Kubeconfig}, args...)...)
}

func TestAudit(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, controlplane.Options{}, "--audit-interval=1s", "--exempt-namespaces=listed")
	ns := cluster.NewNamespace(t)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range storedObjects {
		object := harness.Object(t, ns, configMap(fmt.Sprintf("c%03d", i), fmt.Sprintf("last: '%d'", i%10)))
		group.Go(func() error { return cluster.Client.Create(t.Context(), object) })
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	cluster.Create(t, ns, deployment("web", "other/a", 1))
	cluster.Create(t, ns, "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2-hunter2}}")
	digits := policyOn(ns, "digits", "/configmaps", `  validations: [{name: r, expression: "object.data.last != '0'", message: ends in 0, fieldPath: data.last}]`)
	leaky := policyOn(ns, "leaky", "/secrets", `  validations: [{expression: "false", messageExpression: object.data.password}]`)

	f := auditFixture{cluster, ns, digits, leaky}
	t.Run("previews a policy that is not installed", f.preview)
	t.Run("has every format, and none shows a Secret", f.formats)
	t.Run("sums up in the status and the metrics", f.status)
	t.Run("writes reports once their CRDs are installed", f.reports)
}

func (f auditFixture) preview(t *testing.T) {
	if output, status := f.audit(t); status != 2 || !strings.Contains(output, "there is no policy") {
		t.Errorf("with no policy: got status %d:\n%s", status, output)
	}
	output, status := f.audit(t, "--policies", file(t, f.digits), "-o", "json")
	var found report.JSON
	if err := json.Unmarshal([]byte(output), &found); err != nil || status != 1 {
		t.Fatalf("got status %d, %v:\n%s", status, err, output)
	}
	for i, result := range found.Results {
		if result.Name != fmt.Sprintf("c%03d", i) || result.Allowed != (i%10 != 0) {
			t.Fatalf("result %d is %+v", i, result)
		}
	}
	equal(t, "results", fmt.Sprint(len(found.Results)), fmt.Sprint(storedObjects))

	output, _ = f.audit(t, "--policies", file(t, policyOn(f.ns, "images", "/pods", trustedImages)), "-n", f.ns)
	harness.Contains(t, output, "denied: Deployment "+f.ns+"/web: spec.template.spec: use a trusted image")
	if output, status := f.audit(t, "--policies", file(t, f.digits), "-n", "default"); status != 0 {
		t.Errorf("in another namespace: got status %d:\n%s", status, output)
	}
	f.cluster.Run(t, "", "create", "namespace", "listed")
	f.cluster.Create(t, "listed", configMap("c", ""))
	if output, status := f.audit(t, "--policies", file(t, policyOn("listed", "no", "/configmaps", denyAll))); status != 0 {
		t.Errorf("in a namespace that the installation exempts: got status %d:\n%s", status, output)
	}
	output, _ = f.audit(t, "--policies", file(t, policyOn(f.ns, "typo", "/configmap", denyAll)))
	harness.Contains(t, output, `can match nothing: "configmap" is no resource; write "configmaps"`)
}

func (f auditFixture) formats(t *testing.T) {
	for _, format := range report.FormatNames() {
		output, status := f.audit(t, "--policies", file(t, f.leaky), "-o", format)
		if status != 1 || !strings.Contains(output, "(hidden)") || strings.Contains(output, "hunter2") || strings.Contains(output, "aHVudGVy") {
			t.Errorf("%s: got status %d:\n%s", format, status, output)
		}
	}
}

func (f auditFixture) status(t *testing.T) {
	f.cluster.Enforce(t, f.digits)
	f.cluster.Enforce(t, f.leaky)
	await := func(name string, violations int64) (p v1alpha1.Policy) {
		t.Helper()
		controlplane.Eventually(t, func() error {
			err := f.cluster.Client.Get(t.Context(), client.ObjectKey{Name: f.ns + "-" + name}, &p)
			if err == nil && (p.Status.Audit == nil || p.Status.Audit.Violations != violations) {
				err = fmt.Errorf("the audit is %+v, want %d violations", p.Status.Audit, violations)
			}
			return err
		})
		return p
	}
	result := await("digits", storedObjects/10).Status.Audit
	if result.Checked != storedObjects || !cmp.Equal(result.Rules, []v1alpha1.RuleAudit{{Name: "r", Violations: storedObjects / 10}}) {
		t.Errorf("got %+v", result)
	}
	settled := await("leaky", 1)
	if status := f.cluster.Run(t, "", "get", "policies.usher.dev", f.ns+"-digits", "-o", "jsonpath={.status}"); strings.Contains(status, "c000") || strings.Contains(status, "ends in") {
		t.Errorf("the status tells of an object: %s", status)
	}
	if output, status := f.audit(t, "-A"); status != 1 || !strings.Contains(output, "521 objects: 468 admitted, 53 denied") {
		t.Errorf("with the installed policies: got status %d:\n%s", status, output)
	}

	f.cluster.Run(t, "", "delete", "-n", f.ns, "configmap/c000")
	await("digits", storedObjects/10-1)
	equal(t, "the version of a policy whose result is the same", await("leaky", 1).ResourceVersion, settled.ResourceVersion)
	metrics, err := harness.Fetch(t.Context(), "http://"+f.cluster.Usher.MetricsAddress+"/metrics")
	if err != nil {
		t.Fatal(err)
	}
	harness.Contains(t, metrics, `usher_audit_violations{policy="`+f.ns+`-digits"} 51`)
}
