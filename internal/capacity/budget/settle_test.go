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

func TestWhatSettlingRemoves(t *testing.T) {
	resize := pendingPod("resized", "resized")
	resize.After = "3"
	u, b := listedUsage(podOf("landed", 1), podOf("taken", 2), podOf("resized", 4), podOf("deleted", 8)), budgetOf("a", 6)
	u.Delete(podOf("deleted", 8), time.Now())
	b.Status.PendingCharges = []v1alpha1.PendingCharge{
		pendingPod("landed", "landed"), pendingPod("taken", "rival"), resize,
		pendingPod("deleted", "deleted"), pendingPod("lost", "lost"), pendingPod("on-its-way", "on-its-way"),
	}
	u.Settle(b, map[string]bool{"lost": true})
	if diff := cmp.Diff([]string{"on-its-way", "resized", "rival"}, pendingIDs(b)); diff != "" || b.Status.Summary != "nvidia.com/gpu 7/6" {
		t.Errorf("at %s (-want +got):\n%s", b.Status.Summary, diff)
	}
}

func TestBehind(t *testing.T) {
	b := budgetOf("a", 1)
	b.Status.CountedVersions[Requests] = "10"
	for version, want := range map[v1alpha1.ResourceVersion]bool{"9": true, "10": false, "100": false, "": true} {
		u := listedUsage()
		if u.Replace(Requests, nil, version, time.Time{}); u.Behind(b) != want || (u.Unserved(b) != nil) != (version == "") {
			t.Errorf("at version %q, Behind is %t and %q are unserved", version, !want, u.Unserved(b))
		}
	}
	if u := NewUsage(); !u.Behind(&v1alpha1.Budget{}) {
		t.Error("a view that has listed nothing is not behind")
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
	for name, version := range map[string]v1alpha1.ResourceVersion{"counted": "2", "joined": "9", "latest": "10"} {
		usage.Put(Holder{Key: Key{Namespaces, "", name}, Version: version, labels: gold})
	}
	usage.Put(Holder{Key: Key{Namespaces, "", "other"}, Version: "11"})

	names, newest := usage.Uncounted(b, "")
	slices.Sort(names)
	if diff := cmp.Diff([]string{"joined", "latest"}, names); diff != "" || newest != "10" {
		t.Errorf("up to version %s (-want +got):\n%s", newest, diff)
	}
	MarkCounted(b, newest)
	MarkCounted(b, "3")
	if names, _ := usage.Uncounted(b, ""); names != nil {
		t.Errorf("%q are still uncounted", names)
	}
}
