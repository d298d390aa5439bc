package room_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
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
		left, err := room.NeedOf(t.Context(), budget.WorkCharge(t.Context(), w), workpods.Of(w, nil), classes).Take(c.room)
		got := fmt.Sprintf("%d and %d left", left["a100"].Free, left["h100"].Free)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.manifests, got, c.want)
		}
	}
}
