// Package spare closes the connections on which a client has sent nothing, when a server stops.
//
// Go's HTTP clients, the API server among them, keep such connections for later. http.Server.Shutdown
// leaves them open for up to six seconds, and drops the request that then comes on one.
package spare

import (
	"net"
	"net/http"
	"sync"
)

// CloseOnShutdown has Shutdown close a server's spare connections with its idle ones. It sets ConnState.
func CloseOnShutdown(server *http.Server) {
	spares := &connections{open: map[net.Conn]struct{}{}}
	server.ConnState = spares.observe
	server.RegisterOnShutdown(spares.close)
}

type connections struct {
	mu     sync.Mutex
	open   map[net.Conn]struct{}
	closed bool
}

func (c *connections) observe(connection net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case state != http.StateNew:
		delete(c.open, connection)
	case c.closed:
		_ = connection.Close()
	default:
		c.open[connection] = struct{}{}
	}
}

func (c *connections) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for connection := range c.open {
		_ = connection.Close()
	}
}
