// Package probe checks a proxy by speaking its protocol. Its errors complete a sentence about the
// proxy, and quote nothing that it sent but a status.
package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

// Host is a name that cannot exist. Asking for it needs no internet, and troubles no site.
const Host = "usher-probe.invalid"

// The ways to fail a probe, beside the errors of package upstream.
var (
	ErrNoChallenge = errors.New("does not ask for credentials")
	ErrHealthCheck = errors.New("fails its healthCheck")
)

// Managed checks that a proxy which Usher runs demands credentials, and accepts these.
func Managed(ctx context.Context, dial upstream.Dial, c provider.Credentials) error {
	// The port is one that Squid refuses before it looks at the name.
	const target = Host + ":9"
	p := upstream.Proxy{URL: &url.URL{Scheme: "http"}, Dial: dial}
	switch _, err := connect(ctx, p, target); {
	case answered(err):
		return ErrNoChallenge
	case !errors.Is(err, upstream.ErrCredentials):
		return err
	}
	p.URL.User = url.UserPassword(c.Username, c.Password)
	if _, err := connect(ctx, p, target); !answered(err) {
		return err
	}
	return nil
}

func answered(err error) bool {
	_, refused := errors.AsType[*upstream.Refusal](err)
	return err == nil || refused
}

func connect(ctx context.Context, p upstream.Proxy, target string) (http.Header, error) {
	conn, header, err := p.Tunnel(ctx, target)
	if err == nil {
		_ = conn.Close()
	}
	return header, err
}

// External checks that a proxy takes its credentials, and then tries to reach Host. Any other
// refusal is an *upstream.Refusal.
func External(ctx context.Context, p upstream.Proxy) error {
	header, err := connect(ctx, p, Host+":443")
	// Some proxies say yes before they connect, but only a web server sends a page with that.
	if header.Get("Content-Length")+header.Get("Content-Type") != "" {
		return upstream.ErrNotAProxy
	}
	refusal, refused := errors.AsType[*upstream.Refusal](err)
	if !refused {
		return err
	}
	switch refusal.Status {
	case http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout:
		return nil
	case http.StatusServiceUnavailable:
		// That is Squid's status for a name that does not resolve, and also everybody's for an outage.
		if strings.HasPrefix(refusal.Header.Get("X-Squid-Error"), "ERR_DNS_FAIL") || strings.Contains(refusal.Header.Get("Proxy-Status"), "dns_") {
			return nil
		}
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusTooManyRequests:
	default:
		return fmt.Errorf("%w: it %w", upstream.ErrNotAProxy, err)
	}
	return err
}

// Check sends a health check through a proxy. It connects to nothing but the proxy. If the
// proxy itself says no, the error holds an *upstream.Refusal.
func Check(ctx context.Context, p upstream.Proxy, check *v1alpha1.ProxyHealthCheck) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, check.URL, nil)
	if err != nil {
		return fmt.Errorf("%w: its url is not a URL", ErrHealthCheck)
	}
	transport := p.Transport()
	if request.URL.Scheme == "https" {
		transport = tunnelling(p)
	} else if err := External(ctx, p); errors.Is(err, upstream.ErrNotAProxy) || !answered(err) {
		// A web server would answer the request itself, so it must not get one.
		return err
	}
	transport.DisableKeepAlives = true
	response, err := transport.RoundTrip(request)
	if err != nil {
		return checkFailure(err)
	}
	defer response.Body.Close()
	switch got, want := response.StatusCode, cmp.Or(int(check.ExpectStatus), http.StatusOK); {
	case got == http.StatusProxyAuthRequired:
		return upstream.ErrCredentials
	case response.Header.Get("X-Squid-Error") != "" || strings.Contains(response.Header.Get("Proxy-Status"), "error="):
		return checkFailure(&upstream.Refusal{Status: got})
	case got != want:
		return fmt.Errorf("%w: the answer is %d, not %d", ErrHealthCheck, got, want)
	}
	return nil
}

// tunnelling opens its own tunnels, since a Transport's errors for those have no types.
func tunnelling(p upstream.Proxy) *http.Transport {
	t := p.Transport()
	t.Proxy, t.TLSClientConfig = nil, &tls.Config{RootCAs: p.Roots}
	t.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, upstream.ConnectTimeout)
		defer cancel()
		conn, _, err := p.Tunnel(ctx, address)
		return conn, err
	}
	t.TLSHandshakeTimeout = upstream.ConnectTimeout
	return t
}

func checkFailure(err error) error {
	if refusal, refused := errors.AsType[*upstream.Refusal](err); refused {
		return fmt.Errorf("%w: the proxy %w", ErrHealthCheck, refusal)
	}
	for _, known := range []error{upstream.ErrUnreachable, upstream.ErrTLS, upstream.ErrNotAProxy, upstream.ErrCredentials} {
		if errors.Is(err, known) {
			return err
		}
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w: the site's certificate is not trusted", ErrHealthCheck)
	}
	return fmt.Errorf("%w: no answer came", ErrHealthCheck)
}
