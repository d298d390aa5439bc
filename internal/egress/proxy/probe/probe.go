// Package probe checks a proxy by speaking its protocol. It asks for a name that cannot exist, so
// it needs no internet and depends on no allow list.
package probe

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

// Host is the destination of every probe.
const Host = "usher-probe.invalid"

const (
	// The port is one that Squid refuses before it looks at the name.
	target = Host + ":9"
	// maxAnswer bounds what a peer can make Usher read.
	maxAnswer = 64 << 10
)

// The ways to fail a probe. Each completes a sentence about the proxy, and quotes nothing that it sent.
var (
	ErrUnreachable = errors.New("does not accept connections")
	ErrNotAProxy   = errors.New("does not answer as an HTTP proxy")
	ErrNoChallenge = errors.New("does not ask for credentials")
	ErrCredentials = errors.New("does not accept the credentials in its Secret")
)

// Dial connects to the proxy.
type Dial func(context.Context) (net.Conn, error)

// Managed checks that a proxy demands credentials, and accepts these.
func Managed(ctx context.Context, dial Dial, c provider.Credentials) error {
	status, err := connect(ctx, dial, nil)
	if err != nil {
		return err
	}
	if status != http.StatusProxyAuthRequired {
		return ErrNoChallenge
	}
	return External(ctx, dial, &c)
}

// External checks that a proxy answers, and wants no other credentials than c, which may be nil.
func External(ctx context.Context, dial Dial, c *provider.Credentials) error {
	status, err := connect(ctx, dial, c)
	if status == http.StatusProxyAuthRequired {
		return ErrCredentials
	}
	return err
}

func connect(ctx context.Context, dial Dial, c *provider.Credentials) (status int, err error) {
	conn, err := dial(ctx)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var authorization string
	if c != nil {
		authorization = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(c.Username+":"+c.Password)) + "\r\n"
	}
	if _, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", target, authorization); err != nil {
		return 0, ErrNotAProxy
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxAnswer)), nil) //nolint:bodyclose // It ends with conn.
	if err != nil {
		return 0, ErrNotAProxy
	}
	return response.StatusCode, nil
}
