package room_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/room"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/test/fixture"
)

func describe(left room.Room, err error) string {
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, class := range slices.Sorted(maps.Keys(left)) {
		parts = append(parts, fmt.Sprintf("%d left of %s", left[class].Free, class))
	}
	return strings.Join(parts, ", ")
}

func TestWhatFitsInAMember(t *testing.T) {
	job := func(pods, gpus int, class string) string {
		return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: j%s}, spec: {parallelism: %d,
  template: {spec: {nodeSelector: {%s}, containers: [{name: a, resources: {limits: {nvidia.com/gpu: %d}}}]}}}}`,
			class, pods, map[bool]string{true: "gpu: " + class}[class != ""], gpus)
	}
	classes := fixture.Typed[v1alpha1.GPUClassList](t, `{items: [{metadata: {name: a100}, spec: {resourceName: nvidia.com/gpu, nodeSelector: {gpu: a100}}},
  {metadata: {name: h100}, spec: {resourceName: nvidia.com/gpu, nodeSelector: {gpu: h100}}}]}`).Items
	free := room.Room{"a100": {Total: 16, Free: 6, MaxFreePerNode: 2}, "h100": {Total: 16, Free: 12, MaxFreePerNode: 8}}
	for _, c := range []struct {
		manifests []string
		room      room.Room
		want      string
	}{
		{[]string{job(1, 8, "h100")}, free, "4 left of h100"},
		{[]string{job(2, 8, "h100")}, free, "has too few h100 free for the Work's 16"},
		{[]string{job(3, 8, "h100")}, free, "has 16 h100 in all, and the Work needs 24"},
		{[]string{job(1, 4, "a100")}, free, "has no node with 4 a100 free"},
		{[]string{job(9, 2, "")}, free, "0 left of a100, 0 left of h100"},
		{[]string{job(2, 4, "")}, free, "6 left of a100, 4 left of h100"},
		{[]string{job(4, 4, "")}, free, "has too few a100 or h100 free for the Work's 16"},
		{[]string{job(4, 1, ""), job(3, 2, "a100")}, free, "0 left of a100, 8 left of h100"},
		{[]string{job(1, 8, "h100")}, free.AtMost(room.Room{"h100": {Free: 4}}), "has too few h100 free for the Work's 8"},
		{[]string{job(1, 8, "h100")}, nil, "has no count of its h100; see its status"},
		{[]string{job(1, 0, "h100")}, nil, ""},
	} {
		w := fixture.Typed[v1alpha1.Work](t, "{metadata: {namespace: team}, spec: {manifests: ["+strings.Join(c.manifests, ", ")+"]}}")
		if got := describe(room.NeedOf(t.Context(), workpods.Of(w, nil), classes).Take(c.room)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.manifests, got, c.want)
		}
	}
}

func TestClaimsThatFitInAMember(t *testing.T) {
	job := func(pods, gpus int, claim string) string {
		return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: j%d}, spec: {parallelism: %[1]d,
  template: {spec: {resourceClaims: [{name: a, %[3]s: c}], containers: [{name: a, resources: {limits: {nvidia.com/gpu: %[2]d}}}]}}}}`, pods, gpus, claim)
	}
	own := func(pods, gpus int, request string) string {
		return job(pods, gpus, "resourceClaimTemplateName") +
			", {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: c}, spec: {spec: {devices: {requests: [{name: a, " + request + "}]}}}}"
	}
	shared := func(request string) string {
		return job(2, 0, "resourceClaimName") + ", " + job(3, 0, "resourceClaimName") +
			", {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c}, spec: {devices: {requests: [{name: a, " + request + "}]}}}"
	}
	exactly := func(count int) string { return fmt.Sprintf("exactly: {deviceClassName: gpu, count: %d}", count) }
	classes := fixture.Typed[v1alpha1.GPUClassList](t, `{items: [{metadata: {name: h100}, spec: {resourceName: nvidia.com/gpu}},
  {metadata: {name: mi300}, spec: {resourceName: deviceclass.resource.kubernetes.io/amd}}]}`).Items
	free := room.Room{"h100": {Total: 16, Free: 12, MaxFreePerNode: 4}, "mi300": {Total: 8, Free: 2, MaxFreePerNode: 2}}
	either := func(count int, class string, otherwise int) string {
		return fmt.Sprintf("firstAvailable: [{name: a, deviceClassName: gpu, count: %d}, {name: b, deviceClassName: %s, count: %d}]", count, class, otherwise)
	}
	deviceClass := fixture.Typed[resourcev1.DeviceClass](t, "{metadata: {name: gpu}, spec: {extendedResourceName: nvidia.com/gpu}}")
	for name, c := range map[string]struct{ manifests, want string }{
		"each pod has its own":         {own(3, 0, exactly(4)), "0 left of h100"},
		"too many pods":                {own(4, 0, exactly(4)), "has too few h100 free for the Work's 16"},
		"too large for a node":         {own(1, 0, exactly(5)), "has no node with 5 h100 free"},
		"beside a container's devices": {own(1, 2, exactly(3)), "has no node with 5 h100 free"},
		"a shared claim counts once":   {shared(exactly(4)), "8 left of h100"},
		"and must fit a node":          {shared(exactly(5)), "has no node with 5 h100 free"},
		"all devices are at least one": {own(2, 0, "exactly: {deviceClassName: gpu, allocationMode: All}"), "10 left of h100"},
		"monitoring takes none":        {own(1, 0, "exactly: {deviceClassName: gpu, count: 8, adminAccess: true}"), ""},
		"the first alternative":        {own(1, 0, either(4, "gpu", 2)), "8 left of h100"},
		"a smaller one":                {own(1, 0, either(8, "gpu", 2)), "10 left of h100"},
		"one of another class":         {own(1, 0, either(8, "amd", 2)), "0 left of mi300"},
		"none of them":                 {own(1, 0, either(8, "amd", 4)), "has no node with 8 h100 free; it also has no node with 4 mi300 free"},
	} {
		manifests := workpods.Of(fixture.Typed[v1alpha1.Work](t, "{metadata: {namespace: team}, spec: {manifests: ["+c.manifests+"]}}"), nil)
		before := fmt.Sprint(manifests.All[len(manifests.All)-1].Object)
		if got := describe(room.NeedOf(t.Context(), manifests, classes, *deviceClass).Take(free)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if after := fmt.Sprint(manifests.All[len(manifests.All)-1].Object); after != before {
			t.Errorf("%s: the claim became %s", name, after)
		}
	}
}
