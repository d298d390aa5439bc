package work

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	deviceinventory "github.com/usher-k8s/usher/internal/capacity/inventory"
	"github.com/usher-k8s/usher/internal/multicluster/member"
)

// allBut grants every right but those that it lists.
type allBut []member.Right

func (a allBut) Has(right member.Right) bool   { return !a.Lacks(right) }
func (a allBut) Lacks(right member.Right) bool { return slices.Contains(a, right) }

func TestWhichRightsAreMissing(t *testing.T) {
	widgets := schema.GroupResource{Group: "example.com", Resource: "widgets"}
	n := needs{tenants: []string{"team-a", "team-b"}, unwatched: map[schema.GroupResource][]string{widgets: {"team-a"}}, counted: deviceinventory.Reads}
	byName := metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: n.tenants}}}
	teamB, watchWidgets := member.Impersonate("usher:team-b"), member.WatchRights(widgets)[1]
	for name, tt := range map[string]struct {
		denied       allBut
		selector     metav1.LabelSelector
		want, hidden string
	}{
		"none":                                 {},
		"a tenant that the selector names":     {denied: allBut{teamB}, selector: byName, want: "may not impersonate usher:team-b; grant", hidden: "team-a"},
		"a tenant that it selects by labels":   {denied: allBut{teamB}, want: "usher:<namespace> for 1 of the allowed namespaces", hidden: "team-b"},
		"a kind in use":                        {denied: allBut{watchWidgets}, want: "may not list and watch widgets.example.com", hidden: "team-a"},
		"a kind that its tenant may not write": {denied: allBut{watchWidgets, createRight("team-a", widgets)}},
		"only what counting takes":             {denied: member.WatchRights(corev1.Resource("nodes"))},
	} {
		for _, right := range tt.denied {
			if !slices.Contains(n.rights(), right) {
				t.Errorf("%s: the member is not asked about %v", name, right)
			}
		}
		got, _ := n.missing(tt.denied, &tt.selector)
		if !strings.Contains(got, tt.want) || (got == "") != (tt.want == "") || tt.hidden != "" && strings.Contains(got, tt.hidden) {
			t.Errorf("%s: got %q, want %q without %q", name, got, tt.want, tt.hidden)
		}
	}
}

func TestCountsFitTheStatus(t *testing.T) {
	statusOf := func(classCount int) (status v1alpha1.MemberClusterStatus) {
		classes, counts := make([]v1alpha1.GPUClass, classCount), make([]deviceinventory.Counts, classCount)
		for i := range classes {
			classes[i].Name = fmt.Sprintf("gpu-%03d", classCount-i)
			counts[i] = deviceinventory.Counts{Total: int64(8 * (i % 2)), Free: int64(3 * (i % 2))}
		}
		setCounts(&status, memberClassesOf(classes, counts))
		return status
	}
	if got := statusOf(4); len(got.GPUClasses) != 4 || got.Summary != "gpu-001 3/8, gpu-003 3/8" {
		t.Errorf("got %+v", got)
	}
	got := statusOf(600)
	if len(got.GPUClasses) != maxCountedClasses || got.GPUClasses[1].Total == 0 || len(got.Summary) > maxSummary || !strings.HasSuffix(got.Summary, "3/8, ...") {
		t.Errorf("got %d classes and %q", len(got.GPUClasses), got.Summary)
	}
}
