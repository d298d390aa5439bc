package budget

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const everything = "nvidia.com/gpu: 99, gpuclass.usher.dev/a100: 99, gpuclass.usher.dev/h100: 99"

// The order in which objects arrive makes no difference, and all comes back when they go.
func TestWhatStoredObjectsHold(t *testing.T) {
	const onH100 = "nodeSelector: {model: h100}"
	placed := requestOf("job", 6)
	placed.Placed = []PlacedDevices{{gpus(4), podOf("p", 1, onH100).Placement}}
	claiming, pinned := requestOf("job", 0), requestOf("job", 4)
	claiming.Claims = []Claim{{Name: "shared", Placement: placed.Placed[0].Placement}}
	pinned.Placed = []PlacedDevices{{gpus(4), podOf("p", 1, "nodeName: a100-1").Placement}}
	named := "status: {resourceClaimStatuses: [{name: c, resourceClaimName: p-c}]}"

	for name, test := range map[string]struct {
		stored []Holder
		want   string
	}{
		"an unbound pod holds each class":    {[]Holder{podOf("p", 2)}, "a100=2 gpu=2 h100=2"},
		"unless it rules one out":            {[]Holder{podOf("p", 2, onH100)}, "gpu=2 h100=2"},
		"a bound pod holds its node's":       {[]Holder{podOf("p", 2, "nodeName: a100-1")}, "a100=2 gpu=2"},
		"whatever its selector says":         {[]Holder{podOf("p", 2, "nodeName: a100-1", onH100)}, "a100=2 gpu=2"},
		"a finished pod holds nothing":       {[]Holder{podOf("p", 2, "status: {phase: Failed}")}, ""},
		"nor does a queued one":              {[]Holder{podOf("p", 2, queued)}, ""},
		"nor an exempt one":                  {[]Holder{podOf("p", 2, "metadata: {namespace: exempt}")}, ""},
		"one behind Usher's gate does":       {[]Holder{podOf("p", 2, onH100, "schedulingGates: [{name: usher.dev/reservation}]")}, "gpu=2 h100=2"},
		"a request covers its pods":          {[]Holder{requestOf("job", 4), podOf("p", 1, consumesJob), podOf("q", 2, consumesJob)}, "a100=4 gpu=4 h100=4"},
		"up to its demand":                   {[]Holder{requestOf("job", 1), podOf("p", 3, consumesJob, onH100), podOf("q", 2, consumesJob, onH100)}, "a100=1 gpu=5 h100=5"},
		"and no other pod":                   {[]Holder{requestOf("job", 4), podOf("p", 1)}, "a100=5 gpu=5 h100=5"},
		"a request holds classes by pod set": {[]Holder{placed}, "a100=2 gpu=6 h100=6"},

		"a claim alone holds nothing": {[]Holder{claimOf("shared", 2), claimTemplateOf(2)}, ""},
		"a shared claim counts once":  {[]Holder{claimOf("shared", 2), podOf("p", 0, ofShared, onH100), podOf("q", 1, ofShared, onH100)}, "gpu=3 h100=3"},
		"not for a queued pod":        {[]Holder{claimOf("shared", 2), podOf("p", 0, ofShared, queued)}, ""},
		"a template counts for each":  {[]Holder{claimTemplateOf(2), podOf("p", 0, ofTemplate, onH100), podOf("q", 0, ofTemplate, onH100)}, "gpu=4 h100=4"},
		"once with the claim from it": {[]Holder{claimTemplateOf(2), podOf("p", 0, ofTemplate, onH100), claimOf("p-c", 2, generatedFor("p"))}, "gpu=2 h100=2"},
		"which outlives it":           {[]Holder{podOf("p", 0, ofTemplate, onH100), claimOf("p-c", 2, generatedFor("p"))}, "gpu=2 h100=2"},
		"and its larger successor":    {[]Holder{claimTemplateOf(8), podOf("p", 0, ofTemplate, "nodeName: h100-1", named), claimOf("p-c", 2, generatedFor("p"))}, "gpu=2 h100=2"},
		"unless it can be made again": {[]Holder{claimTemplateOf(8), podOf("p", 0, ofTemplate, onH100, named), claimOf("p-c", 2, generatedFor("p"))}, "gpu=8 h100=8"},
		"a request's shared claim":    {[]Holder{claimOf("shared", 2), claiming}, "gpu=2 h100=2"},
		"a request that names a node": {[]Holder{pinned}, "a100=4 gpu=4"},
		"and is under the request":    {[]Holder{requestOf("job", 2), claimTemplateOf(2), podOf("p", 0, ofTemplate, consumesJob)}, "a100=2 gpu=2 h100=2"},
		"the name of a DeviceClass":   {[]Holder{podOf("p", 0, onH100, "containers: [{resources: {requests: {deviceclass.resource.kubernetes.io/gpu: 3}}}]")}, "gpu=3 h100=3"},
	} {
		for seed := range uint64(8) {
			b, u, order := budgetWith(t, everything), listedUsage(), append(catalog(), test.stored...)
			random := rand.New(rand.NewPCG(seed, 0))
			random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			for _, h := range order {
				if u.Put(h); random.IntN(2) == 0 {
					u.Used(b)
				}
			}
			if got := show(u.Used(b)); got != test.want {
				t.Errorf("%s, seed %d: got %q, want %q", name, seed, got, test.want)
			}
			random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			for _, h := range order {
				u.Delete(h, time.Time{})
			}
			if got := show(u.Used(b)) + show(u.Gated(b)); got != "" || len(u.stored) != 1 {
				t.Errorf("%s, seed %d: %q is left, in %d namespaces", name, seed, got, len(u.stored)-1)
			}
		}
	}
}

func TestAChangeToTheCatalogIsCounted(t *testing.T) {
	b, u := budgetWith(t, everything), listedUsage(append(catalog(), podOf("p", 2, "nodeName: a100-1"))...)
	for _, step := range []struct {
		change func() bool
		want   string
	}{
		{func() bool { return !u.Put(holderFrom(NodeKind, "a100-1", "metadata: {labels: {model: a100}}")) }, "a100=2 gpu=2"},
		{func() bool { return u.Put(holderFrom(NodeKind, "a100-1", "metadata: {labels: {model: h100}}")) }, "gpu=2 h100=2"},
		{func() bool { return u.Delete(holderFrom(NodeKind, "a100-1", ""), time.Time{}) }, "a100=2 gpu=2 h100=2"},
		{func() bool { return u.Delete(holderFrom(GPUClassKind, "h100", ""), time.Time{}) }, "a100=2 gpu=2"},
		{func() bool {
			return u.Put(holderFrom(GPUClassKind, "a100", "spec: {resourceName: nvidia.com/mig-1g.10gb}"))
		}, "gpu=2"},
	} {
		if ok, got := step.change(), show(u.Used(b)); !ok || got != step.want {
			t.Fatalf("got %q, want %q; the change was reported rightly: %t", got, step.want, ok)
		}
	}
}

func TestShares(t *testing.T) {
	const ofWeb = "metadata: {labels: {pod-template-hash: abc}, ownerReferences: [{kind: ReplicaSet, name: web-abc, controller: true}]}"
	u := listedUsage(append(catalog(),
		requestOf("job", 9), podOf("worker", 2, consumesJob, "nodeName: a100-1"), podOf("next", 3, consumesJob),
		podOf("web-abc-1", 2, ofWeb, "nodeName: a100-1"), podOf("web-abc-2", 2, ofWeb), podOf("web-abc-3", 2, ofWeb, queued),
		podOf("alone", 1), podOf("cpu", 0), claimOf("shared", 3), podOf("sharer", 0, ofShared, "nodeName: a100-1"),
		podOf("elsewhere", 5, "metadata: {namespace: b}"))...)
	var got []string
	for _, s := range u.Shares("a", gpu) {
		got = append(got, fmt.Sprintf("%s %s: %s held, %s running, %s idle, %s gated", s.Kind, s.Name, &s.Held, &s.Running, &s.Idle, &s.Gated))
	}
	if diff := cmp.Diff([]string{
		"ProvisioningRequest job: 9 held, 2 running, 4 idle, 0 gated",
		"Deployment web: 4 held, 2 running, 0 idle, 2 gated",
		"ResourceClaim shared: 3 held, 3 running, 0 idle, 0 gated",
		"Pod alone: 1 held, 0 running, 0 idle, 0 gated",
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	b := budgetOf("a", 99)
	if got := strings.Join([]string{show(u.Used(b)), show(u.Idle(b)), show(u.Gated(b))}, ", "); got != "gpu=22, gpu=4, gpu=2" {
		t.Errorf("used, idle and gated are %s", got)
	}
}

func TestOnlyOwnedRequestsWithRoomAreIdle(t *testing.T) {
	owned := func(name string) Holder {
		return holderFrom(RequestKind, name, `metadata: {ownerReferences: [{name: o}], annotations: {usher.dev/demand: '{"resources": {"nvidia.com/gpu": "2"}}'}}`)
	}
	u := listedUsage(owned("job"), podOf("p", 2, consumesJob), owned("idle"), requestOf("unowned", 2))
	names := func(wanted bool) (all []string) {
		for _, r := range u.IdleRequests(func(string) bool { return wanted }) {
			all = append(all, r.Name)
		}
		return all
	}
	if got := slices.Concat(names(true), names(false)); !slices.Equal(got, []string{"idle"}) {
		t.Errorf("got %q", got)
	}
}
