package trimcache

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func TestStore(t *testing.T) {
	// The store keeps "name@node" for each bound pod, and indexes by the node's one letter.
	s := NewStore(func(pod *corev1.Pod) *string {
		if pod.Spec.NodeName == "" {
			return nil
		}
		return new(pod.Name + "@" + pod.Spec.NodeName)
	}, Indexes[string]{"node": func(item *string) string { return (*item)[len(*item)-1:] }})
	sorted := func(items []*string) (values []string) {
		for _, item := range items {
			values = append(values, *item)
		}
		slices.Sort(values)
		return values
	}
	var changes, seenByHandler []string
	s.OnChange = func(before, after *string) {
		changes = append(changes, fmt.Sprintf("%s>%s", ptr.Deref(before, ""), ptr.Deref(after, "")))
		if seenByHandler == nil {
			seenByHandler = sorted(s.List())
		}
	}
	on := func(name, node string) *corev1.Pod {
		pod := newPod(name, 1)
		pod.Spec.NodeName = node
		return pod
	}
	list := func(pods ...*corev1.Pod) error {
		var listing []any
		for _, pod := range pods {
			listed, _ := fanOut[corev1.Pod]{s}.Transformer()(pod)
			listing = append(listing, listed)
		}
		return fanOut[corev1.Pod]{s}.Replace(listing, "1")
	}
	if s.HasSynced() {
		t.Error("the store has synced before a listing")
	}

	for _, step := range []struct {
		name              string
		do                func() error
		changes, all, onX []string
	}{
		{"a listing", func() error { return list(on("a", "x"), on("b", "y"), on("c", "")) }, []string{">a@x", ">b@y"}, []string{"a@x", "b@y"}, []string{"a@x"}},
		{"an unwanted pod changes", func() error { return s.Update(on("c", "")) }, nil, []string{"a@x", "b@y"}, []string{"a@x"}},
		{"an unwanted pod goes", func() error { return s.Delete(on("d", "")) }, nil, []string{"a@x", "b@y"}, []string{"a@x"}},
		{"a pod becomes wanted", func() error { return s.Update(on("c", "x")) }, []string{">c@x"}, []string{"a@x", "b@y", "c@x"}, []string{"a@x", "c@x"}},
		{"a pod changes", func() error { return s.Update(on("a", "y")) }, []string{"a@x>a@y"}, []string{"a@y", "b@y", "c@x"}, []string{"c@x"}},
		{"a pod becomes unwanted", func() error { return s.Update(on("c", "")) }, []string{"c@x>"}, []string{"a@y", "b@y"}, nil},
		{"a second listing", func() error { return list(on("a", "x"), on("e", "y")) }, []string{">e@y", "a@y>a@x", "b@y>"}, []string{"a@x", "e@y"}, []string{"a@x"}},
		{"a pod goes", func() error { return s.Delete(on("a", "x")) }, []string{"a@x>"}, []string{"e@y"}, nil},
	} {
		changes, seenByHandler = nil, nil
		if err := step.do(); err != nil || !s.HasSynced() {
			t.Fatalf("%s: the error is %v, and HasSynced %t", step.name, err, s.HasSynced())
		}
		slices.Sort(changes)
		if diff := cmp.Diff([][]string{step.changes, step.all, step.onX}, [][]string{changes, sorted(s.List()), sorted(s.ByIndex("node", "x"))}); diff != "" {
			t.Errorf("%s: the changes, the list and the index (-want +got):\n%s", step.name, diff)
		}
		if changes != nil && !slices.Equal(seenByHandler, step.all) {
			t.Errorf("%s: the first OnChange saw %v", step.name, seenByHandler)
		}
	}
}
