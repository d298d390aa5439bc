package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/usher-k8s/usher/internal/egress/gateway"
	"github.com/usher-k8s/usher/internal/egress/proxy/forward"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// Subcommand is the argument with which the provider runs its own executable.
const Subcommand = "local-proxy"

// The descriptors that an instance's process inherits.
const (
	socketFD = 3 + iota
	lockFD
	// metricsFD is a gateway's.
	metricsFD
)

// ownershipPoll is how often a process checks that its folder still exists.
const ownershipPoll = time.Second

// startup is what an instance's process reads from its standard input.
type startup struct {
	Folder folder        `json:"folder"`
	Rules  forward.Rules `json:"rules"`
	// Gateway says to run a pool's gateway, which has its rules in its folder.
	Gateway bool `json:"gateway,omitempty"`
}

// Serve is the body of an instance's process. It returns when ctx ends or the instance's folder
// is removed, since nothing could find the process after that.
func Serve(ctx context.Context) error {
	listener, err := inheritedListener(socketFD)
	if err != nil {
		return fmt.Errorf("%s is started by the Local provider, not by hand; apply a Proxy instead: %w", Subcommand, err)
	}
	defer listener.Close()
	lock := os.NewFile(lockFD, lockFile)
	defer lock.Close()

	var s startup
	if err := json.NewDecoder(os.Stdin).Decode(&s); err != nil {
		return fmt.Errorf("reading the proxy's rules from Usher: %w", err)
	}
	if _, err := fmt.Fprintln(lock, os.Getpid()); err != nil {
		return fmt.Errorf("recording the process ID: %w", err)
	}
	ended := make(chan error, 1)
	go func() { ended <- s.serve(ctx, listener) }()

	ticker := time.NewTicker(ownershipPoll)
	defer ticker.Stop()
	for s.Folder.belongsTo(lock) {
		select {
		case err := <-ended:
			return err
		case <-ticker.C:
		}
	}
	return nil
}

func (s startup) serve(ctx context.Context, listener net.Listener) error {
	if s.Gateway {
		metrics, err := inheritedListener(metricsFD)
		if err != nil {
			return err
		}
		return gateway.Run(ctx, gateway.Options{Clients: listener, Metrics: metrics, File: s.Folder.path(gateway.ConfigKey)})
	}
	server := forward.NewServer(s.Rules, guard.Network{})
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// belongsTo is false once the record is gone, or the lock file is gone or is a later instance's.
func (f folder) belongsTo(lock *os.File) bool {
	_, recordErr := os.Stat(f.path(recordFile))
	current, lockErr := os.Stat(f.path(lockFile))
	own, ownErr := lock.Stat()
	if err := errors.Join(recordErr, lockErr, ownErr); err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return os.SameFile(current, own)
}

func inheritedListener(fd int) (net.Listener, error) {
	// In a process started by hand this descriptor may be the Go runtime's, and must stay open.
	if err := checkSocket(fd); err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), "socket")
	defer socket.Close()
	return net.FileListener(socket)
}
