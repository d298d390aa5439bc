package rewind

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// server answers each list with the next version, where an empty one is an outage, and then keeps the last.
type server struct {
	client.Reader
	versions []string
}

func (s *server) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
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
		rewound  bool
	}{
		"versions rise":             {[]string{"9", "10", "10", "200"}, false},
		"an outage":                 {[]string{"", "10", "", "11"}, false},
		"an outage hides a restore": {[]string{"10", "", "", "9"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				if err := (Detector{&server{versions: c.versions}}).Start(ctx); (err != nil) != c.rewound {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}
