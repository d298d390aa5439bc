package budget

import (
	"testing"
	"testing/synctest"
)

func TestVersionsFromAnotherClusterAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newCountedHarness(t)
		b := h.budget()
		b.Status.CountedVersions[proxies] = "9000000"
		h.must(h.stored.Status().Update(t.Context(), b))
		h.addProxy("team", "a")

		// A view that lacks an object really is behind, however long that lasts.
		for range 3 {
			h.clock.Step(maxLag)
			h.wantSummary("cpu 0/8, usher.dev/proxies 0/2")
		}
		h.list(proxies)
		h.clock.Step(maxLag)
		h.wantSummary("cpu 0/8, usher.dev/proxies 1/2")
		if version := h.budget().Status.CountedVersions[proxies]; version == "9000000" {
			t.Error("replicas would wait for that version for ever")
		}
	})
}
