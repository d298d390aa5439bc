package check

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestUserHasTheGroupsOfImpersonation(t *testing.T) {
	for _, c := range []struct {
		name         string
		groups, want []string
	}{
		{"ana", nil, []string{"system:authenticated"}},
		{"ana", []string{"dev"}, []string{"dev", "system:authenticated"}},
		{"ana", []string{"system:unauthenticated"}, []string{"system:unauthenticated"}},
		{"system:anonymous", nil, []string{"system:unauthenticated"}},
		{"system:serviceaccount:ci:flux", nil, []string{"system:serviceaccounts", "system:serviceaccounts:ci", "system:authenticated"}},
		{"system:serviceaccount:ci:flux", []string{"dev"}, []string{"dev", "system:authenticated"}},
	} {
		if diff := cmp.Diff(c.want, User(c.name, c.groups).Groups); diff != "" {
			t.Errorf("%s in %q (-want +got):\n%s", c.name, c.groups, diff)
		}
	}
}
