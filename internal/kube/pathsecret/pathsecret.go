// Package pathsecret makes the secret that ends the path of Usher's webhooks, and keeps it out of
// what an API server tells Usher.
package pathsecret

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
)

const (
	// prefix lets a secret be found in any text, also one of an earlier rotation or of another cluster.
	prefix = "usher-key-"
	length = 26
	// maxErrorSize is far above any status that an API server sends.
	maxErrorSize = 4 << 20
)

var (
	pattern = regexp.MustCompile(fmt.Sprintf("%s[a-z2-7]{%d}", prefix, length))
	// mask is as long as a secret, so that protobuf stays valid.
	mask = prefix + strings.Repeat("*", length)
)

// New returns a secret of 130 random bits. It is a DNS label, as each part of a Service's path must be.
func New() string { return prefix + strings.ToLower(rand.Text())[:length] }

// Find returns the first secret in text, or "".
func Find(text string) string { return pattern.FindString(text) }

// Transport is for rest.Config.Wrap. The API server's error for a failed call quotes the webhook's
// URL, and any write of Usher's can get that error. Hiding the secret here keeps it out of every
// log, trace, Event and status.
func Transport(next http.RoundTripper) http.RoundTripper { return transport{next} }

type transport struct{ next http.RoundTripper }

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	for i, warning := range response.Header["Warning"] {
		response.Header["Warning"][i] = pattern.ReplaceAllLiteralString(warning, mask)
	}
	if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxErrorSize))
	if err != nil {
		return nil, fmt.Errorf("reading an answer with status %d: %w", response.StatusCode, err)
	}
	hidden := *response
	hidden.Body = io.NopCloser(bytes.NewReader(pattern.ReplaceAllLiteral(body, []byte(mask))))
	return &hidden, nil
}
