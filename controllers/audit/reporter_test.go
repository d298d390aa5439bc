package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/managed"
	"github.com/usher-k8s/usher/test/fixture"
)

// reportHarness is a harness whose cluster has the CRDs of reports.
type reportHarness struct {
	*harness
	discovery crds
	reports   client.WithWatch
	// written has a line for each write of a report.
	written []string
}

// crds serves the kinds of report that it has.
type crds struct {
	*cluster
	kinds []string
}

func (c *crds) ServerResourcesForGroupVersion(string) (*metav1.APIResourceList, error) {
	if len(c.kinds) == 0 {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, "")
	}
	list := &metav1.APIResourceList{}
	for _, kind := range c.kinds {
		list.APIResources = append(list.APIResources, metav1.APIResource{Kind: kind})
	}
	return list, nil
}

func newReportHarness(t *testing.T, objects ...string) *reportHarness {
	h, scheme := &reportHarness{harness: newHarness(t, objects...)}, runtime.NewScheme()
	h.must(openreports.Install(scheme))
	h.discovery, h.reports = crds{h.cluster, []string{reportKind, clusterReportKind}}, fake.NewClientBuilder().WithScheme(scheme).Build()
	h.restart()
	return h
}

// restart leaves the auditor with nothing that it remembered.
func (h *reportHarness) restart() {
	note := func(verb string, o client.Object) { h.written = append(h.written, verb+" "+o.GetNamespace()) }
	h.auditor = &auditor{Options: h.auditor.Options, client: h.auditor.client, live: h.cluster, clock: h.clock}
	h.auditor.reporter = &reporter{discovery: &h.discovery, client: interceptor.NewClient(h.reports, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.CreateOption) error {
			note("create", o)
			return c.Create(ctx, o, options...)
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.UpdateOption) error {
			note("update", o)
			return c.Update(ctx, o, options...)
		},
		Delete: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.DeleteOption) error {
			note("delete", o)
			return c.Delete(ctx, o, options...)
		},
	})}
}

// poll lets time pass, and requires the writes of the poll that follows.
func (h *reportHarness) poll(after time.Duration, want ...string) {
	h.Helper()
	h.written = nil
	h.clock.Step(after)
	h.must(h.auditor.auditWhatIsDue(h.Context()))
	h.equal(want, h.written)
}

func (h *reportHarness) equal(want, got any) {
	h.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		h.Errorf("(-want +got):\n%s", diff)
	}
}

func (h *reportHarness) report(namespace string) *openreports.Report {
	h.Helper()
	report := &openreports.Report{}
	h.must(h.reports.Get(h.Context(), client.ObjectKey{Namespace: namespace, Name: source}, report))
	return report
}

func lines(report *openreports.Report) (lines []string) {
	for _, r := range report.Results {
		lines = append(lines, fmt.Sprintf("%s %s %s by %s/%s: %s", r.Result, r.Subjects[0].Kind, r.Subjects[0].Name, r.Policy, r.Rule, r.Description))
	}
	return lines
}

func in(namespace, kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {namespace: %s, name: %s, uid: %[3]s-uid}, %s}", kind, namespace, name, rest)
}

func configMapInA(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}}
}

func TestAReportHasOnlyItsNamespacesFailures(t *testing.T) {
	h := newReportHarness(t, in("a", "ConfigMap", "bad", ""), in("a", "ConfigMap", "fine", ""), in("b", "ConfigMap", "bad-too", ""), in("c", "ConfigMap", "fine", ""))
	h.addPolicy("p", "configmaps", strings.Replace(notBad, "message:", "fieldPath: metadata.name, message:", 1))
	h.poll(0, "create a", "create b")
	report := h.report("a")
	h.equal([]openreports.ReportResult{{
		Source: "usher", Policy: "p", Rule: "good", Result: "fail", Scored: true, Description: "metadata.name: is bad", Timestamp: metav1.Timestamp{Seconds: start.Unix()},
		Subjects:   []corev1.ObjectReference{{APIVersion: "v1", Kind: "ConfigMap", Namespace: "a", Name: "bad", UID: "bad-uid"}},
		Properties: map[string]string{"field": "metadata.name"},
	}}, report.Results)
	h.equal(openreports.ReportSummary{Fail: 1}, report.Summary)
}

const otherMaps = "lookups: [{name: maps, apiVersion: v1, kind: ConfigMap, namespace: other}], "

func TestResultsAndMessages(t *testing.T) {
	const quoting = `validations: [{name: r, expression: "false", messageExpression: "string(object.data.key)", message: plain}]`
	const failing = `validations: [{name: r, expression: "object.data[object.data.key] == ''"}]`
	const params = `paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {namespace: other, selector: {}}, `
	for name, c := range map[string]struct {
		resource, fields string
		want             []string
	}{
		"a message may quote the object": {"configmaps", quoting, []string{"fail ConfigMap x by p/r: dmFsdWU="}},
		"a policy that warns":            {"configmaps", "validationActions: [Warn], " + quoting, []string{"warn ConfigMap x by p/r: dmFsdWU="}},
		"a policy that audits":           {"configmaps", "validationActions: [Audit], " + quoting, []string{"fail ConfigMap x by p/r: dmFsdWU="}},
		"an error":                       {"configmaps", failing, []string{"error ConfigMap x by p/r: could not be evaluated: no such key: dmFsdWU="}},
		"no message quotes a Secret":     {"secrets", quoting, []string{"fail Secret x by p/r: plain"}},
		"nor does an error":              {"secrets", failing, []string{"error Secret x by p/r: could not be evaluated; usher audit says why"}},
		"no message quotes a look-up": {
			"configmaps", otherMaps + `validations: [{name: r, expression: "false", messageExpression: "string(lookups.maps.list()[0].data.key)", message: plain}]`,
			[]string{"fail ConfigMap x by p/r: plain"},
		},
		"no message quotes a parameter": {
			"configmaps", params + `validations: [{name: r, expression: "object.metadata.namespace != 'a'", messageExpression: "string(params.data.key)"}]`,
			[]string{"fail ConfigMap x by p/r: breaks this rule; usher audit says why"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			const data = "data: {key: dmFsdWU=}"
			h := newReportHarness(t, in("a", "ConfigMap", "x", data), in("a", "Secret", "x", data), in("other", "ConfigMap", "one", "data: {key: one}"), in("other", "ConfigMap", "two", "data: {key: two}"))
			h.addPolicy("p", c.resource, c.fields)
			h.must(h.auditor.auditWhatIsDue(t.Context()))
			h.equal(c.want, lines(h.report("a")))
		})
	}
}

func TestAReportIsWrittenOnlyOnChange(t *testing.T) {
	h := newReportHarness(t, in("a", "ConfigMap", "bad", ""), in("b", "ConfigMap", "bad", ""))
	p := h.addPolicy("p", "configmaps", notBad)
	h.poll(0, "create a", "create b")
	h.poll(time.Second)
	h.equal(1, h.cluster.walks)
	h.poll(interval)
	h.restart()
	h.poll(time.Second)
	h.equal(3, h.cluster.walks)

	labelled := h.report("a")
	labelled.Labels["team"] = "a"
	h.must(h.reports.Update(t.Context(), labelled))
	h.must(h.cluster.store.Create(t.Context(), configMapInA("bad-too")))
	h.poll(interval, "update a")
	report := h.report("a")
	h.equal([]any{start.Unix(), h.clock.Now().Unix(), "a"}, []any{report.Results[0].Timestamp.Seconds, report.Results[1].Timestamp.Seconds, report.Labels["team"]})

	other := h.addPolicy("other", "configmaps", `validations: [{name: r, expression: "object.metadata.name != 'bad-too'", message: too}]`)
	h.poll(time.Second, "update a")
	h.equal([]string{"fail ConfigMap bad by p/good: is bad", "fail ConfigMap bad-too by other/r: too", "fail ConfigMap bad-too by p/good: is bad"}, lines(h.report("a")))
	h.must(h.auditor.client.Delete(t.Context(), p))
	h.poll(time.Second, "update a", "delete b")
	h.must(h.auditor.client.Delete(t.Context(), other))
	h.poll(time.Second, "delete a")
}

func TestReportsStartWhenTheirCRDAppears(t *testing.T) {
	h := newReportHarness(t, in("a", "ConfigMap", "bad", ""))
	h.discovery.kinds = nil
	h.addPolicy("p", "configmaps", notBad)
	h.poll(0)
	h.discovery.kinds = []string{clusterReportKind}
	h.poll(discoveryInterval)
	h.discovery.kinds = []string{reportKind}
	h.poll(discoveryInterval, "create a")
}

func TestReportsFollowACRDThatIsDiscoveredBeforeItIsServed(t *testing.T) {
	h := newReportHarness(t, in("a", "ConfigMap", "bad", ""))
	h.addPolicy("p", "configmaps", notBad)
	serving := h.auditor.reporter.client
	h.auditor.reporter.client = interceptor.NewClient(h.reports, interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return apierrors.NewNotFound(schema.GroupResource{}, "")
		},
	})
	h.poll(0)
	h.auditor.reporter.client = serving
	h.poll(discoveryInterval, "create a")
}

func TestAnotherToolsReportIsLeftAlone(t *testing.T) {
	h := newReportHarness(t, in("a", "ConfigMap", "bad", ""), in("b", "ConfigMap", "bad", ""))
	for _, metadata := range []metav1.ObjectMeta{
		{Namespace: "a", Name: source}, {Namespace: "c", Name: source}, {Namespace: "c", Name: "copy", Labels: managed.Labels()},
	} {
		h.must(h.reports.Create(t.Context(), &openreports.Report{ObjectMeta: metadata, Source: "other"}))
	}
	h.addPolicy("p", "configmaps", notBad)
	if err := h.auditor.auditWhatIsDue(t.Context()); !errors.Is(err, errNotOwn) {
		t.Errorf("the error is %v", err)
	}
	h.equal([]string{"create a", "create b"}, h.written)
	h.equal([]string{"other", source}, []string{h.report("a").Source, h.report("b").Source})
	h.poll(time.Second)
	h.equal(1, h.cluster.walks)
}

func TestAKindThatCannotBeListedKeepsItsFindings(t *testing.T) {
	h := newReportHarness(t, in("a", "ConfigMap", "bad", ""), in("a", "Secret", "bad", ""), in("b", "Secret", "bad", ""))
	p := h.addPolicy("p", "configmaps, secrets", notBad)
	h.poll(0, "create a", "create b")
	before := h.report("b")

	h.cluster.listErr, h.cluster.unlistable = fixture.ErrAway, "SecretList"
	h.must(h.cluster.store.Delete(t.Context(), configMapInA("bad")))
	h.restart()
	h.poll(time.Second, "update a", "update b")
	h.equal([]string{"fail Secret bad by p/good: is bad"}, lines(h.report("a")))
	h.equal(before.Results, h.report("b").Results)
	h.equal(map[string]string{outdatedAnnotation: "Secret"}, h.report("b").Annotations)
	h.poll(interval)

	h.cluster.listErr = nil
	h.poll(interval, "update a", "update b")
	h.equal(0, len(h.report("b").Annotations))

	h.cluster.listErr = fixture.ErrAway
	h.addPolicy("other", "secrets", notBad)
	h.must(h.auditor.client.Delete(t.Context(), p))
	h.poll(time.Second, "delete a", "delete b")
}

func TestAPolicyWhoseLookupFailsKeepsItsFindingsAndNoOthers(t *testing.T) {
	h := newReportHarness(t, in("a", "ConfigMap", "bad", ""))
	h.addPolicy("looks", "configmaps", otherMaps+`validations: [{name: r, expression: "lookups.maps.list().size() > 0", message: none}]`)
	h.addPolicy("p", "configmaps", notBad)
	h.poll(0, "create a")

	h.cluster.lookupErr = fixture.ErrAway
	h.must(errors.Join(h.cluster.store.Delete(t.Context(), configMapInA("bad")), h.cluster.store.Create(t.Context(), configMapInA("bad-too"))))
	h.poll(interval, "update a")
	h.equal([]string{"fail ConfigMap bad by looks/r: none", "fail ConfigMap bad-too by p/good: is bad"}, lines(h.report("a")))
}

// many returns findings about count objects of a kind.
func many(count int, kind string, result openreports.Result, controller, message string) (findings []finding) {
	for i := range count {
		s := subject{kind: schema.GroupKind{Kind: kind}, version: "v1", name: fmt.Sprintf("o%04d", i), controller: controller}
		findings = append(findings, finding{subject: s, policy: "p", result: result, message: message})
	}
	return findings
}

func TestAFullReportKeepsWhatMattersAndTheTotals(t *testing.T) {
	policies := []v1alpha1.Policy{{ObjectMeta: metav1.ObjectMeta{Name: "p"}}}
	h, c := &reportHarness{harness: &harness{T: t}}, newCollection(policies)
	c.add("a", many(10, "ConfigMap", warned, "", ""))
	c.add("a", many(maxResults+100, "Pod", failed, "ReplicaSet/web", ""))
	c.add("a", many(1, "Service", failed, "", ""))
	report := c.revise(newReport("a"), start)
	h.equal([]any{maxResults, "Service"}, []any{len(report.Results), report.Results[0].Subjects[0].Kind})
	h.equal(openreports.ReportSummary{Fail: maxResults + 101, Warn: 10}, report.Summary)
	h.equal(`{"ConfigMap":{"warn":10},"Pod":{"fail":101}}`, report.Annotations[omittedAnnotation])

	// The list of pods fails after its first page.
	c = newCollection(policies)
	c.add("a", many(5, "Pod", failed, "ReplicaSet/web", ""))
	c.missed.Insert(schema.GroupKind{Kind: "Pod"})
	h.equal(openreports.ReportSummary{Fail: maxResults + 100}, c.revise(report, start).Summary)
}

func TestReportsAreBoundedInBytes(t *testing.T) {
	// JSON takes six bytes for each of these characters.
	long, c := many(45, "Pod", failed, "", strings.Repeat("<", 2*maxText)), newCollection(nil)
	c.add("small", long[:2])
	const namespaces = maxTotalBytes/maxReportBytes + 10
	for i := range namespaces {
		c.add(fmt.Sprint(i), long)
		if bytes := c.pages[fmt.Sprint(i)].bytes; bytes > maxReportBytes {
			t.Fatalf("a page has %d bytes", bytes)
		}
	}
	total := 0
	for i := range namespaces {
		report := c.revise(newReport(fmt.Sprint(i)), start)
		encoded, _ := json.Marshal(report.Results)
		if total += len(encoded); len(encoded) > maxReportBytes || len(report.Results) == 0 || report.Summary.Fail != len(long) {
			t.Fatalf("a report has %d results in %d bytes, and the summary %+v", len(report.Results), len(encoded), report.Summary)
		}
	}
	if small := c.revise(newReport("small"), start); total > maxTotalBytes || len(small.Results) != 2 {
		t.Errorf("the reports have %d bytes, and the small one %d results", total, len(small.Results))
	}
}
