package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func exception(name, policy, scope string, expires time.Time) string {
	return fmt.Sprintf("{apiVersion: usher.dev/v1alpha1, kind: PolicyException, metadata: {name: %s}, spec: {policy: %s, reason: test, expiresAt: %q, %s}}",
		name, policy, expires.UTC().Format(time.RFC3339), scope)
}

func TestExceptionsWaiveOnlyWhatTheyName(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns, tomorrow := cluster.NewNamespace(t), time.Now().Add(24*time.Hour)
	policy := policyOn(ns, "p", "/pods", trustedImages+`
  - {name: second, expression: "!has(object.spec.hostname)", message: no hostname}
  defaults: [{path: metadata.labels.seen, value: "yes"}]`)
	cluster.Enforce(t, policy)
	cluster.Create(t, "", exception(ns+"-elsewhere", ns+"-p", "namespaces: [other]", tomorrow))
	cluster.Create(t, "", exception(ns+"-whole", ns+"-p", "names: [free]", tomorrow))
	oneRule := exception(ns+"-web", ns+"-p", "rules: [trusted], names: ['web-*'], namespaces: ["+ns+"]", tomorrow)
	cluster.Create(t, "", oneRule)

	apply(t, ns, deployment("web", "other/a", 1))
	apply(t, ns, pod("web-abc", "other/a"))
	equal(t, "the default", field(t, ns, "pod/web-abc", ".metadata.labels.seen"), "yes")
	refuse(t, ns, pod("webhook", "other/a"))
	harness.Contains(t, refuse(t, ns, strings.Replace(pod("web-def", "other/a"), "restartPolicy", "hostname: h, restartPolicy", 1)), "1 violation\n  no hostname")
	harness.Contains(t, apply(t, ns, deployment("free", "other/a", 1)), `add "free-*" to the exception's names`)
	apply(t, ns, pod("free", "other/a"))
	equal(t, "the default of a waived policy", field(t, ns, "pod/free", ".metadata.labels.seen"), "")

	for name, want := range map[string]int{"web": 0, "api": 1} {
		if output, status := usher(t, "check", "-n", ns, "-p", file(t, policy+"\n---\n"+oneRule), file(t, deployment(name, "other/a", 1))); status != want {
			t.Errorf("usher check of %s: got status %d, want %d:\n%s", name, status, want, output)
		}
	}

	harness.Contains(t, apply(t, ns, exception("slips", ns+"-p", "rules: [trustd]", time.Now().Add(-time.Hour)), "--dry-run=server"),
		"is in the past", `no rule named "trustd"; did you mean "trusted"?`)
	refuse(t, ns, exception("unnamed", ns+"-p", "rules: ['validations[0]']", tomorrow))
}

func TestExceptionsExpireAndLeaveATrace(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "audit.log")
	cluster := harness.NewCluster(t, controlplane.Options{APIServerFlags: map[string]string{
		"audit-log-path": log,
		"audit-policy-file": file(t, `{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived],
  rules: [{level: Metadata, verbs: [create], resources: [{resources: [configmaps]}]}]}`),
	}})
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, policyOn(ns, "no", "/configmaps", denyAll))
	cluster.Enforce(t, policyOn(ns, "noted", "/configmaps", `
  validationActions: [Audit]
  validations: [{name: r, expression: "false", message: for the record}]
  auditAnnotations: [{key: name, valueExpression: "object.metadata.name"}]`))
	create := func() error {
		return cluster.Client.Create(t.Context(), harness.Object(t, ns, configMap("c", "")), client.DryRunAll)
	}

	waiver := cluster.Create(t, "", exception("for-now", ns+"-no", "", time.Now().Add(time.Hour)))
	if err := create(); err != nil {
		t.Fatalf("right after the exception was applied: %v", err)
	}
	controlplane.Eventually(t, func() error {
		events, err := os.ReadFile(log)
		for _, want := range []string{`validate.usher.dev/exceptions":"for-now"`, `/` + ns + `-noted.name":"c"`, `\"message\":\"for the record\"`} {
			if err == nil && !strings.Contains(string(events), want) {
				err = fmt.Errorf("no %s in the audit log:\n%s", want, events)
			}
		}
		return err
	})

	expires := time.Now().Add(3 * time.Second).Truncate(time.Second)
	cluster.Run(t, "", "patch", "policyexception", waiver.GetName(), "--type=merge", "-p", fmt.Sprintf(`{"spec":{"expiresAt":%q}}`, expires.UTC().Format(time.RFC3339)))
	controlplane.Eventually(t, func() error {
		if err := create(); !strings.Contains(fmt.Sprint(err), "not here") {
			return fmt.Errorf("want a denial: %w", err)
		}
		return nil
	})
	if time.Now().Before(expires) {
		t.Error("the exception stopped applying before it expired")
	}
}
