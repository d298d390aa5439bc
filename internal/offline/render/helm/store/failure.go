package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// failure is an error in this package's own words, which name the cause and the fix.
type failure struct{ error }

func failuref(format string, args ...any) error { return failure{fmt.Errorf(format, args...)} }

func tooLarge(what string, limit int64) error {
	return failuref("%s is larger than %d MiB; publish a smaller one", what, limit>>20)
}

var (
	errNoVersion = failuref("the repository has no such chart or version; correct the name or the version")
	errDigest    = failuref("what the server sent does not have the digest that it should; publish the chart again, under a new version")
)

// statusError is an HTTP status other than 200.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the server answers %d %s", int(e), http.StatusText(int(e)))
}

// explain passes on none of an error's text. That may hold a signed URL, a credential, or the answer of a
// server that only this machine can reach.
func explain(err error, chart *request) error {
	if own, ok := errors.AsType[failure](err); ok {
		return own
	}
	if status := statusOf(err); status != 0 {
		return fmt.Errorf("%w; %s", status, fixFor(status, chart))
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the server's certificate is not trusted; add its CA to the system's, or name it in SSL_CERT_FILE")
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("a host name does not resolve; check the URL, the network and HTTPS_PROXY")
	}
	_, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, guard.ErrRefused):
		return errors.New("it leads to a link-local or metadata address, which is never dialled; correct the URL")
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the server did not answer in time; check the URL and the network, and run again")
	case errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("the server does not use TLS; use an http:// URL, or mark the registry as insecure")
	case errors.Is(err, errdef.ErrInvalidReference):
		return errors.New("an OCI registry cannot have that name or tag; correct it")
	case isNetwork:
		return errors.New("the server cannot be reached; check the URL, the network and HTTPS_PROXY")
	}
	return errors.New("the server's answer is broken, or is not that of a chart repository; check the URL with `helm pull`")
}

func statusOf(err error) statusError {
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return statusError(response.StatusCode)
	}
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return http.StatusUnauthorized
	}
	status, _ := errors.AsType[statusError](err)
	return status
}

func fixFor(status statusError, chart *request) string {
	switch {
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return "run again later"
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return "check the URL, the name and the version"
	case chart.isOCI():
		return "check the name, or log in with `helm registry login`"
	}
	return "log in with `helm repo add --username`"
}
