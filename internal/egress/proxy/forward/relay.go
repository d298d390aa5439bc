package forward

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 90 * time.Second
	maxHeaderSize = 64 << 10

	// A tunnel waits with a small buffer, and borrows a large one while bytes keep coming. A message that
	// ends just as a buffer is full leaves it waiting with the large one, so the small one has no round size.
	smallBuffer = 896
	largeBuffer = 16 << 10
)

var (
	quiet   = log.New(io.Discard, "", 0)
	buffers = &bufferPool{sync.Pool{New: func() any { return new([largeBuffer]byte) }}}
)

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*[largeBuffer]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*[largeBuffer]byte)(b)) }

// NewHTTPServer returns a server for a proxy, which bounds what a client can make it wait for.
func NewHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:                      handler,
		DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout:            headerTimeout,
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               maxHeaderSize,
		ErrorLog:                     quiet,
	}
}

// Relay sends a plain request through transport, and copies the answer back.
func Relay(w http.ResponseWriter, r *http.Request, transport http.RoundTripper, fail func(http.ResponseWriter, *http.Request, error)) {
	// Otherwise the server would guess a type for an answer that has none.
	w.Header()["Content-Type"] = nil
	// With Rewrite set, ReverseProxy strips hop-by-hop headers both ways and adds none that name the client.
	relay := httputil.ReverseProxy{
		// It also re-encodes queries that Go would not parse, which is not a proxy's business.
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: transport, BufferPool: buffers, ErrorHandler: fail, ErrorLog: quiet,
	}
	relay.ServeHTTP(w, r)
}

// Tunnel answers a CONNECT request, and has bytes relayed until both sides have finished. It
// returns at once, which frees the request's buffers and stack.
func Tunnel(w http.ResponseWriter, server net.Conn) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		_ = server.Close()
		http.Error(w, "CONNECT needs HTTP/1.1", http.StatusHTTPVersionNotSupported)
		return
	}
	closeBoth := func() { _, _ = client.Close(), server.Close() }
	_, err = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	// The buffer may hold bytes that the client sent without waiting for the answer.
	if early, _ := buffered.Peek(buffered.Reader.Buffered()); err == nil && len(early) > 0 {
		_, err = server.Write(early)
	}
	if err != nil {
		closeBoth()
		return
	}
	var finished atomic.Int32
	// A clean end is passed on as a half-close, so that an answer can still come back.
	run := func(dst, src net.Conn) {
		if !pipe(dst, src) || upstream.CloseWrite(dst) != nil || finished.Add(1) == 2 {
			closeBoth()
		}
	}
	go run(server, client)
	go run(client, server)
}

// pipe copies until src ends, and reports whether it ended cleanly. io.Copy would hold 32 KiB, or
// two more descriptors, for each direction of an idle tunnel.
func pipe(dst, src net.Conn) bool {
	small := make([]byte, smallBuffer)
	for {
		full, err := copyOnce(dst, src, small)
		if full {
			large := buffers.Get()
			for full {
				full, err = copyOnce(dst, src, large)
			}
			buffers.Put(large)
		}
		if err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func copyOnce(dst, src net.Conn, buffer []byte) (full bool, _ error) {
	n, err := src.Read(buffer)
	if n > 0 {
		if _, err := dst.Write(buffer[:n]); err != nil {
			return false, err
		}
	}
	return err == nil && n == len(buffer), err
}
