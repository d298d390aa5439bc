package work

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/room"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestRoomIsPromisedOnce(t *testing.T) {
	w := fixture.Typed[v1alpha1.Work](t, `{metadata: {namespace: team}, spec: {manifests: [
  {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: 8}}}]}}]}}`)
	classes := fixture.Typed[v1alpha1.GPUClassList](t, "{items: [{metadata: {name: h100}, spec: {resourceName: nvidia.com/gpu}}]}").Items
	need := room.NeedOf(t.Context(), workpods.Of(w, nil), classes)
	east := fixture.Typed[v1alpha1.MemberCluster](t, "{metadata: {name: east}, status: {gpuClasses: [{name: h100, total: 8, free: 8, maxFreePerNode: 8}]}}")
	west := fixture.Typed[v1alpha1.MemberCluster](t, "{metadata: {name: west}, status: {gpuClasses: [{name: h100, total: 16, free: 16, maxFreePerNode: 8}]}}")
	pl := &placer{promises: map[string][]promise{}}
	expect := func(what, works, want string) {
		t.Helper()
		var got []string
		for uid := range strings.FieldsSeq(works) {
			w.UID = types.UID(uid)
			chosen, _ := pl.choose(w, need, []*v1alpha1.MemberCluster{east, west}, nil)
			got = append(got, uid+":"+chosen)
		}
		if strings.Join(got, " ") != want {
			t.Fatalf("%s: got %q, want %q", what, got, want)
		}
	}
	count := func(free int64) {
		west.Status.GPUClasses[0].Free = free
		pl.observe(west)
	}
	expect("a burst", "a b c d", "a:west b:east c:west d:")
	expect("a stale pass", "c a d", "c:west a:west d:")
	count(8)
	expect("one of two is counted", "d", "d:")
	count(0)
	count(8)
	expect("both were, and one has finished", "d e", "d:west e:")
	const held = "east holds its room for Works that were placed in the last minute"
	if _, obstacles := pl.choose(w, need, []*v1alpha1.MemberCluster{east}, nil); strings.Join(obstacles, "; ") != held {
		t.Errorf("got the obstacles %q", obstacles)
	}
	w.UID = "b"
	pl.release(w, "east")
	expect("one is deleted before its pods come", "e f", "e:east f:")
}
