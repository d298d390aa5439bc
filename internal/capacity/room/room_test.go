package room_test

import (
	"fmt"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/room"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/test/fixture"
)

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
		{[]string{job(1, 8, "h100")}, free, "6 and 4 left"},
		{[]string{job(2, 8, "h100")}, free, "has too few h100 free for the Work's 16"},
		{[]string{job(3, 8, "h100")}, free, "has 16 h100 in all, and the Work needs 24"},
		{[]string{job(1, 4, "a100")}, free, "has no node with 4 a100 free"},
		{[]string{job(9, 2, "")}, free, "0 and 0 left"},
		{[]string{job(2, 4, "")}, free, "6 and 4 left"},
		{[]string{job(4, 4, "")}, free, "has too few a100 or h100 free for the Work's 16"},
		{[]string{job(4, 1, ""), job(3, 2, "a100")}, free, "0 and 8 left"},
		{[]string{job(1, 8, "h100")}, free.AtMost(room.Room{"h100": {Free: 4}}), "has too few h100 free for the Work's 8"},
		{[]string{job(1, 8, "h100")}, nil, "has no count of its h100; see its status"},
		{[]string{job(1, 0, "h100")}, nil, "0 and 0 left"},
	} {
		w := fixture.Typed[v1alpha1.Work](t, "{metadata: {namespace: team}, spec: {manifests: ["+strings.Join(c.manifests, ", ")+"]}}")
		left, err := room.NeedOf(t.Context(), workpods.Of(w, nil), classes).Take(c.room)
		got := fmt.Sprintf("%d and %d left", left["a100"].Free, left["h100"].Free)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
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
	classes := fixture.Typed[v1alpha1.GPUClassList](t, "{items: [{metadata: {name: h100}, spec: {resourceName: nvidia.com/gpu}}]}").Items
	deviceClass := fixture.Typed[resourcev1.DeviceClass](t, "{metadata: {name: gpu}, spec: {extendedResourceName: nvidia.com/gpu}}")
	for name, c := range map[string]struct{ manifests, want string }{
		"each pod has its own":         {own(3, 0, exactly(4)), "0 left"},
		"too many pods":                {own(4, 0, exactly(4)), "has too few h100 free for the Work's 16"},
		"too large for a node":         {own(1, 0, exactly(5)), "has no node with 5 h100 free"},
		"beside a container's devices": {own(1, 2, exactly(3)), "has no node with 5 h100 free"},
		"a shared claim counts once":   {shared(exactly(4)), "8 left"},
		"and must fit a node":          {shared(exactly(5)), "has no node with 5 h100 free"},
		"all devices are at least one": {own(2, 0, "exactly: {deviceClassName: gpu, allocationMode: All}"), "10 left"},
		"monitoring takes none":        {own(1, 0, "exactly: {deviceClassName: gpu, count: 8, adminAccess: true}"), "12 left"},
		"the smallest alternative":     {own(1, 0, "firstAvailable: [{name: a, deviceClassName: gpu, count: 8}, {name: b, deviceClassName: gpu, count: 2}]"), "10 left"},
		"a choice of classes":          {own(1, 0, "firstAvailable: [{name: a, deviceClassName: gpu, count: 8}, {name: b, deviceClassName: other}]"), "12 left"},
	} {
		manifests := workpods.Of(fixture.Typed[v1alpha1.Work](t, "{metadata: {namespace: team}, spec: {manifests: ["+c.manifests+"]}}"), nil)
		before := fmt.Sprint(manifests.All[len(manifests.All)-1].Object)
		left, err := room.NeedOf(t.Context(), manifests, classes, *deviceClass).Take(room.Room{"h100": {Total: 16, Free: 12, MaxFreePerNode: 4}})
		got := fmt.Sprintf("%d left", left["h100"].Free)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if after := fmt.Sprint(manifests.All[len(manifests.All)-1].Object); after != before {
			t.Errorf("%s: the claim became %s", name, after)
		}
	}
}
