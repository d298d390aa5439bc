package work

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestEveryWorkThatWaitsForASlotIsWoken(t *testing.T) {
	var woken []types.NamespacedName
	s := newSlots(func(work types.NamespacedName) { woken = append(woken, work) })
	const works = 3 * slotsPerCluster
	for i := range works {
		work := types.NamespacedName{Name: fmt.Sprint(i)}
		if got := s.take("slow", work); got != (i < slotsPerCluster) {
			t.Fatalf("Work %d gets a slot: %t", i, got)
		} else if !got {
			s.take("slow", work)
		}
	}
	if !s.take("quick", types.NamespacedName{Name: "other"}) {
		t.Error("a full cluster holds up another")
	}
	s.free("slow")
	if len(woken) != 1 || woken[0].Name != fmt.Sprint(slotsPerCluster) {
		t.Errorf("one free slot wakes %v, want the first that waited", woken)
	}
	// None of the woken comes back, as if they had been deleted.
	for range slotsPerCluster - 1 {
		s.free("slow")
	}
	if len(woken) != works-slotsPerCluster {
		t.Errorf("%d Works were woken, want each of the %d once", len(woken), works-slotsPerCluster)
	}
}
