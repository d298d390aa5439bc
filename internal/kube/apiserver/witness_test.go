package apiserver_test

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/test/controlplane"
)

// witness is a mutating and a validating webhook that record what they are sent. The answer to a
// create would not do: it has been through storage, and been defaulted again.
type witness struct {
	lock    sync.Mutex
	objects map[string]object
}

func newWitness(t *testing.T, plane *controlplane.ControlPlane) *witness {
	w := &witness{objects: map[string]object{}}
	server := httptest.NewTLSServer(w)
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for _, step := range []string{"Mutating", "Validating"} {
		configuration := with(`{apiVersion: admissionregistration.k8s.io/v1, kind: `+step+`WebhookConfiguration, metadata: {name: witness},
			webhooks: [{name: witness.example.com, sideEffects: None, admissionReviewVersions: [v1],
			matchConditions: [{name: dry-run, expression: request.dryRun}],
			rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]}]}`,
			"webhooks[0].clientConfig", object{"url": server.URL + "/" + step, "caBundle": authority})
		if err := plane.Client.Create(t.Context(), &unstructured.Unstructured{Object: configuration}); err != nil {
			t.Fatal(err)
		}
	}
	return w
}

func (w *witness) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	var review object
	if err := json.Unmarshal(must(io.ReadAll(request.Body)), &review); err != nil {
		http.Error(response, err.Error(), http.StatusBadRequest)
		return
	}
	w.lock.Lock()
	w.objects[request.URL.Path], _ = get(review, "request.object").(object)
	w.lock.Unlock()

	review["response"] = object{"uid": get(review, "request.uid"), "allowed": true}
	delete(review, "request")
	response.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(response).Encode(review)
}

// take returns what was sent since the last call.
func (w *witness) take() (mutating, validating object) {
	w.lock.Lock()
	defer w.lock.Unlock()
	defer clear(w.objects)
	return w.objects["/Mutating"], w.objects["/Validating"]
}
