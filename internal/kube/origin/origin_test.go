package origin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func withRecord(namespace, record string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: "a", UID: "new", Annotations: map[string]string{v1alpha1.AnnotationOrigin: record},
	}}
}

func TestOnlyAnObjectsOwnRecordCounts(t *testing.T) {
	for record, restored := range map[string]bool{
		`{"namespace": "team", "name": "a", "uids": ["old"], "installation": "x@1"}`: true,
		`{"name": "a", "uids": ["old"], "later": "field"}`:                           true,
		`{"name": "a", "uids": ["old", "new"]}`:                                      false,
		`{"namespace": "other", "name": "a", "uids": ["old"]}`:                       false,
		`{"namespace": "team", "name": "b", "uids": ["old"]}`:                        false,
		`{"name": "a", "uids": ["old"], "installation": "x,y!=z@1"}`:                 false,
		`{"name": "a", "uids": ["old"], "takenOver": ["@1"]}`:                        false,
		`{"name": "a", "uids": ["old"]`:                                              false,
	} {
		if o := withRecord("team", record); Of(o).IsRestoredAs(o) != restored {
			t.Errorf("%s gives %+v", record, Of(o))
		}
	}
}

func TestARecordRemembersItsLatestUIDs(t *testing.T) {
	var r Record
	for i := range 3 * maxRemembered {
		r = Record{UIDs: []types.UID{types.UID(fmt.Sprint(i / 2))}}.Remembering(r)
	}
	if len(r.UIDs) != maxRemembered || r.UIDs[0] != "8" || r.UID() != "23" {
		t.Errorf("got %v", r.UIDs)
	}
}

func TestATakeOverHoldsOnlyWhereItWasAskedFor(t *testing.T) {
	const original, restored, clone Installation = "x@1", "x@2", "y@3"
	want := func(got []Installation, want ...Installation) {
		t.Helper()
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	}
	host := withRecord("", Record{Name: "a", Installation: original}.String())
	want(original.Awaited(host, []Installation{"", original}))
	want(restored.Awaited(host, nil), original)
	want(restored.InCharge(host), restored)

	host.Annotations[v1alpha1.AnnotationTakeOver] = "true"
	if err := restored.TakeOver(t.Context(), fake.NewClientBuilder().WithObjects(host).Build(), host, []Installation{"w@0", restored}); err != nil {
		t.Fatal(err)
	}
	if TakeOverRequested(host) {
		t.Error("a backup would have the request")
	}
	want(restored.InCharge(host), restored, "w@0", original)
	want(restored.Awaited(host, []Installation{original, clone}), clone)
	want(clone.InCharge(host), clone)
	want(clone.Awaited(host, nil), "w@0", original, restored)
}

// The ID is on running instances, so it can never change.
func TestIdentity(t *testing.T) {
	cluster := fake.NewClientBuilder().WithObjects(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: "1234"}}).Build()
	for id, want := range map[string]Installation{"": "e07e821062f18e6a1bfdbe8b0f5b78a6@03ac674216f3", "blue": "blue@03ac674216f3"} {
		if got, err := (&Identity{Reader: cluster, Namespace: "usher-system", ID: id}).Get(t.Context()); got != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestRestoredEnding(t *testing.T) {
	const record = `{"name": "a", "uids": ["old"], "ending": {"type": "Failed", "status": "True", "reason": "NoRoom", "lastTransitionTime": "2026-01-01T00:00:00Z"}}`
	for name, c := range map[string]struct {
		from, to string
		finished bool
	}{
		"a failure":                      {finished: true},
		"an expired booking":             {"Failed", "BookingExpired", true},
		"the request's own life":         {"old", "new", false},
		"a condition that ends nothing":  {"Failed", "Provisioned", false},
		"one that the status cannot get": {"NoRoom", "no room", false},
	} {
		if got := RestoredEnding(withRecord("team", strings.Replace(record, c.from, c.to, 1))); (got != nil) != c.finished {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
