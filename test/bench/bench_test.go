package main

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
	"github.com/usher-k8s/usher/test/screentest"
)

func compile(t testing.TB, count int) (policies []*policy.Policy) {
	t.Helper()
	sources, err := podSecurity(count)
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range sources {
		policies = append(policies, policy.Compile(source))
	}
	return policies
}

func creation(t testing.TB, pod *corev1.Pod) policy.Request {
	t.Helper()
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		t.Fatal(err)
	}
	return policy.Request{Object: object, AdmissionRequest: admissionv1.AdmissionRequest{Operation: admissionv1.Create}}
}

func TestEachPolicyAdmitsTheGoodPodsAndRefusesItsBadOne(t *testing.T) {
	for i, p := range compile(t, 16) {
		for size := range 2 {
			if found := p.Validate(t.Context(), policy.NewInput(creation(t, newPod(i, 1+size)), nil, nil)).Findings; len(found) > 0 {
				t.Errorf("%s refuses a good pod: %+v", p.Name, found)
			}
		}
		found := p.Validate(t.Context(), policy.NewInput(creation(t, breaking(p.Rules()[0], p.Name)), nil, nil)).Findings
		if len(found) == 0 || slices.ContainsFunc(found, func(f policy.Finding) bool { return f.Err != nil }) {
			t.Errorf("%s finds %+v in its bad pod", p.Name, found)
		}
	}
}

// The copies differ so that no engine can evaluate one for all.
func TestNoTwoPoliciesHaveTheSameScreen(t *testing.T) {
	seen := map[string]bool{}
	for _, p := range compile(t, 48) {
		m := screentest.NewMatcher(t, p.Screens().Validations)
		if seen[m.Condition] || !m.Passes(t, podCreation(newPod(0, large))) || m.Passes(t, podCreation(breaking(p.Rules()[0], p.Name))) {
			t.Errorf("%s has the screen %s", p.Name, m.Condition)
		}
		seen[m.Condition] = true
	}
}

// The API server's time goes with the cost that it counts, and that is the same on every machine. The most that is wanted
// is a twentieth above today's.
func TestScreensStayCheapAndPassLargePods(t *testing.T) {
	fromLibrary := func(name string) []*policy.Policy {
		source, err := libraryPolicy(name)
		if err != nil {
			t.Fatal(err)
		}
		return []*policy.Policy{policy.Compile(source)}
	}
	for _, c := range []struct {
		name         string
		policies     []*policy.Policy
		cost, length int
	}{
		{"baseline", fromLibrary("pod-security-baseline"), 395, 4300},
		{"restricted", fromLibrary("pod-security-restricted"), 490, 5450},
		{"one webhook's part of 160 policies", compile(t, 40), 1000, 14400},
	} {
		t.Run(c.name, func(t *testing.T) {
			const pods = 10
			m, total := matcherOf(t, c.policies), 0
			for i := range pods {
				total += m.Cost(t, podCreation(newPod(i, 1)))
				if pod := newPod(i, large); !m.Passes(t, podCreation(pod)) {
					t.Errorf("a good pod of %d containers goes to Usher", len(pod.Spec.Containers))
				}
			}
			if total/pods > c.cost || len(m.Condition) > c.length {
				t.Errorf("a pod costs %d and the condition has %d bytes; want at most %d and %d", total/pods, len(m.Condition), c.cost, c.length)
			}
		})
	}
}

func matcherOf(t testing.TB, policies []*policy.Policy) screentest.Matcher {
	t.Helper()
	var screens []*screen.Screen
	for _, p := range policies {
		screens = append(screens, p.Screens().Validations)
	}
	return screentest.NewMatcher(t, screens...)
}

func podCreation(pod *corev1.Pod) screentest.Write {
	return screentest.Write{Resource: corev1.SchemeGroupVersion.WithResource("pods"), Object: pod}
}

func TestPodsHaveAboutThreeKilobytes(t *testing.T) {
	var sizes []int
	for i := range 101 {
		encoded, _ := json.Marshal(newPod(i, 1))
		sizes = append(sizes, len(encoded))
	}
	if slices.Sort(sizes); sizes[50] < 3000 || sizes[50] > 3500 {
		t.Errorf("the median pod has %d bytes", sizes[50])
	}
}

func TestParseBenchmarks(t *testing.T) {
	got, err := parseBenchmarks("goos: linux\nBenchmarkHotBudget/replicas=3-2  \t 1\t 0.61 ratio\t 56.0 creates/s\nPASS\n")
	want := []suite{{Name: "HotBudget/replicas=3", Figures: map[string]float64{"ratio": 0.61, "creates/s": 56}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestTheFullClusterFitsItsNodes(t *testing.T) {
	c := newCluster(1)
	if want := (cluster{teams: 200, nodes: 2000, pods: 50_000}); c != want || c.gpus() != c.pods/4 {
		t.Errorf("got %+v with %d GPUs, want %+v with a GPU for a quarter of the pods", c, c.gpus(), want)
	}
	gpus := map[string]int{}
	for i, node := range c.placement() {
		if gpus[node] += c.gpusOf(i); node != "" && gpus[node] > 8 {
			t.Fatalf("%s has more than 8 GPUs in use", node)
		}
	}
}

// BenchmarkScreen, BenchmarkReview and BenchmarkCompile are for profiling, with -cpuprofile.
func BenchmarkScreen(b *testing.B) {
	m, writes := matcherOf(b, compile(b, 40)), make([]screentest.Write, 100)
	for i := range writes {
		writes[i] = podCreation(newPod(i, 1))
	}
	for i := 0; b.Loop(); i++ {
		m.Passes(b, writes[i%len(writes)])
	}
}

func BenchmarkReview(b *testing.B) {
	policies := policy.NewSet(compile(b, 160)...)
	reviewer := &review.Reviewer{View: fixture.NewView(b), Policies: func() *policy.Set { return policies }}
	for name, pods := range map[string]stream{"good": goodPods(1), "bad": badPods} {
		requests := make([]policy.Request, 100)
		for i := range requests {
			_, pod := pods.object(i)
			requests[i] = podCreation(pod.(*corev1.Pod)).Request(b)
		}
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if verdict := reviewer.Validate(b.Context(), requests[i%len(requests)]); verdict.Denied() != pods.refused {
					b.Fatalf("got %+v", verdict)
				}
			}
		})
	}
}

func BenchmarkCompile(b *testing.B) {
	for b.Loop() {
		compile(b, 160)
	}
}
