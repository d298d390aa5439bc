package gang

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// counted reads "2a 1b" as two of the shape a and one of b.
func counted(text string, each func(count int64, shape gang.Shape)) {
	for word := range strings.FieldsSeq(text) {
		count, _ := strconv.ParseInt(word[:1], 10, 64)
		each(count, gang.Shape(word[1:]))
	}
}

func setsOf(text string) (sets []podSet) {
	counted(text, func(count int64, shape gang.Shape) {
		sets = append(sets, podSet{Set: gang.Set{Count: count}, shape: shape})
	})
	return sets
}

func podsOf(p phase, request, text string) (members []*member) {
	counted(text, func(count int64, shape gang.Shape) {
		for range count {
			members = append(members, &member{phase: p, request: request, shape: shape})
		}
	})
	return members
}

func requestOf(name, text string, conditions ...string) *request {
	r := &request{ObjectMeta: metav1.ObjectMeta{Name: name}}
	var record gang.Record
	counted(text, func(count int64, shape gang.Shape) {
		r.Spec.PodSets, record.Shapes = append(r.Spec.PodSets, provreqv1.PodSet{Count: int32(count)}), append(record.Shapes, shape)
	})
	encoded, _ := json.Marshal(record)
	r.Annotations = map[string]string{gang.AnnotationRecord: string(encoded)}
	for _, conditionType := range conditions {
		r.Status.Conditions = append(r.Status.Conditions, metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue})
	}
	return r
}

func (p plan) String() string {
	var parts []string
	for _, r := range p.release {
		parts = append(parts, "release "+r.Name)
	}
	for _, n := range p.missing {
		parts = append(parts, fmt.Sprintf("lacks %d%s", n.count, n.shape))
	}
	if p.pending != nil {
		parts = append(parts, "await "+p.pending.Name)
	}
	if p.ended != nil {
		parts = append(parts, "after "+p.ended.Name)
	}
	if p.otherGate != "" {
		parts = append(parts, "behind "+p.otherGate)
	}
	var started []string
	for _, r := range p.start {
		started = append(started, r.Name)
	}
	if slices.Sort(started); len(started) > 0 {
		parts = append(parts, "start "+strings.Join(started, ""))
	}
	return strings.Join(parts, ", ")
}

func TestPlan(t *testing.T) {
	held := func(name, text string) *request { return requestOf(name, text, provreqv1.Provisioned) }
	gated := func(text string) []*member { return podsOf(waiting, "", text) }
	inWaves := held("r", "2a")
	inWaves.Spec.Parameters = map[string]provreqv1.Parameter{reserve.KeepPlaces: reserve.KeepAlways}
	behindData := memberOf(&corev1.Pod{Spec: corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: "usher.dev/gang"}, {Name: "usher.dev/reservation"}, {Name: "data"}}}})
	behindData.shape = "a"
	type pods = [][]*member
	type requests = []*request

	for name, test := range map[string]struct {
		sets     string
		members  pods
		requests requests
		// completions is set for a Job.
		completions   int64
		failedIndexes string
		// workQueue is a Job with no completions.
		workQueue bool
		want      string
	}{
		"it asks for the pods that are yet to come too": {sets: "1a 3b", members: pods{gated("1a")}, want: "lacks 1a, lacks 3b"},
		"no pod starts while the request waits":         {sets: "4a", members: pods{gated("4a")}, requests: requests{requestOf("r", "4a")}, want: "lacks 4a, await r"},
		"all start once it has places":                  {sets: "1a 2b", members: pods{gated("1a 2b")}, requests: requests{held("r", "1a 2b")}, want: "start rrr"},
		"as do pods that come in order":                 {sets: "3a", members: pods{podsOf(running, "r", "1a"), gated("1a")}, requests: requests{held("r", "3a")}, want: "start r"},
		"a restart half way starts the rest":            {sets: "4a", members: pods{podsOf(starting, "r", "2a"), gated("2a")}, requests: requests{held("r", "4a")}, want: "start rr"},
		"a gang that runs is left alone":                {sets: "2a", members: pods{podsOf(running, "r", "2a")}, requests: requests{held("r", "2a")}},

		"another's gate on one pod holds up all": {sets: "2a", members: pods{gated("1a"), {behindData}}, want: "lacks 2a, behind data"},
		"though they have places":                {sets: "2a", members: pods{gated("1a"), {behindData}}, requests: requests{held("r", "2a")}, want: "behind data"},

		"real pods correct the template":    {sets: "2a", members: pods{gated("1x")}, want: "lacks 2x"},
		"and a request that was made early": {sets: "2a", members: pods{gated("1x")}, requests: requests{requestOf("r", "2a")}, want: "release r, lacks 2x"},
		"even once it has places":           {sets: "2a", members: pods{gated("2x")}, requests: requests{held("r", "2a")}, want: "release r, lacks 2x"},
		"pods of one template may differ":   {sets: "3a", members: pods{gated("1x 2a")}, want: "lacks 1x, lacks 2a"},

		"a failed request is tried again": {sets: "2a", members: pods{gated("2a")}, requests: requests{requestOf("r", "2a", provreqv1.Failed)}, want: "lacks 2a, after r"},
		"and goes once it has a successor": {
			sets: "2a", members: pods{gated("2a")}, requests: requests{requestOf("r", "2a", provreqv1.Failed), requestOf("s", "2a")}, want: "release r, lacks 2a, await s",
		},
		"an expired one has no places": {
			sets: "2a", members: pods{gated("2a")}, requests: requests{requestOf("r", "2a", provreqv1.Provisioned, provreqv1.BookingExpired)}, want: "lacks 2a, after r",
		},
		"a duplicate goes": {sets: "2a", members: pods{gated("2a")}, requests: requests{requestOf("r", "2a"), requestOf("s", "2a")}, want: "release r, lacks 2a, await s"},

		"a failed worker's place is kept":         {sets: "2a", members: pods{podsOf(running, "r", "1x")}, requests: requests{held("r", "2x")}},
		"also when all have failed":               {sets: "2a", requests: requests{held("r", "2x")}, want: "lacks 2a"},
		"its retry takes it":                      {sets: "2a", members: pods{podsOf(running, "r", "1a"), gated("1a")}, requests: requests{held("r", "2a")}, want: "start r"},
		"or asks for one if the request has gone": {sets: "2a", members: pods{podsOf(running, "r", "1a"), gated("1a")}, want: "lacks 1a"},
		"a worker that succeeds needs none":       {sets: "2a", members: pods{podsOf(running, "r", "1a"), podsOf(succeeded, "r", "1a")}, requests: requests{held("r", "2a")}},
		"a resized pod still has its place":       {sets: "2a", members: pods{podsOf(running, "r", "1x 1a")}, requests: requests{held("r", "2a")}},

		"the next wave takes the last one's places": {
			sets: "2a", completions: 4, members: pods{podsOf(succeeded, "r", "2a"), gated("2a")}, requests: requests{inWaves}, want: "start rr",
		},
		"the last gives them back": {
			sets: "2a", completions: 3, members: pods{podsOf(succeeded, "r", "2a"), podsOf(running, "r", "1a")}, requests: requests{inWaves}, want: "release r",
		},
		"as does a Job whose other indexes have failed for good": {
			sets: "5a", completions: 5, failedIndexes: "0,2-4", members: pods{podsOf(running, "r", "1a")}, requests: requests{held("r", "5a")}, want: "release r",
		},
		"but not one with an index left to run": {
			sets: "2a", completions: 6, failedIndexes: "0,2-4", members: pods{podsOf(running, "r", "1a")}, requests: requests{held("r", "2a")},
		},

		"a work queue retries a worker": {sets: "3a", workQueue: true, members: pods{podsOf(running, "r", "2a")}, want: "lacks 1a"},
		"but none once one has succeeded": {
			sets: "3a", workQueue: true, members: pods{podsOf(succeeded, "r", "1a"), podsOf(running, "r", "1a")}, requests: requests{held("r", "3a")}, want: "release r",
		},

		"growth starts whole": {sets: "4a", members: pods{podsOf(running, "r", "1a"), gated("3a")}, requests: requests{held("r", "2a")}, want: "lacks 2a"},
		"from both requests": {
			sets: "4a", members: pods{podsOf(running, "r", "1a"), gated("3a")}, requests: requests{held("r", "2a"), held("s", "2a")}, want: "start rss",
		},
		"shrinking gives places back":   {sets: "1a", members: pods{podsOf(running, "r", "1a")}, requests: requests{held("r", "2a")}, want: "release r"},
		"but not during a hand-over":    {sets: "1a", members: pods{podsOf(starting, "r", "1a")}, requests: requests{held("r", "2a")}},
		"a rollout to another size too": {sets: "2b", members: pods{podsOf(running, "r", "1a"), gated("1b")}, requests: requests{held("r", "2a")}, want: "release r, lacks 1b"},
		"a gang of none holds nothing":  {sets: "0a", requests: requests{held("r", "2a"), requestOf("s", "1a")}, want: "release r, release s"},
	} {
		remaining := func(atOnce, succeeded int64) int64 { return atOnce - succeeded }
		if test.completions > 0 {
			remaining = func(atOnce, succeeded int64) int64 {
				return gang.Remaining(map[string]any{"spec": map[string]any{"completions": test.completions}, "status": map[string]any{"failedIndexes": test.failedIndexes}}, atOnce, succeeded)
			}
		} else if test.workQueue {
			remaining = func(atOnce, succeeded int64) int64 { return gang.Remaining(map[string]any{}, atOnce, succeeded) }
		}
		members := slices.Concat(test.members...)
		if got := planFor(needsOf(setsOf(test.sets), members, remaining), members, test.requests).String(); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestPodsGoToTheSetThatTheyAreMostLike(t *testing.T) {
	container := func(name, cpu string) map[string]corev1.ResourceList {
		return map[string]corev1.ResourceList{name: {"cpu": resource.MustParse(cpu)}}
	}
	set := func(role string, containers map[string]corev1.ResourceList) podSet {
		s := podSet{Set: gang.Set{Count: 1}, containers: containers}
		if role != "" {
			s.Template.Labels = map[string]string{"role": role}
		}
		return s
	}
	for name, test := range map[string]struct {
		sets    []podSet
		members []*member
		want    []int
	}{
		"by label, though its size was edited": {
			[]podSet{set("head", container("a", "2")), set("worker", container("a", "1"))},
			[]*member{{labels: map[string]string{"role": "worker"}, containers: container("a", "2")}}, []int{0, 1},
		},
		"by container": {[]podSet{set("", container("a", "1")), set("", container("b", "1"))}, []*member{{containers: container("b", "3")}}, []int{0, 1}},
		"by size":      {[]podSet{set("", container("a", "1")), set("", container("a", "2"))}, []*member{{containers: container("a", "2000m")}}, []int{0, 1}},
		"equals fill up": {
			[]podSet{set("", container("a", "1")), set("", container("a", "1"))}, []*member{{containers: container("a", "1")}, {containers: container("a", "1")}}, []int{1, 1},
		},
	} {
		var got []int
		for _, own := range membersBySet(test.sets, test.members) {
			got = append(got, len(own))
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAttemptsGrowUpToALimit(t *testing.T) {
	for attempt, want := range map[int][2]time.Duration{
		-1: {30 * time.Second, 5 * time.Second}, 0: {30 * time.Second, 5 * time.Second}, 3: {4 * time.Minute, 40 * time.Second}, 1000: {16 * time.Minute, 5 * time.Minute},
	} {
		if got := [2]time.Duration{attemptTimeout(attempt), attemptBackoff(attempt)}; got != want {
			t.Errorf("attempt %d lasts and pauses for %v, want %v", attempt, got, want)
		}
	}
}

func TestAGangThatRunsGoesBeforeOlderOnes(t *testing.T) {
	older, younger := time.Unix(1, 0), time.Unix(2, 0)
	for p, want := range map[phase]bool{waiting: false, succeeded: false, running: true} {
		if got := ageInLine(younger, podsOf(p, "r", "1a")).Before(ageInLine(older, podsOf(waiting, "", "1a"))); got != want {
			t.Errorf("with a pod in phase %d, going first is %t", p, got)
		}
	}
}
