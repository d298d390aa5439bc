// Package probe is run by the test of testcache, which looks at what go test says of it.
package probe

import (
	"testing"

	"github.com/usher-k8s/usher/test/testcache"
)

const bin = "../../../../bin"

var errBeforeTests = testcache.Disable(bin)

func TestWithDisable(t *testing.T) {
	if err := testcache.Disable(bin); err != nil {
		t.Error(err)
	}
}

func TestWithACallBeforeTheTests(t *testing.T) {
	if errBeforeTests == nil {
		t.Error("a call that can have no effect succeeded")
	}
}
