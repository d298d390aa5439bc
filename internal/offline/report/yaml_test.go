package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestYAMLKeepsOrderAcrossBatches(t *testing.T) {
	r := &Report{Results: make([]Result, 2*yamlBatch+1)}
	var got, want strings.Builder
	// The results in between have no object.
	for i := 0; i < len(r.Results); i += 2 {
		r.Results[i].Object = fmt.Appendf(nil, `{"index": %d}`, i)
		fmt.Fprintf(&want, "---\nindex: %d\n", i)
	}
	if err := Write(&got, "yaml", r, Options{}); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want.String(), got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
