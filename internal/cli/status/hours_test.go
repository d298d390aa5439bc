package status

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestABudgetWithOnlyHours(t *testing.T) {
	allowance := func(name, limits, since, used string) string {
		return `{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: ` + name + `}, spec: {hours: {timeZone: Europe/Berlin, limits: {` + limits + `}}},
			status: {hours: {since: '` + since + `', until: '2027-01-31T23:00:00Z', used: {` + used + `}}, ` + ready + `}}`
	}
	now := time.Date(2027, 1, 20, 0, 0, 0, 0, time.UTC)
	s := statusOf(t, []string{
		allowance("a", "nvidia.com/gpu: 5k, memory: 1Ti", "2026-12-31T23:00:00Z", "nvidia.com/gpu: 1210500m, memory: 1Ti"),
		allowance("stale", "cpu: 10", "2026-11-30T23:00:00Z", "cpu: 9"),
	}, Options{Now: now})
	var got strings.Builder
	if err := s.WriteText(&got, false, now); err != nil {
		t.Fatal(err)
	}
	const want = `BUDGET  HOURS OF        UNTIL                 SPENT
a       memory          2027-02-01 00:00 CET  ████████████████████████  1024Gi of 1024Gi, none left
a       nvidia.com/gpu  2027-02-01 00:00 CET  ██████░░░░░░░░░░░░░░░░░░  1210.5 of 5000
stale   cpu             2027-02-01 00:00 CET  not counted, of 10

Found no requests, proxies or Works in any namespace.
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	const wantJSON = `{"name":"a","resource":"nvidia.com/gpu","used":"1210500m","limit":"5k","since":"2027-01-01T00:00:00+01:00","until":"2027-02-01T00:00:00+01:00"}`
	if encoded, err := json.Marshal(s.BudgetHours[1]); err != nil || string(encoded) != wantJSON {
		t.Errorf("got %s, %v\nwant %s", encoded, err, wantJSON)
	}
}
