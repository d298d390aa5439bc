package webhooks

import (
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// gate lets only the API server through to a handler. It reads nothing that a stranger sends, and
// gives one no log line, span or room.
type gate struct {
	accepted *acceptedPaths
	// needsCertificate means that the server verifies a client's certificate, if it shows one.
	needsCertificate bool
	// exposed is called when the API server may have told a requester the secret.
	exposed func()
}

func (g gate) before(h *handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		if g.needsCertificate && (r.TLS == nil || len(r.TLS.PeerCertificates) == 0) {
			refuseCaller(w, "the caller showed no client certificate; give the API server one for this webhook, or run Usher without a client CA")
			return
		}
		digest := digestOf(strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, h.path), "/"))
		if !g.accepted.accepts(r.Context(), digest, timeout/2) {
			refuseCaller(w, "only the API server may call this webhook, at the path that the webhook configuration names")
			return
		}
		if h.path == probePath && digest == g.accepted.next() && r.ProtoMajor == 1 {
			// The Service picks a replica for each connection, and these probes are to meet them all.
			w.Header().Set("Connection", "close")
		}
		h.ServeHTTP(w, r)
		// The API server hangs up when its own time, or its requester's, is over. Its error then quotes the URL.
		// The error for a probe goes only to Usher.
		if h.path != probePath && (r.Context().Err() != nil || time.Since(start) >= timeout) {
			g.exposed()
		}
	})
}

func refuseCaller(w http.ResponseWriter, why string) {
	unknownCallersTotal.Inc()
	// The server would otherwise wait for the rest of the body, however slowly it comes.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusForbidden)
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{ // Nobody needs to know that a stranger has left.
		TypeMeta: reviewType, Response: &admissionv1.AdmissionResponse{Result: &metav1.Status{Code: http.StatusForbidden, Message: why}},
	})
}
