package hours

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Stored records are found by these.
func TestARecordKeepsItsNameAndLabel(t *testing.T) {
	record := newRecord(&v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: "team-a", UID: "1234"}}, "2027-01", 0)
	if got, want := record.Name+" "+record.Labels[v1alpha1.LabelUsageBudget], "team-a.2027-01.03ac6742 96c2886c51d1dfb4901d9feccff66213"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
