// Package upstream is the client's side of an HTTP, HTTPS or SOCKS5 proxy.
package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/proxy"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// ConnectTimeout is how long a proxy may take to be reached and to open a tunnel.
const ConnectTimeout = 10 * time.Second

// maxHeaderSize bounds what a peer can make Usher read.
const maxHeaderSize = 64 << 10

// The ways in which a proxy fails. Each completes a sentence about it.
var (
	ErrUnreachable = errors.New("does not accept connections")
	ErrTLS         = errors.New("does not speak TLS with a trusted certificate for its name")
	ErrNotAProxy   = errors.New("does not answer as a proxy")
	ErrCredentials = errors.New("does not accept the credentials in its Secret")
)

// Refusal is the answer of a proxy that opens no tunnel. The fault may be the destination's.
type Refusal struct {
	// Status is an HTTP status. For SOCKS5 it is the nearest to the reply.
	Status int
	Header http.Header
}

func (r *Refusal) Error() string {
	return strings.TrimSpace(fmt.Sprintf("answers %d %s", r.Status, http.StatusText(r.Status)))
}

// NotSent wraps an error that came before any of a request was sent.
type NotSent struct{ error }

func (e NotSent) Unwrap() error { return e.error }

// Dial connects to a proxy.
type Dial func(context.Context) (net.Conn, error)

// Proxy says how to reach one.
type Proxy struct {
	// URL has the scheme, the host and any credentials.
	URL  *url.URL
	Dial Dial
	// Roots verify certificates. The default is the system's.
	Roots *x509.CertPool
}

var defaultPorts = map[v1alpha1.ProxyScheme]string{v1alpha1.SchemeHTTP: "80", v1alpha1.SchemeHTTPS: "443", v1alpha1.SchemeSOCKS5: "1080"}

// New returns the proxy at a URL, which is dialled only where dialer permits.
func New(u *url.URL, dialer guard.Dialer) (Proxy, error) {
	defaultPort, known := defaultPorts[v1alpha1.ProxyScheme(u.Scheme)]
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPort), 10, 16)
	if !known || err != nil || port == 0 || u.Hostname() == "" {
		return Proxy{}, errors.New("a proxy's URL needs the scheme http, https or socks5, a host, and a port from 1 to 65535")
	}
	return Proxy{URL: u, Dial: func(ctx context.Context) (net.Conn, error) { return dialer.Dial(ctx, u.Hostname(), uint16(port)) }}, nil
}

// IsSOCKS reports whether the proxy only opens tunnels, and so gives no HTTP answers of its own.
func (p Proxy) IsSOCKS() bool { return p.URL.Scheme == string(v1alpha1.SchemeSOCKS5) }

func (p Proxy) open(ctx context.Context) (net.Conn, error) {
	conn, err := p.Dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if p.URL.Scheme != string(v1alpha1.SchemeHTTPS) {
		return conn, nil
	}
	secure := tls.Client(conn, &tls.Config{ServerName: p.URL.Hostname(), RootCAs: p.Roots})
	if secure.HandshakeContext(ctx) != nil {
		_ = conn.Close()
		return nil, ErrTLS
	}
	return secure, nil
}

// Tunnel returns a connection to target, a host and a port, which the proxy resolves. The header
// is that of an HTTP proxy's answer. If ctx ends after the return, the tunnel stays open.
func (p Proxy) Tunnel(ctx context.Context, target string) (_ net.Conn, header http.Header, _ error) {
	conn, err := p.open(ctx)
	if err != nil {
		return nil, nil, err
	}
	keepOpen := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel := conn
	if p.IsSOCKS() {
		err = p.socksConnect(conn, target)
	} else {
		tunnel, header, err = p.httpConnect(conn, target)
	}
	if !keepOpen() {
		err = fmt.Errorf("%w: no answer came in time", ErrNotAProxy)
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return tunnel, header, nil
}

func (p Proxy) httpConnect(conn net.Conn, target string) (net.Conn, http.Header, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{"User-Agent": nil}}
	if user := p.URL.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if request.Write(conn) != nil {
		return nil, nil, ErrNotAProxy
	}
	reader := bufio.NewReaderSize(io.LimitReader(conn, maxHeaderSize), 1<<10)
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // It ends with conn.
	switch {
	case err != nil:
		return nil, nil, ErrNotAProxy
	case response.StatusCode == http.StatusProxyAuthRequired:
		return nil, nil, ErrCredentials
	case response.StatusCode/100 != 2:
		return nil, nil, &Refusal{response.StatusCode, response.Header}
	case reader.Buffered() > 0:
		early, _ := reader.Peek(reader.Buffered())
		conn = &readAhead{conn, early}
	}
	return conn, response.Header, nil
}

// readAhead is a tunnel whose first bytes came with the proxy's answer.
type readAhead struct {
	net.Conn
	early []byte
}

func (r *readAhead) Read(into []byte) (int, error) {
	if len(r.early) == 0 {
		return r.Conn.Read(into)
	}
	n := copy(into, r.early)
	r.early = r.early[n:]
	return n, nil
}

func (r *readAhead) CloseWrite() error { return CloseWrite(r.Conn) }

// CloseWrite tells the peer that no more will be sent, and leaves the connection open for its answer.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// connected hands the SOCKS5 client a connection that has passed the guard.
type connected struct{ conn net.Conn }

func (c connected) Dial(string, string) (net.Conn, error) { return c.conn, nil }

// socksConnect reads the library's text, because its errors have no types.
func (p Proxy) socksConnect(conn net.Conn, target string) error {
	var auth *proxy.Auth
	if user := p.URL.User; user != nil {
		auth = &proxy.Auth{User: user.Username()}
		auth.Password, _ = user.Password()
	}
	dialer, err := proxy.SOCKS5("tcp", p.URL.Host, auth, connected{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", target)
	}
	failure, ok := errors.AsType[*net.OpError](err)
	if !ok {
		return err
	}
	switch text := failure.Err.Error(); {
	case strings.Contains(text, "authentication") || strings.Contains(text, "username/password"):
		return ErrCredentials
	case strings.Contains(text, "not allowed"):
		return &Refusal{Status: http.StatusForbidden}
	case strings.HasPrefix(text, "unknown error"):
		return &Refusal{Status: http.StatusBadGateway}
	}
	return ErrNotAProxy
}

// Transport sends requests through the proxy. Its failures to connect are NotSent.
func (p Proxy) Transport() *http.Transport {
	t := &http.Transport{DisableCompression: true, MaxResponseHeaderBytes: maxHeaderSize}
	if !p.IsSOCKS() {
		// The dial adds any TLS, so to the Transport every proxy is a plain one.
		t.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: p.URL.Host, User: p.URL.User})
	}
	t.DialContext = func(ctx context.Context, _, address string) (conn net.Conn, err error) {
		ctx, cancel := context.WithTimeout(ctx, ConnectTimeout)
		defer cancel()
		if p.IsSOCKS() {
			conn, _, err = p.Tunnel(ctx, address)
		} else {
			conn, err = p.open(ctx)
		}
		if err != nil {
			return nil, NotSent{err}
		}
		return conn, nil
	}
	return t
}
