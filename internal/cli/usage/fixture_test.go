package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/hours"
)

// today is a Wednesday.
var today = time.Date(2027, 2, 3, 12, 0, 0, 0, time.UTC)

func object(kind, name, body string) string {
	return fmt.Sprintf("{apiVersion: usher.dev/v1alpha1, kind: %s, metadata: {name: %s}, %s}", kind, name, body)
}

// record takes a name such as team.2027-01.x. With a namespace it is a tenant's copy.
func record(namespace, name, spec string) string {
	parts, kind := strings.Split(name, "."), "UsageRecord"
	if namespace == "" {
		kind = "ClusterUsageRecord"
	}
	return fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: %s, metadata: {namespace: '%s', name: %s, labels: {usher.dev/month: '%s', usher.dev/budget-hash: '%s'}},
		spec: {budget: %s, month: '%[4]s', %[7]s}}`, kind, namespace, name, parts[1], hours.BudgetLabel(parts[0]), parts[0], spec)
}

// gpus is some hours of one class, under both of their names.
func gpus(class string, hours int) string {
	return fmt.Sprintf("{nvidia.com/gpu: %d, gpuclass.usher.dev/%s: %[1]d}", hours*3600, class)
}

var train = "namespace: a1, kind: Job, name: train, used: " + gpus("h100", 30) + ", idle: " + gpus("h100", 10)

// company has a team in Berlin whose Budget was created twice, a budget over all namespaces, and one that was deleted.
var company = []string{
	object("GPUClass", "h100", "spec: {resourceName: nvidia.com/gpu, nodeSelector: {model: h100}, price: {perHour: '2.49', currency: USD}}"),
	object("GPUClass", "t4", "spec: {resourceName: nvidia.com/gpu, nodeSelector: {model: t4}, price: {perHour: '0.1', currency: EUR}}"),
	object("Budget", "team", `spec: {hours: {timeZone: Europe/Berlin, limits: {gpuclass.usher.dev/h100: 100}}},
		status: {hours: {since: '2027-01-31T23:00:00Z', until: '2027-02-28T23:00:00Z', used: {gpuclass.usher.dev/h100: 51}}}`),
	object("Budget", "all", "spec: {limits: {nvidia.com/gpu: 64}}"),
	record("", "team.2027-01.x", `timeZone: Europe/Berlin, through: '2027-01-31T23:00:00Z', days: [{date: '2027-01-31', rows: [{namespace: a1, kind: Job, name: old, used: `+gpus("h100", 7)+`}]}]`),
	record("", "team.2027-02.x", `timeZone: Europe/Berlin, through: '2027-02-02T00:00:00Z', gaps: [{from: '2027-02-01T10:00:00Z', to: '2027-02-01T10:00:09Z'}],
		days: [{date: '2027-02-01', rows: [{`+train+`}]}]`),
	record("", "team.2027-02.y", `timeZone: Europe/Berlin, through: '2027-02-03T11:58:00Z', days: [{date: '2027-02-03', rows: [
		{namespace: a1, kind: Job, name: train, used: `+gpus("h100", 10)+`}, {namespace: a2, used: `+gpus("t4", 3)+`}]}]`),
	record("", "all.2027-02.x", `timeZone: UTC, through: '2027-02-03T11:57:00Z', gaps: [{from: '2027-02-01T10:00:00Z', to: '2027-02-01T10:00:12Z'}],
		days: [{date: '2027-02-01', rows: [{shared: true, `+train+`}, {used: {nvidia.com/gpu: 7200}}]}]`),
	record("", "gone.2027-01.x", `timeZone: Asia/Tokyo, through: '2027-01-10T00:00:00Z', gaps: [{from: '2027-01-02T00:00:00Z', to: '2027-01-02T03:00:00Z'}],
		days: [{date: '2027-01-09', rows: [{namespace: b, kind: ProxyPool, name: crawl, used: {usher.dev/proxies: 5400, proxyprovider.usher.dev/t4: 5400}}]}]`),
	record("a1", "team.2027-02.x", `timeZone: Europe/Berlin, through: '2027-02-02T00:00:00Z', days: [{date: '2027-02-01', rows: [{`+train+`}]}]`),
	record("a2", "team.2027-02.y", `timeZone: Europe/Berlin, through: '2027-02-03T11:58:00Z', days: [{date: '2027-02-03', rows: [{namespace: a2, used: `+gpus("t4", 3)+`}]}]`),
}

// restricted forbids some kinds' lists.
type restricted struct {
	client.Reader
	denied []string
}

func (r restricted) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	if _, kind, _ := strings.Cut(strings.TrimSuffix(fmt.Sprintf("%T", into), "List"), "."); slices.Contains(r.denied, kind) {
		return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(kind))
	}
	return r.Reader.List(ctx, into, options...)
}

func decode[T any](t *testing.T, document string) (into T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(document), &into); err != nil {
		t.Fatalf("%s: %v", document, err)
	}
	return into
}

// query is a command line, and the kinds that its user may not list.
type query struct {
	Options
	period string
	denied []string
}

func (q query) read(t *testing.T, documents []string) (*Report, error) {
	t.Helper()
	scheme := runtime.NewScheme()
	err := errors.Join(v1alpha1.AddToScheme(scheme), resourcev1.AddToScheme(scheme))
	if err == nil {
		q.Period, err = ParsePeriod(cmp.Or(q.period, Current))
	}
	if err != nil {
		t.Fatal(err)
	}
	cluster := fake.NewClientBuilder().WithScheme(scheme)
	for _, document := range documents {
		cluster.WithObjects(new(decode[unstructured.Unstructured](t, document)))
	}
	q.By, q.Now = cmp.Or(q.By, ByBudget), today
	return Read(t.Context(), restricted{cluster.Build(), q.denied}, q.Options)
}

func (q query) mustRead(t *testing.T, documents []string) *Report {
	t.Helper()
	r, err := q.read(t, documents)
	if err != nil {
		t.Fatal(err)
	}
	return r
}
