package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/usher-k8s/usher/internal/kube/kinds"
)

func podOf(metadata string, gpus int, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {%s}, spec: {%s containers: [{name: main,
  resources: {requests: {nvidia.com/gpu: %[3]d}, limits: {nvidia.com/gpu: %[3]d}}}]}}`, metadata, spec, gpus)
}

const ofJob = "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sweep, uid: j, controller: true}]"

var teams = []string{
	`{apiVersion: v1, kind: Namespace, metadata: {name: a1, labels: {team: a}}}`,
	`{apiVersion: v1, kind: Namespace, metadata: {name: a2, labels: {team: a}}}`,
	`{apiVersion: v1, kind: Namespace, metadata: {name: exempt, labels: {team: a}}}`,
	`{apiVersion: v1, kind: Namespace, metadata: {name: b, labels: {team: b}}}`,
	`{apiVersion: v1, kind: Node, metadata: {name: hopper, labels: {model: h100}}}`,
	`{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: h100}, spec: {resourceName: nvidia.com/gpu, nodeSelector: {model: h100}}}`,
	`{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: t4}, spec: {resourceName: nvidia.com/gpu, nodeSelector: {model: t4}}}`,
	`{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: a}, spec: {namespaceSelector: {matchLabels: {team: a}}, limits: {nvidia.com/gpu: 32}}}`,
	`{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: b}, spec: {namespaceSelector: {matchLabels: {team: b}}, limits: {pods: 5}}}`,
	`{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest,
  metadata: {namespace: a2, name: train, annotations: {usher.dev/demand: '{"resources": {"nvidia.com/gpu": "16"}}'}}}`,
	podOf("namespace: a2, name: train-0, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}", 4, "nodeName: hopper,"),
	podOf("namespace: a1, name: sweep-0, "+ofJob, 2, "nodeName: hopper,"),
	podOf("namespace: a1, name: sweep-1, "+ofJob, 2, "nodeSelector: {model: h100},"),
	podOf("namespace: a1, name: queued", 8, "nodeSelector: {model: t4}, schedulingGates: [{name: example.com/queue}],"),
	podOf("namespace: exempt, name: agent", 1, ""),
	podOf("namespace: b, name: other", 1, ""),
}

// restricted forbids the reads in denied, such as "get Namespace" or "list Pod in all".
type restricted struct {
	client.Reader
	denied []string
}

func (r restricted) check(read string) error {
	if slices.ContainsFunc(r.denied, func(denied string) bool { return strings.HasPrefix(read, denied+" ") }) {
		return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(read))
	}
	return nil
}

func (r restricted) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	_, kind, _ := strings.Cut(fmt.Sprintf("%T", into), ".")
	if err := r.check("get " + kind + " "); err != nil {
		return err
	}
	return r.Reader.Get(ctx, key, into, options...)
}

func (r restricted) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	_, kind, _ := strings.Cut(strings.TrimSuffix(fmt.Sprintf("%T", into), "List"), ".")
	if new(client.ListOptions).ApplyOptions(options).Namespace == "" {
		kind += " in all"
	}
	if err := r.check("list " + kind + " "); err != nil {
		return err
	}
	return r.Reader.List(ctx, into, options...)
}

func statusOf(t *testing.T, documents []string, o Options, denied ...string) *Status {
	t.Helper()
	cluster := fake.NewClientBuilder().WithScheme(kinds.Scheme())
	for _, document := range documents {
		cluster.WithObjects(read[unstructured.Unstructured](t, document))
	}
	o.ExemptNamespaces = []string{"exempt"}
	s, err := Read(t.Context(), restricted{cluster.Build(), denied}, o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestHolders(t *testing.T) {
	const (
		train  = "ProvisioningRequest a2/train [h100 t4] 16 4 12 0"
		sweep  = "Job a1/sweep [h100] 4 2 0 0"
		queued = "Pod a1/queued [t4] 0 0 0 8"
		other  = "Pod b/other [] 1 0 0 0"
	)
	type budgets = map[string][]string
	all, own, narrow := budgets{"a": {train, sweep, queued}, "b": {other}}, budgets{"a": {sweep, queued}, "b": nil}, Options{Namespace: "a1", Narrow: true}
	for name, tc := range map[string]struct {
		options Options
		denied  []string
		want    budgets
		note    string
	}{
		"all namespaces":          {want: all},
		"the context's namespace": {options: Options{Namespace: "a1"}, want: all},
		"one namespace":           {options: narrow, want: budgets{"a": {sweep, queued}}},
		"an exempt namespace":     {options: Options{Namespace: "exempt", Narrow: true}, want: budgets{"a": nil}},
		"a missing namespace":     {options: Options{Namespace: "c", Narrow: true}, want: budgets{}, note: "namespace c does not exist"},
		"assumed exemptions":      {options: Options{ExemptionsAssumed: true}, want: all, note: "the default exempt namespaces"},
		"no list of namespaces":   {Options{Namespace: "a1"}, []string{"list Namespace"}, own, "only the holders in namespace a1"},
		"no list of all pods":     {Options{Namespace: "a1"}, []string{"list Pod in all"}, own, "only the holders in namespace a1"},
		"no namespace to fall back on": {
			denied: []string{"list Namespace"}, want: budgets{"a": nil, "b": nil}, note: "leaving out the holders",
		},
		"an unreadable namespace": {
			narrow, []string{"get Namespace"}, budgets{"a": {sweep, queued}, "b": {"Job a1/sweep [] 2 1 0 0", "Pod a1/queued [] 0 0 0 1"}}, "under every budget",
		},
		"no pods":  {narrow, []string{"list Pod", "list ResourceClaim"}, budgets{"a": nil}, "counted without pods, resourceclaims, which"},
		"no nodes": {narrow, []string{"list Node"}, budgets{"a": {"Job a1/sweep [h100 t4] 4 2 0 0", queued}}, "you may not list nodes"},
		"no right to what does not matter": {
			Options{Namespace: "b", Narrow: true}, []string{"list Node", "list DeviceClass", "list ResourceClaim"}, budgets{"b": {other}}, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, got := statusOf(t, teams, tc.options, tc.denied...), budgets{}
			for _, b := range s.Budgets {
				got[b.Name] = nil
				for _, h := range b.Holders {
					got[b.Name] = append(got[b.Name], fmt.Sprintf("%s %s/%s %v %s %s %s %s",
						h.Kind, h.Namespace, h.Name, h.GPUClasses, &h.Held, &h.Running, &h.ReservedIdle, &h.Waiting))
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if notes := strings.Join(s.Notes(), "\n"); !strings.Contains(notes, tc.note) || (notes == "") != (tc.note == "") {
				t.Errorf("got the notes %q, want %q", notes, tc.note)
			}
		})
	}
}

func TestTextCutsTheHoldersAndJSONHasThemAll(t *testing.T) {
	documents := slices.Clone(teams)
	for i := range 10 {
		documents = append(documents, podOf(fmt.Sprintf("namespace: a1, name: p%d", i), 1, "nodeName: hopper,"))
	}
	s := statusOf(t, documents, Options{})
	var text strings.Builder
	if err := s.WriteText(&text, false, time.Now()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`
BUDGET  RESOURCE        HOLDER                        CLASS    HELD  RUNNING  RESERVED-IDLE  WAITING
a       nvidia.com/gpu  ProvisioningRequest a2/train  h100,t4  16    4        12             0
a       nvidia.com/gpu  Job a1/sweep                  h100     4     2        0              0
`, `
a       nvidia.com/gpu  Pod a1/p7                     h100     1     1        0              0
a       nvidia.com/gpu  and 3 more                    -        2     2        0              8
b       pods            Pod b/other                   -        1     0        0              0
`} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("want%sin:\n%s", want, &text)
		}
	}

	got, err := json.Marshal(s.Budgets[0].Holders[12:])
	const want = `[{"namespace":"a1","kind":"Pod","name":"queued","gpuClasses":["t4"],"held":"0","running":"0","reservedIdle":"0","waiting":"8"}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestAWorksPodsAreNotSaidToStandIdle(t *testing.T) {
	work := `{apiVersion: usher.dev/v1alpha1, kind: Work, metadata: {namespace: b, name: far}, spec: {cluster: east, manifests: [` + podOf("name: p", 1, "") + `]}}`
	var text strings.Builder
	if err := statusOf(t, append(slices.Clone(teams), work), Options{Namespace: "b", Narrow: true}).WriteText(&text, false, time.Now()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"Work far - 1 - - -", "Pod other - 1 0 0 0"} {
		if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
			t.Errorf("want %q in:\n%s", want, &text)
		}
	}
}
