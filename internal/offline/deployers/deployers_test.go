package deployers

import (
	"encoding/json"
	"testing"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
)

func TestEachCRDLoads(t *testing.T) {
	crds := CRDs()
	if len(crds) != 18 {
		t.Errorf("there are %d CRDs", len(crds))
	}
	server := apiserver.New(apiserver.Options{Assumed: crds})
	for kind, unpack := range crds {
		var crd struct {
			Spec struct{ Versions []struct{ Name string } }
		}
		data, err := unpack()
		if err != nil || json.Unmarshal(data, &crd) != nil {
			t.Fatalf("%s: %v", kind, err)
		}
		if found, err := server.Kind(kind.WithVersion(crd.Spec.Versions[0].Name)); err != nil || !found.Known || !found.Namespaced {
			t.Errorf("%s: got %+v, %v", kind, found, err)
		}
	}
}
