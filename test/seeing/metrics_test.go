package seeing

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// It is not parallel, because it stops every Local proxy.
func TestEachMetricThatIsNamedIsExported(t *testing.T) {
	controlplane.UseShared(t)
	exerciseAdmission(t)
	exerciseProxies(t)
	exerciseMembers(t)

	api, err := kubernetes.NewForConfig(hub.Config)
	if err != nil {
		t.Fatal(err)
	}
	theirs, err := api.RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	apiServer := parseMetrics(t, string(theirs))
	maps.DeleteFunc(apiServer, func(name string, _ family) bool { return !strings.HasPrefix(name, "apiserver_") })

	queries, reference := readQueries(t), readReference(t, "usher_")
	controlplane.Eventually(t, func() error {
		ours, err := harness.Fetch(t.Context(), "http://"+hub.Usher.MetricsAddress+"/metrics")
		if err != nil {
			return err
		}
		exported := parseMetrics(t, ours)
		maps.Copy(exported, apiServer)
		errs := exported.checkReference(reference)
		for _, q := range queries {
			errs = append(errs, exported.checkQuery(q)...)
		}
		return errors.Join(errs...)
	})
}

func exerciseAdmission(t *testing.T) {
	t.Helper()
	ns := hub.NewNamespace(t)
	hub.Create(t, "", strings.Replace(budgetOn(ns), "limits:", "hours: {limits: {example.com/gpu: 100}}, limits:", 1))
	hub.Create(t, "", fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: %[1]s}, spec: {resourceName: example.com/%[1]s}}`, ns))
	hub.Enforce(t, policyOn(ns, "configmaps", `{expression: "object.data.size == 'small'"}`))
	hub.Refused(t, "", "-n", ns, "create", "configmap", "breaks", "--from-literal=size=large")
	hub.Refused(t, "", "-n", ns, "create", "configmap", "fails")
	sendBadReview(t, hub.Usher)

	// This webhook lacks Usher's CA, so the API server's calls to it fail.
	hub.Create(t, "", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s},
  webhooks: [{name: broken.validate.usher.dev, clientConfig: {url: "https://%[2]s/validate"}, sideEffects: None, admissionReviewVersions: [v1],
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}]}]}`, ns, hub.Usher.WebhookAddress))
	controlplane.Eventually(t, func() error {
		err := hub.Client.Create(t.Context(), harness.Object(t, ns, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}"), client.DryRunAll)
		if err == nil {
			return errors.New("the broken webhook is not called yet")
		}
		return nil
	})
}

func exerciseProxies(t *testing.T) {
	t.Helper()
	ns := hub.NewNamespace(t)
	hub.Create(t, "", `{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: local}, spec: {type: Local}}`)
	hub.Create(t, ns, `{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: lost}, spec: {provider: local}}`)
	hub.Run(t, "", "-n", ns, "wait", "proxy/lost", "--for=condition=Ready", "--timeout=2m")
	if err := local.StopAll(t.Context(), proxyDir); err != nil {
		t.Fatal(err)
	}

	hub.Create(t, harness.Namespace, `{apiVersion: v1, kind: Secret, metadata: {name: cloud}, stringData: {token: wrong}}`)
	hub.Create(t, "", fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: cloud},
  spec: {type: Hetzner, endpoint: %q, credentialsSecretRef: {name: cloud}, locations: [fsn1], sizes: [cx23]}}`, cloud.URL))
	hub.Create(t, ns, `{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: refused}, spec: {provider: cloud, allowedSources: [203.0.113.0/24]}}`)
}

func exerciseMembers(t *testing.T) {
	t.Helper()
	ns := namespaceOnBoth(t)
	onBare(t, "", "create", "clusterrolebinding", ns, "--clusterrole=cluster-admin", "--user=usher:"+ns)
	hub.Run(t, "", "-n", harness.Namespace, "create", "secret", "generic", ns, "--from-file=kubeconfig="+bare.Kubeconfig)
	hub.Create(t, "", memberOn(ns))
	hub.Create(t, ns, workOn(ns))
}

// scrape maps the names of metrics to what is exported under them.
type scrape map[string]family

type family struct {
	kind   string
	series []map[string]string
}

func parseMetrics(t *testing.T, text string) scrape {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	s := scrape{}
	for name, parsed := range families {
		f := family{kind: strings.ToLower(parsed.GetType().String())}
		for _, metric := range parsed.Metric {
			labels := map[string]string{}
			for _, label := range metric.Label {
				labels[label.GetName()] = label.GetValue()
			}
			f.series = append(f.series, labels)
		}
		s[name] = f
	}
	return s
}

func (f family) labels() []string { return slices.Sorted(maps.Keys(f.series[0])) }

func (s scrape) checkReference(rows map[string][]string) (errs []error) {
	for name := range s {
		if strings.HasPrefix(name, "usher_") && rows[name] == nil {
			errs = append(errs, fmt.Errorf("%s is exported, but not in the reference", name))
		}
	}
	for name, row := range rows {
		kind, labels := row[0], slices.Sorted(slices.Values(wordPattern.FindAllString(row[1], -1)))
		if f, ok := s[name]; !ok {
			errs = append(errs, fmt.Errorf("%s is in the reference, but not exported", name))
		} else if f.kind != kind || !slices.Equal(f.labels(), labels) {
			errs = append(errs, fmt.Errorf("%s is a %s with %v, but the reference says a %s with %v", name, f.kind, f.labels(), kind, labels))
		}
	}
	return errs
}

func (s scrape) checkQuery(q query) (errs []error) {
	if len(q.selectors) == 0 {
		return []error{fmt.Errorf("%s names no metric", q.source)}
	}
	available := []string{"job", "instance"} // Prometheus adds these.
	for _, selector := range q.selectors {
		f, ok := s[selector.metric]
		if name, isBucket := strings.CutSuffix(selector.metric, "_bucket"); isBucket && s[name].kind == "histogram" {
			f, ok, available = s[name], true, append(available, "le")
		}
		if !ok || !slices.ContainsFunc(f.series, selector.matches) {
			errs = append(errs, fmt.Errorf("%s: nothing exported matches %v among %v", q.source, selector, f.series))
			continue
		}
		available = append(available, f.labels()...)
	}
	for _, label := range q.labels {
		if len(errs) == 0 && !slices.Contains(available, label) {
			errs = append(errs, fmt.Errorf("%s: none of its metrics has the label %s", q.source, label))
		}
	}
	return errs
}

// matches also requires that each label exists, which PromQL does not.
func (s selector) matches(series map[string]string) bool {
	return !slices.ContainsFunc(s.matchers, func(m matcher) bool {
		pattern := m.value
		if !strings.HasSuffix(m.operator, "~") {
			pattern = regexp.QuoteMeta(pattern)
		}
		value, exists := series[m.label]
		return !exists || regexp.MustCompile("^(?:"+pattern+")$").MatchString(value) == strings.HasPrefix(m.operator, "!")
	})
}
