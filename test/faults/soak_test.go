package faults

import (
	"flag"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/usher-k8s/usher/test/harness"
)

var soak = flag.Duration("soak", 0, "how long TestSoak runs")

// TestSoak compares the least that each process holds in the second fifth of the run and in the last.
// Policies change all along, since each generation that stayed in memory would be a leak.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("make soak runs this")
	}
	in := install(t, harness.Namespace)
	tr, token := in.startTraffic(), in.metricsToken()
	// The collector's goal follows what was live at its last run.
	limits := map[string]func(before float64) float64{
		"go_goroutines":             func(before float64) float64 { return before + 5 },
		"go_memstats_next_gc_bytes": func(before float64) float64 { return before * 1.15 },
	}
	type series struct {
		pod  int
		name string
	}
	var least [5]map[series]float64
	for fifth := range least {
		least[fifth] = map[series]float64{}
		for end := time.Now().Add(*soak / 5); time.Now().Before(end); {
			in.awaitControllers()
			tr.flow()
			for i, p := range in.pods() {
				for name := range limits {
					key := series{i, name}
					if _, ok := least[fifth][key]; !ok {
						least[fifth][key] = math.Inf(1)
					}
					least[fifth][key] = min(least[fifth][key], p.metric(token, name))
				}
			}
		}
	}
	tr.wantFailuresOnly("the soak", window{})
	for key, before := range least[1] {
		after := least[4][key]
		line := fmt.Sprintf("%s %d: %s went from %.0f to %.0f", in.pods()[key.pod].spec.ServiceAccountName, key.pod, key.name, before, after)
		if t.Log(line); after > limits[key.name](before) {
			t.Error("it grew")
		}
	}
}
