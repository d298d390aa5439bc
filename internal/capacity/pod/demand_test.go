package pod_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/test/fixture"
)

func parse[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func template(t *testing.T, spec string) *corev1.PodTemplateSpec {
	t.Helper()
	return &corev1.PodTemplateSpec{Spec: parse[corev1.PodSpec](t, spec)}
}

func printed(list corev1.ResourceList) map[string]string {
	out := map[string]string{}
	for name, q := range list {
		out[string(name)] = q.String()
	}
	return out
}

// reader records its calls, and fails them all when err is set.
type reader struct {
	client.Reader
	calls []string
	err   error
}

func newReader(objects ...client.Object) *reader {
	return &reader{Reader: fake.NewClientBuilder().WithObjects(objects...).Build()}
}

func (r *reader) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	r.calls = append(r.calls, "get "+key.Name)
	if r.err != nil {
		return r.err
	}
	return r.Reader.Get(ctx, key, object, opts...)
}

func (r *reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	r.calls = append(r.calls, "list")
	if r.err != nil {
		return r.err
	}
	return r.Reader.List(ctx, list, opts...)
}

func TestDemandOf(t *testing.T) {
	for name, tc := range map[string]struct {
		spec  string
		count int64
		want  map[string]string
	}{
		"limits stand in for requests": {
			`containers: [{resources: {limits: {nvidia.com/gpu: 8, memory: 1Gi}}}]`, 4,
			map[string]string{"nvidia.com/gpu": "32", "memory": "4Gi", "pods": "4"},
		},
		"a sidecar adds to a later init container": {
			`{initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 1}}}, {resources: {requests: {cpu: 4}}}],
			  containers: [{resources: {requests: {cpu: 2}}}]}`, 1,
			map[string]string{"cpu": "5", "pods": "1"},
		},
		"a fraction stays": {`containers: [{resources: {requests: {cpu: 500m}}}]`, 3, map[string]string{"cpu": "1500m", "pods": "3"}},
		"a negative request does not offset another": {
			`{overhead: {cpu: -1}, containers: [{resources: {requests: {cpu: -3}}}, {resources: {requests: {cpu: 4}}}]}`, 1,
			map[string]string{"cpu": "4", "pods": "1"},
		},
		"a negative request does not hide a limit": {
			`{resources: {requests: {cpu: -1}}, containers: [{resources: {requests: {cpu: -3}, limits: {cpu: 2}}}]}`, 1,
			map[string]string{"cpu": "2", "pods": "1"},
		},
		"a negative count is none": {`containers: [{resources: {requests: {cpu: 1}}}]`, -5, map[string]string{"cpu": "0", "pods": "0"}},
		"a missing RuntimeClass adds nothing": {
			`{runtimeClassName: absent, containers: [{resources: {requests: {cpu: 1}}}]}`, 1, map[string]string{"cpu": "1", "pods": "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := pod.DemandOf(setOf(t, newReader(), tc.count, strings.ReplaceAll(tc.spec, "\t", " ")))
			for _, list := range []corev1.ResourceList{got.Resources, got.PodSets[0].Resources()} {
				if diff := cmp.Diff(tc.want, printed(list)); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			}
		})
	}
}

func TestHugeDemandSurvivesPrinting(t *testing.T) {
	set := setOf(t, newReader(), math.MaxInt32,
		`containers: [{resources: {requests: {cpu: 1001m, memory: 1Ei, ephemeral-storage: 1E, example.com/x: 1P}}}]`)
	got := pod.DemandOf(slices.Repeat([]pod.Set{set}, 32)...)
	for name, want := range map[corev1.ResourceName]string{
		"pods":              "68719476704",
		"cpu":               "68788196180.704",
		"memory":            "79228162477370849446124847104",
		"ephemeral-storage": "68719476704000000000000000000",
		"example.com/x":     "68719476704000000000000000",
	} {
		q := got.Resources[name]
		if again := resource.MustParse(q.String()); again.Cmp(resource.MustParse(want)) != 0 {
			t.Errorf("%s prints as %s, want the value %s", name, q.String(), want)
		}
	}
}

func TestAbsurdExponentsAreCutDown(t *testing.T) {
	spec := func(exponent string) string {
		return `containers: [{resources: {requests: {cpu: "1e` + exponent + `", memory: "0e` + exponent + `"}}}, {resources: {requests: {memory: 1}}}]`
	}
	// A template that is stored has to be counted, even if it is out of range.
	pods := &pod.Factory{Namespace: "ns", Reader: newReader(&corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "t"}, Template: corev1.PodTemplateSpec{Spec: parse[corev1.PodSpec](t, spec("2000000000"))},
	})}
	request := parse[provreqv1.ProvisioningRequest](t, "spec: {podSets: [{podTemplateRef: {name: t}, count: 2}]}")
	stored, _, err := pods.SetsOf(t.Context(), &request)
	if err != nil {
		t.Fatal(err)
	}
	for _, set := range append(stored, setOf(t, newReader(), 2, spec("99"))) {
		if diff := cmp.Diff(map[string]string{"cpu": "2e36", "memory": "2", "pods": "2"}, printed(pod.DemandOf(set).Resources)); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
	if _, err := pods.SetOf(t.Context(), fixture.PodSource(t, spec("2000000000"))); !errors.Is(err, quantity.ErrOutOfRange) || errors.Is(err, pod.ErrMalformed) {
		t.Errorf("a written template that is out of range: got %v", err)
	}
}

func TestAddResourcesGivesIntegers(t *testing.T) {
	a := parse[corev1.ResourceList](t, `{cpu: 500m, memory: 1.5Gi, x: 1}`)
	b := parse[corev1.ResourceList](t, `{cpu: 500m, memory: 0.5Gi, z: 2000m}`)
	got := map[corev1.ResourceName]int64{}
	for name, q := range pod.AddResources(a, b) {
		got[name], _ = q.AsInt64()
	}
	if diff := cmp.Diff(map[corev1.ResourceName]int64{"cpu": 1, "memory": 2 << 30, "x": 1, "z": 2}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(parse[corev1.ResourceList](t, `{cpu: 500m, memory: 1.5Gi, x: 1}`), a); diff != "" {
		t.Errorf("the input changed:\n%s", diff)
	}
}

func setOf(t *testing.T, r client.Reader, count int64, spec string) pod.Set {
	t.Helper()
	source := fixture.PodSource(t, spec)
	source.Template.Count = count
	set, err := (&pod.Factory{Reader: r, Namespace: "ns"}).SetOf(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(fixture.PodSource(t, spec).Workload, source.Workload); diff != "" {
		t.Errorf("the input changed:\n%s", diff)
	}
	return set
}

func TestTheLargestLimitRangeDefaultCounts(t *testing.T) {
	limitRange := func(namespace, name, item string) client.Object {
		return &corev1.LimitRange{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
			Spec:       parse[corev1.LimitRangeSpec](t, "limits: ["+item+"]"),
		}
	}
	r := newReader(
		limitRange("ns", "a", `{type: Container, default: {cpu: 1}, min: {memory: 1Mi}}`),
		limitRange("ns", "b", `{type: Container, max: {cpu: 2}}`),
		limitRange("other", "c", `{type: Container, default: {cpu: 100}}`),
		&nodev1.RuntimeClass{
			ObjectMeta: metav1.ObjectMeta{Name: "kata"},
			Overhead:   &nodev1.Overhead{PodFixed: parse[corev1.ResourceList](t, `cpu: 250m`)},
		},
	)
	got := pod.DemandOf(setOf(t, r, 2, `{runtimeClassName: kata, containers: [{}]}`), setOf(t, r, 1, `containers: [{}]`), pod.Set{Count: 1})
	if diff := cmp.Diff(map[string]string{"cpu": "6500m", "memory": "3Mi", "pods": "4"}, printed(got.Resources)); diff != "" {
		t.Errorf("demand (-want +got):\n%s", diff)
	}

	r.err = errors.New("down")
	if _, err := (&pod.Factory{Reader: r}).Pod(t.Context(), fixture.PodSource(t, "containers: [{}]")); !errors.Is(err, r.err) {
		t.Errorf("with a failing reader, got error %v", err)
	}
}

func TestSetsOfReadsEachTemplateOnce(t *testing.T) {
	stored := template(t, `containers: [{name: main}]`)
	r := newReader(&corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "here"}, Template: *stored})
	pr := parse[provreqv1.ProvisioningRequest](t, `
spec:
  podSets:
  - {count: 1, podTemplateRef: {name: here}}
  - {count: 2, podTemplateRef: {name: gone}}
  - {count: 3, podTemplateRef: {name: here}}
  - {count: 4, podTemplateRef: {name: gone}}`)
	want := []pod.Set{
		{TemplateName: "here", Count: 1, Template: stored}, {TemplateName: "gone", Count: 2},
		{TemplateName: "here", Count: 3, Template: stored}, {TemplateName: "gone", Count: 4},
	}
	factory := &pod.Factory{Reader: r, Namespace: "ns"}
	for range 2 {
		sets, missing, err := factory.SetsOf(t.Context(), &pr)
		if diff := cmp.Diff(want, sets, cmpopts.IgnoreFields(pod.Set{}, "Pod")) + cmp.Diff([]int{1, 3}, missing); diff != "" || err != nil {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
	if diff := cmp.Diff([]string{"get here", "list", "list", "get gone"}, r.calls); diff != "" {
		t.Errorf("calls (-want +got):\n%s", diff)
	}

	r.err = errors.New("down")
	if _, _, err := (&pod.Factory{Reader: r, Namespace: "ns"}).SetsOf(t.Context(), &pr); !errors.Is(err, r.err) {
		t.Errorf("with a failing reader, got error %v", err)
	}
}
