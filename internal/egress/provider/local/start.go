package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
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
	if err := l.launch(f, listener, spec); err != nil {
		return fmt.Errorf("starting a proxy process: %w", errors.Join(err, os.RemoveAll(string(f))))
	}
	return nil
}

func (l *local) launch(f folder, listener *net.TCPListener, spec provider.Spec) error {
	// A crash can leave a folder with no record.
	if err := errors.Join(os.RemoveAll(string(f)), os.MkdirAll(string(f), 0o700)); err != nil {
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
	address := listener.Addr().(*net.TCPAddr).AddrPort()
	if err := f.writeRecord(record{Installation: l.options.Installation, Address: address, Created: time.Now()}); err != nil {
		return err
	}
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	return l.spawn(f, []*os.File{socket, lock}, forward.Rules{
		Credentials:  forward.Digest(spec.Credentials.Username, spec.Credentials.Password),
		Sources:      spec.AllowedSources,
		Probers:      []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
		Destinations: spec.AllowedDestinations,
		Exempt:       l.options.AllowDestinations,
	})
}

// spawn runs Serve in a new process. The files become socketFD and lockFD.
func (l *local) spawn(f folder, files []*os.File, rules forward.Rules) error {
	log, err := os.OpenFile(f.path(logFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(l.executable, Subcommand)
	// Usher's environment can hold cloud credentials, and a proxy needs none of it.
	cmd.Env = []string{}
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
	_ = json.NewEncoder(input).Encode(startup{Folder: f, Rules: rules})
	// Waiting only reaps the process. The lock says whether it lives.
	go func() { _ = cmd.Wait() }()
	return nil
}
