package webhooks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/admission/policy"
)

const (
	// timeout is how long the API server waits for an answer.
	timeout = 5 * time.Second
	// maxReviewSize holds two objects of the API server's largest size, and the rest of a review.
	maxReviewSize = 7 << 20
)

var (
	reviewType  = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}
	errNotReady = errors.New("this replica of Usher has not listed the policies yet; try again")
)

type answerFunc func(context.Context, policy.Request) (*admissionv1.AdmissionResponse, error)

// handler is the HTTP side of a webhook. controller-runtime's would parse each object three
// times, ignore the API server's timeout, and turn a fault into a denial. Here a fault is an
// HTTP error, to which the API server applies the calling webhook's failure policy.
type handler struct {
	path   string
	answer answerFunc
	ready  <-chan struct{}
	// stopping is closed while the replica serves only until the Service has forgotten it.
	stopping <-chan struct{}
	intake   *intake
	log      logr.Logger
}

func (h handler) at(path string, answer answerFunc) *handler {
	h.path, h.answer = path, answer
	return &h
}

// httpError is a fault with the status code that describes it.
type httpError struct {
	code int32
	error
}

func badRequest(format string, args ...any) error {
	return httpError{http.StatusBadRequest, fmt.Errorf(format, args...)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	deadline := start.Add(timeLimit(r))
	// A review is finished even if its caller hangs up.
	ctx, cancel := context.WithDeadline(context.WithoutCancel(r.Context()), deadline)
	defer cancel()
	_ = http.NewResponseController(w).SetReadDeadline(deadline)

	ctx, span := h.startSpan(ctx, r)
	defer span.End()
	request, response, err := h.judge(ctx, w, r)
	observe(h.path, &request, response, time.Since(start))
	describe(span, h.path, &request, response, err)

	w.Header().Set("Content-Type", "application/json")
	select {
	case <-h.stopping:
		// The API server would otherwise keep the connection, and could send on it just as it closes.
		w.Header().Set("Connection", "close")
	default:
	}
	if err != nil {
		fault := httpError{http.StatusInternalServerError, err}
		errors.As(err, &fault)
		h.log.Error(err, "Could not answer a review", "path", h.path, "uid", request.UID)
		response = &admissionv1.AdmissionResponse{Result: &metav1.Status{Code: fault.code, Message: err.Error()}}
		w.WriteHeader(int(fault.code))
	} else if log := h.log.V(1); log.Enabled() {
		log.Info("Answered a review", "path", h.path, "uid", request.UID, "operation", request.Operation,
			"kind", request.Kind.Kind, "namespace", request.Namespace, "name", request.Name, "allowed", response.Allowed)
	}
	response.UID = request.UID
	if err := json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: reviewType, Response: response}); err != nil {
		h.log.Error(err, "Could not send an answer", "path", h.path, "uid", request.UID)
	}
}

func (h *handler) judge(ctx context.Context, w http.ResponseWriter, r *http.Request) (policy.Request, *admissionv1.AdmissionResponse, error) {
	read := sync.OnceValues(func() ([]byte, error) { return readBody(w, r) })
	if r.ProtoMajor > 1 {
		// A body that waits unread would stall every other review on its connection. An API server speaks HTTP/2 only to loopback.
		_, _ = read() // Its result is kept.
	}
	leave, err := h.intake.enter(ctx, r.ContentLength)
	if err != nil {
		return policy.Request{}, nil, err
	}
	defer leave()
	body, err := read()
	if err != nil {
		return policy.Request{}, nil, err
	}
	request, err := decodeReview(body)
	if err != nil {
		return request, nil, err
	}
	response, err := h.answerSafely(ctx, request)
	return request, response, err
}

// timeLimit leaves a fifth of the API server's timeout for the answer to reach it.
func timeLimit(r *http.Request) time.Duration {
	limit, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil || limit <= 0 || limit > timeout {
		limit = timeout
	}
	return limit * 4 / 5
}

func (h *handler) answerSafely(ctx context.Context, request policy.Request) (_ *admissionv1.AdmissionResponse, err error) {
	defer func() {
		if r := recover(); r != nil {
			h.log.Info("Recovered from a panic", "stack", string(debug.Stack()))
			err = fmt.Errorf("a bug in Usher; please report it: %v", r)
		}
	}()
	select {
	case <-h.ready:
		return h.answer(ctx, request)
	case <-ctx.Done():
		return nil, httpError{http.StatusServiceUnavailable, errNotReady}
	}
}

// incomingReview is an AdmissionReview whose objects are decoded in the same pass as the rest.
type incomingReview struct {
	metav1.TypeMeta `json:",inline"`
	Request         *struct {
		admissionv1.AdmissionRequest `json:",inline"`
		Object                       map[string]any `json:"object"`
		OldObject                    map[string]any `json:"oldObject"`
	} `json:"request"`
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.Method != http.MethodPost {
		return nil, httpError{http.StatusMethodNotAllowed, errors.New("POST an AdmissionReview to this path")}
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxReviewSize)+bytes.MinRead))
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxReviewSize)); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return nil, httpError{http.StatusRequestEntityTooLarge,
				fmt.Errorf("the review is too large: the limit is %d MiB, which holds any object that Kubernetes stores", maxReviewSize>>20)}
		}
		return nil, badRequest("the review was cut short: %w", err)
	}
	return body.Bytes(), nil
}

func decodeReview(body []byte) (policy.Request, error) {
	var review incomingReview
	switch err := json.Unmarshal(body, &review); {
	case err != nil:
		return policy.Request{}, badRequest("the body is not a whole AdmissionReview in JSON: %w", err)
	case review.TypeMeta != reviewType:
		return policy.Request{}, badRequest("the body has kind %.80q and apiVersion %.80q; send an AdmissionReview of %s",
			review.Kind, review.APIVersion, reviewType.APIVersion)
	case review.Request == nil:
		return policy.Request{}, badRequest("the AdmissionReview has no request")
	}
	request := policy.Request{
		AdmissionRequest: review.Request.AdmissionRequest, Object: review.Request.Object, OldObject: review.Request.OldObject,
	}
	// A deletecollection has no name, though the API server asks about each object that it deletes.
	if request.Name == "" && request.Operation == admissionv1.Delete {
		request.Name = (&unstructured.Unstructured{Object: request.OldObject}).GetName()
	}
	return request, checkObjects(&request)
}

func checkObjects(r *policy.Request) error {
	switch r.Operation {
	case admissionv1.Update:
		if r.OldObject == nil {
			return badRequest("an UPDATE needs request.oldObject")
		}
		fallthrough
	case admissionv1.Create:
		if r.Object == nil {
			return badRequest("a %s needs request.object", r.Operation)
		}
	case admissionv1.Delete, admissionv1.Connect:
	default:
		return badRequest("unknown operation %.80q; use CREATE, UPDATE, DELETE or CONNECT", r.Operation)
	}
	return nil
}
