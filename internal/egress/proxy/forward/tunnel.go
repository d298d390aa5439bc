package forward

import (
	"io"
	"net"
	"net/http"
	"sync"
)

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
