// Package forward is an HTTP forward proxy that is never open: it needs credentials, and
// connects only to public addresses. It logs nothing, since URLs can hold secrets.
package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"sync"
	"time"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 90 * time.Second
	dialTimeout   = 30 * time.Second
	maxHeaderSize = 64 << 10
	maxIdleConns  = 100
)

var errBadTarget = errors.New("the target must be a host and a port from 1 to 65535")

// NewServer returns a server that proxies plain HTTP requests and CONNECT tunnels.
func NewServer(rules Rules, network guard.Network) *http.Server {
	quiet := log.New(io.Discard, "", 0)
	h := &handler{rules: rules, dialer: guard.Dialer{Permit: rules.allowsAddress, Network: network}}
	// With Rewrite set, ReverseProxy strips hop-by-hop headers both ways and adds none that name
	// the client.
	h.relay = &httputil.ReverseProxy{
		// It also re-encodes queries that Go would not parse, which is not a proxy's business.
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: &http.Transport{
			DialContext:        h.dial,
			DisableCompression: true,
			MaxIdleConns:       maxIdleConns,
			IdleConnTimeout:    idleTimeout,
		},
		ErrorHandler: reportFailure,
		ErrorLog:     quiet,
	}
	return &http.Server{
		Handler:                      h,
		DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout:            headerTimeout,
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               maxHeaderSize,
		ErrorLog:                     quiet,
	}
}

type handler struct {
	rules  Rules
	dialer guard.Dialer
	relay  *httputil.ReverseProxy
}

// ServeHTTP judges the client before the destination, so a stranger learns nothing of the rules.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host := r.URL.Hostname()
	served, mayAuthenticate := h.rules.classify(r.RemoteAddr)
	switch {
	case mayAuthenticate && !h.rules.authenticates(r.Header.Get("Proxy-Authorization")):
		w.Header().Set("Proxy-Authenticate", `Basic realm="usher"`)
		http.Error(w, "this proxy needs the credentials in its Secret", http.StatusProxyAuthRequired)
	case !served:
		// This tells a health check that the answer is not the site's.
		w.Header().Set("Proxy-Status", "usher; error=http_request_denied")
		http.Error(w, "your address is not in this proxy's allowedSources", http.StatusForbidden)
	case host == probe.Host:
		http.Error(w, "your credentials are accepted, and that name does not resolve", http.StatusBadGateway)
	case host == "" || r.Method != http.MethodConnect && r.URL.Scheme != "http":
		http.Error(w, "this is a proxy; ask for an absolute http:// URL, or use CONNECT", http.StatusBadRequest)
	case !h.rules.allowsHost(host):
		http.Error(w, fmt.Sprintf("%q is not in this proxy's allowedDestinations", host), http.StatusForbidden)
	case r.Method == http.MethodConnect:
		h.tunnel(w, r)
	default:
		h.relay.ServeHTTP(w, r)
	}
}

func (h *handler) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, errBadTarget
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return nil, errBadTarget
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return h.dialer.Dial(ctx, host, uint16(port))
}

// reportFailure leaves out the error's own text, which can name the host's DNS servers.
func reportFailure(w http.ResponseWriter, r *http.Request, err error) {
	host := r.URL.Hostname()
	var dnsError *net.DNSError
	switch {
	case errors.Is(err, errBadTarget):
		http.Error(w, errBadTarget.Error(), http.StatusBadRequest)
	case errors.Is(err, guard.ErrRefused):
		http.Error(w, fmt.Sprintf("%q has no public address, and this proxy connects to no other", host), http.StatusForbidden)
	case errors.As(err, &dnsError):
		http.Error(w, fmt.Sprintf("the name %q does not resolve", host), http.StatusBadGateway)
	default:
		http.Error(w, fmt.Sprintf("%q did not answer", r.URL.Host), http.StatusBadGateway)
	}
}

// tunnel answers a CONNECT request, and relays bytes until both sides have finished.
func (h *handler) tunnel(w http.ResponseWriter, r *http.Request) {
	server, err := h.dial(r.Context(), "tcp", r.URL.Host)
	if err != nil {
		reportFailure(w, r, err)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "CONNECT needs HTTP/1.1", http.StatusHTTPVersionNotSupported)
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	var upload sync.WaitGroup
	// The buffer may already hold bytes that the client sent without waiting for the answer.
	upload.Go(func() { pipe(server, buffered) })
	pipe(client, server)
	upload.Wait()
}

// pipe passes a clean end on as a half-close, so that an answer can still come back. After a
// failure it closes the destination, which ends the other direction too.
func pipe(dst net.Conn, src io.Reader) {
	_, err := io.Copy(dst, src)
	if half, ok := dst.(interface{ CloseWrite() error }); !ok || err != nil || half.CloseWrite() != nil {
		_ = dst.Close()
	}
}
