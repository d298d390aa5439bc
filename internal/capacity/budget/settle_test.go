package budget

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestWhatASettledLedgerHolds(t *testing.T) {
	type entries = []v1alpha1.PendingCharge
	job := Holder{Key: Key{Requests, "a", "job"}, UID: "first", Version: "3", Charge: Charge{Resources: gpus(4)}}
	worker := Holder{Key: Key{Pods, "a", "worker"}, UID: "worker", Version: "4", Charge: Charge{Resources: gpus(3), Request: "job", RequestUID: "first"}}
	first, second := pendingChargeOf(Requests, "job", "first", 4), pendingChargeOf(Requests, "job", "second", 5)

	for name, test := range map[string]struct {
		stored  []Holder
		pending entries
		want    int64
	}{
		"a write that landed counts once":       {[]Holder{job}, entries{first}, 4},
		"attempts at one name hold the largest": {nil, entries{first, second}, 5},
		"also once one of them is stored":       {[]Holder{job}, entries{first, second}, 5},
		"a stored request covers its pod":       {[]Holder{job}, entries{coveredWorker()}, 4},
		"so does one that is only pending":      {nil, entries{first, coveredWorker()}, 4},
		"one that went unseen does not":         {nil, entries{coveredWorker()}, 3},
		"a successor comes on top of the pods":  {[]Holder{job, worker}, entries{second}, 8},
		"and of those in flight":                {nil, entries{first, coveredWorker(), second}, 8},
	} {
		usage, b := NewUsage(), budgetOf("a", 10)
		usage.PutNamespace("a", "1", nil)
		for _, h := range test.stored {
			usage.Put(h)
		}
		b.Status.PendingCharges = test.pending
		usage.Settle(b, nil)
		if held := Held(&b.Status, gpu); held.Value() != test.want {
			t.Errorf("%s: it holds %s, want %d", name, &held, test.want)
		}
	}
}

func TestPodWaitsOnlyIfARivalOfItsRequestLeavesNoRoom(t *testing.T) {
	for limit, want := range map[int64]int{6: 1, 7: 0} {
		b := budgetOf("a", limit)
		b.Status.PendingCharges = []v1alpha1.PendingCharge{pendingChargeOf(Requests, "job", "first", 4), pendingChargeOf(Requests, "job", "second", 4)}
		if objections := judge(b, &Write{PendingCharge: coveredWorker()}); len(objections) != want {
			t.Errorf("with a limit of %d: %+v", limit, objections)
		}
	}
}

func TestBehind(t *testing.T) {
	b := budgetOf("a", 1)
	b.Status.CountedVersions[Requests] = "10"
	for version, want := range map[v1alpha1.ResourceVersion]bool{"9": true, "10": false, "100": false, "": false} {
		usage := NewUsage()
		usage.Reach(Namespaces, "2")
		if usage.Replace(Requests, nil, version, time.Time{}); usage.Behind(b) != want {
			t.Errorf("at version %q, want Behind to be %t", version, want)
		}
	}
}

func TestExpiryAsksAboutEachLostWriteOnce(t *testing.T) {
	var expiry Expiry
	charges, start, asked := []v1alpha1.PendingCharge{{ID: "lost"}}, time.Now(), 0
	for _, step := range []struct {
		after time.Duration
		err   error
		lost  bool
		asked int
	}{
		{0, nil, false, 0},
		{LandingTime - 1, nil, false, 0},
		{LandingTime, errors.New("unreachable"), false, 1},
		{LandingTime, nil, true, 2},
		{LandingTime, nil, true, 2},
	} {
		lost, err := expiry.Lost(charges, start.Add(step.after), func(*v1alpha1.PendingCharge) (bool, error) {
			asked++
			return step.err == nil, step.err
		})
		if lost["lost"] != step.lost || asked != step.asked || !errors.Is(err, step.err) {
			t.Fatalf("at %+v: lost %v, asked %d times, error %v", step, lost, asked, err)
		}
	}
}

func TestOnlySelectedNamespacesThatChangedAreUncounted(t *testing.T) {
	b, usage, gold := budgetOf("a", 1), NewUsage(), labels.Set{"tier": "gold"}
	b.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: gold}
	usage.PutNamespace("counted", "2", gold)
	usage.PutNamespace("joined", "9", gold)
	usage.PutNamespace("latest", "10", gold)
	usage.PutNamespace("other", "11", nil)

	names, newest := usage.Uncounted(b)
	slices.Sort(names)
	if diff := cmp.Diff([]string{"joined", "latest"}, names); diff != "" || newest != "10" {
		t.Errorf("up to version %s (-want +got):\n%s", newest, diff)
	}
	MarkCounted(b, newest)
	MarkCounted(b, "3")
	if names, _ := usage.Uncounted(b); names != nil {
		t.Errorf("%q are still uncounted", names)
	}
}
