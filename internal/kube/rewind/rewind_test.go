package rewind

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// server answers each list with the next version, where an empty one is an outage, and then keeps the last.
// It has one Budget, at version 5, and stands for a cache too.
type server struct {
	client.Reader
	versions []string
	cached   string
}

func (s *server) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	if cache, ok := list.(*v1alpha1.BudgetList); ok {
		cache.Items = []v1alpha1.Budget{{ObjectMeta: metav1.ObjectMeta{UID: "a", ResourceVersion: s.cached}}}
		return nil
	}
	list.(*metav1.PartialObjectMetadataList).Items = []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{UID: "a", ResourceVersion: "5"}}}
	list.SetResourceVersion(s.versions[0])
	if len(s.versions) > 1 {
		s.versions = s.versions[1:]
	}
	if list.GetResourceVersion() == "" {
		return errors.New("away")
	}
	return nil
}

func TestDetector(t *testing.T) {
	for name, c := range map[string]struct {
		versions []string
		cached   string
		rewound  bool
	}{
		"versions rise":              {[]string{"9", "10", "10", "200"}, "5", false},
		"an outage":                  {[]string{"", "10", "", "11"}, "4", false},
		"an outage hides a restore":  {[]string{"10", "", "", "9"}, "5", true},
		"the revision has caught up": {[]string{"", "11"}, "8", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				s := &server{versions: c.versions, cached: c.cached}
				if err := (Detector{s, s}).Start(ctx); (err != nil) != c.rewound {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}
