package paged

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
)

// maxPageBytes bounds a page, unless it has one object. The API server's limit counts objects only.
const maxPageBytes = 4 << 20

// ErrTooLarge is the error of a request whose response passes the limit of its context.
var ErrTooLarge = errors.New("the response is too large")

// meter goes with one request at a time. It is in the context because no client has another way to its transport.
type meter struct{ limit, read int64 }

type meterKey struct{}

// WithLimit returns a context in which a request through Transport fails with ErrTooLarge as soon as its
// response passes limit bytes. It is not for a watch.
func WithLimit(ctx context.Context, limit int64) context.Context {
	return context.WithValue(ctx, meterKey{}, &meter{limit: limit})
}

// Transport enforces the limits of this package. A client without it has pages that are bounded by count alone.
func Transport(next http.RoundTripper) http.RoundTripper { return limitedTransport{next} }

type limitedTransport struct{ next http.RoundTripper }

// WrappedRoundTripper lets client-go close the idle connections.
func (t limitedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	m, isLimited := request.Context().Value(meterKey{}).(*meter)
	if err != nil || !isLimited {
		return response, err
	}
	// The body is read here, since client-go would log an error that it met itself.
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, m.limit+1))
	if m.read = int64(len(body)); m.read > m.limit {
		return nil, ErrTooLarge
	} else if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// pageSizer picks the number of objects in each page of one listing, so that the page stays within maxPageBytes.
type pageSizer struct{ most, next int64 }

func newPageSizer(most int64) *pageSizer { return &pageSizer{most: most, next: most} }

// fetch calls list until a page fits.
func (s *pageSizer) fetch(ctx context.Context, list func(ctx context.Context, count int64) (runtime.Object, error)) (runtime.Object, error) {
	for ; ; s.next = max(s.next/8, 1) {
		m := &meter{limit: maxPageBytes}
		if s.next == 1 {
			m.limit *= 16 // Any one object fits, however JSON escapes it.
		}
		page, err := list(context.WithValue(ctx, meterKey{}, m), s.next)
		if errors.Is(err, ErrTooLarge) && s.next > 1 {
			continue
		}
		if m.read > 0 {
			s.next = min(max(s.next*(maxPageBytes/4*3)/m.read, 1), s.most)
		}
		return page, err
	}
}
