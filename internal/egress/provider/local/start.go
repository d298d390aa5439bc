package local

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/forward"
)

// start binds the port itself and hands the socket down, so the address is known and taken
// before the process exists.
func (l *local) start(spec provider.Spec) error {
	f := l.folder(spec.Name)
	if _, err := f.readRecord(); err == nil {
		return fmt.Errorf("another installation has an instance named %s; give each its own state directory", spec.Name)
	}
	listener, err := listen(net.ListenTCP, spec.Owner, spec.Port)
	if err != nil {
		return err
	}
	defer listener.Close()
	// A crash can leave a folder with no record.
	err = errors.Join(os.RemoveAll(string(f)), os.MkdirAll(string(f), 0o700))
	if err == nil {
		r := record{Installation: l.options.Installation, Address: addressOf(listener), Created: time.Now()}
		err = f.launch(l.executable, r, startup{Folder: f, Rules: forward.Rules{
			Credentials:  forward.Digest(spec.Credentials.Username, spec.Credentials.Password),
			Sources:      spec.AllowedSources,
			Probers:      []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
			Destinations: spec.AllowedDestinations,
			Exempt:       l.options.AllowDestinations,
		}}, listener)
	}
	if err != nil {
		return fmt.Errorf("starting a proxy process: %w", errors.Join(err, os.RemoveAll(string(f))))
	}
	return nil
}

func addressOf(listener *net.TCPListener) netip.AddrPort {
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

// launch starts a process in a folder that has none. Its listeners become socketFD and metricsFD.
func (f folder) launch(executable string, r record, s startup, listeners ...*net.TCPListener) error {
	if err := errors.Join(os.RemoveAll(f.path(lockFile)), os.RemoveAll(f.path(logFile))); err != nil {
		return err
	}
	lock, err := os.OpenFile(f.path(lockFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := takeLock(lock); err != nil {
		return err
	}
	if err := f.writeRecord(r); err != nil {
		return err
	}
	var files []*os.File
	for _, listener := range listeners {
		socket, err := listener.File()
		if err != nil {
			return err
		}
		defer socket.Close()
		files = append(files, socket)
	}
	return f.spawn(executable, slices.Insert(files, lockFD-socketFD, lock), s)
}

// spawn runs Serve in a new process.
func (f folder) spawn(executable string, files []*os.File, s startup) error {
	log, err := os.OpenFile(f.path(logFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(executable, Subcommand)
	// Usher's environment can hold cloud credentials. Of all of it, only a gateway needs to know whose certificates to trust.
	cmd.Env = slices.DeleteFunc(append([]string{}, os.Environ()...), func(variable string) bool { return !s.Gateway || !strings.HasPrefix(variable, "SSL_CERT_") })
	cmd.Dir = "/"
	cmd.Stderr = log
	cmd.ExtraFiles = files
	cmd.SysProcAttr = detached()
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer input.Close()
	if err := cmd.Start(); err != nil {
		return err
	}
	// This fails only if the process has ended already, and then its log says more than the error.
	_ = json.NewEncoder(input).Encode(s)
	// Waiting only reaps the process. The lock says whether it lives.
	go func() { _ = cmd.Wait() }()
	return nil
}

// addressAttempts is how many addresses to try before the port counts as taken on all.
const addressAttempts = 4

type listenFunc func(network string, address *net.TCPAddr) (*net.TCPListener, error)

// listen binds port on a loopback address that derives from owner, so a Proxy keeps its address
// when its instance is replaced.
func listen(bind listenFunc, owner string, port uint16) (*net.TCPListener, error) {
	at := func(addr netip.Addr, port uint16) (*net.TCPListener, error) {
		return bind("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
	}
	listener, err := at(loopbackAddress(owner, 0), port)
	for attempt := 1; attempt < addressAttempts && errors.Is(err, syscall.EADDRINUSE); attempt++ {
		listener, err = at(loopbackAddress(owner, attempt), port)
	}
	// macOS has only 127.0.0.1, so there the port must tell proxies apart.
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		shared := netip.AddrFrom4([4]byte{127, 0, 0, 1})
		listener, err = at(shared, port)
		if errors.Is(err, syscall.EADDRINUSE) {
			listener, err = at(shared, 0)
		}
	}
	switch {
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("%w: Usher may not listen on port %d; set spec.port to 1024 or more", provider.ErrBadSpec, port)
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("another program listens on port %d on every address; stop it, or change spec.port", port)
	}
	return listener, err
}

// loopbackAddress avoids 127.0.0.0/16, where the host's own services listen.
func loopbackAddress(owner string, attempt int) netip.Addr {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", owner, attempt))
	return netip.AddrFrom4([4]byte{127, 1 + sum[0]%254, sum[1], 1 + sum[2]%254})
}
