package seeing

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/test/controlplane"
)

// query is what a PromQL expression and its captions rely on.
type query struct {
	source    string
	selectors []selector
	// labels are those of groupings and captions, which some metric of the query must have.
	labels []string
}

type selector struct {
	metric   string
	matchers []matcher
}

type matcher struct{ label, operator, value string }

var (
	groupingPattern = regexp.MustCompile(`\b(?:by|on|without|ignoring) *\(([^)]*)\)`)
	noisePattern    = regexp.MustCompile(`\[(?:\d+\w|\$\w+)\]|\b(?:and|or|unless)\b`)
	selectorPattern = regexp.MustCompile(`\b([a-zA-Z_][\w:]*)(?:\{([^}]*)\}| *(\())?`)
	matcherPattern  = regexp.MustCompile(`(\w+) *(=~|!~|!=|=) *"([^"]*)"`)
	captionPattern  = regexp.MustCompile(`\{\{ *(?:\$labels\.)?(\w+)`)
	wordPattern     = regexp.MustCompile(`\w+`)
)

// parseQuery takes each word that it does not know for a metric, so what it misreads fails a test.
func parseQuery(source, expression, caption string) query {
	q := query{source: source}
	for _, grouping := range groupingPattern.FindAllStringSubmatch(expression, -1) {
		q.labels = append(q.labels, wordPattern.FindAllString(grouping[1], -1)...)
	}
	for _, label := range captionPattern.FindAllStringSubmatch(caption, -1) {
		q.labels = append(q.labels, label[1])
	}
	expression = noisePattern.ReplaceAllString(groupingPattern.ReplaceAllString(expression, ""), "")
	for _, match := range selectorPattern.FindAllStringSubmatch(expression, -1) {
		if isCall := match[3] != ""; isCall {
			continue
		}
		s := selector{metric: match[1]}
		for _, m := range matcherPattern.FindAllStringSubmatch(match[2], -1) {
			s.matchers = append(s.matchers, matcher{m[1], m[2], m[3]})
		}
		q.selectors = append(q.selectors, s)
	}
	return q
}

func TestParseQuery(t *testing.T) {
	got := parseQuery("", `sum by (a, le) (rate(x_total{b="1", c=~".*[.]dev"}[5m]) and on (job) y) / z > 0.5`, "{{d}} {{ $labels.e }} {{ $value }}")
	want := query{
		selectors: []selector{{"x_total", []matcher{{"b", "=", "1"}, {"c", "=~", ".*[.]dev"}}}, {metric: "y"}, {metric: "z"}},
		labels:    []string{"a", "le", "job", "d", "e"},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(query{}, selector{}, matcher{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(controlplane.Root(), path))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func decode(t *testing.T, path string, into any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(readFile(t, path)), into); err != nil {
		t.Fatal(err)
	}
}

type alert struct {
	Alert, Expr, For    string
	Labels, Annotations map[string]string
}

func readAlerts(t *testing.T) (alerts []alert) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alert } }
	decode(t, "config/monitoring/alerts.yaml", &file)
	for _, group := range file.Groups {
		alerts = append(alerts, group.Rules...)
	}
	return alerts
}

func readQueries(t *testing.T) (queries []query) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	decode(t, "config/monitoring/dashboard.json", &dashboard)
	for _, panel := range dashboard.Panels {
		if (panel.Type == "row") != (len(panel.Targets) == 0) {
			t.Errorf("the %s %q has %d queries", panel.Type, panel.Title, len(panel.Targets))
		}
		for _, target := range panel.Targets {
			queries = append(queries, parseQuery("panel "+panel.Title, target.Expr, target.LegendFormat))
		}
	}
	if len(queries) == 0 {
		t.Error("the dashboard has no queries")
	}
	for _, a := range readAlerts(t) {
		queries = append(queries, parseQuery("alert "+a.Alert, a.Expr, a.Annotations["summary"]))
	}
	return queries
}

// readReference maps the first cell of each row of docs/reference/metrics.md that starts with prefix to the other cells.
func readReference(t *testing.T, prefix string) map[string][]string {
	t.Helper()
	rows := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(readFile(t, "docs/reference/metrics.md"), "`", "")) {
		if strings.HasPrefix(line, "| "+prefix) {
			cells := strings.Split(line, "|")
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
			}
			rows[cells[1]] = cells[2 : len(cells)-1]
		}
	}
	return rows
}

func TestEachAlertIsDocumentedAndHasAUnitTest(t *testing.T) {
	rows, unitTests, alerts := readReference(t, "Usher"), readFile(t, "config/monitoring/alerts_test.yaml"), readAlerts(t)
	if len(rows) != len(alerts) || len(alerts) == 0 {
		t.Errorf("the reference has %d alerts, and the rules have %d", len(rows), len(alerts))
	}
	for _, a := range alerts {
		if row := rows[a.Alert]; !slices.Contains(row, a.Labels["severity"]) || !slices.Contains(row, a.For) {
			t.Errorf("%s is %s and waits for %s, but the reference has %q", a.Alert, a.Labels["severity"], a.For, row)
		}
		if !strings.Contains(unitTests, "alertname: "+a.Alert) {
			t.Errorf("%s has no unit test", a.Alert)
		}
	}
}
