package watch

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestUsageRecordsAreWatchedOnlyByName(t *testing.T) {
	var catalog Catalog
	for _, kind := range []string{"Budget", "ClusterUsageRecord", "UsageRecord"} {
		catalog = append(catalog, Kind{metav1.APIResource{Group: "usher.dev", Kind: kind, Name: kind + "s", Verbs: []string{"list", "watch"}}})
	}
	for want, args := range map[string][]string{"Budget": nil, "UsageRecord": {"usagerecord"}} {
		if got, err := catalog.Resolve(args); err != nil || !slices.EqualFunc(got, []string{want}, func(k Kind, name string) bool { return k.Kind == name }) {
			t.Errorf("%q: got %v, %v; want only %s", args, got, err, want)
		}
	}
}
