package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/usher-k8s/usher/internal/egress/gateway"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/squid"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	parentCount              = 4
	frontUser, frontPassword = "usher", "BENCHMARKPASSWORD"
)

var (
	// page is as long as a small answer, and longer than the buffer with which a tunnel waits.
	page       = strings.Repeat("0123456789abcdef", 128)
	errNoSquid = errors.New("there is no Squid to compare the gateway with; run hack/test-providers.sh --install")
)

// parents stand in for a pool's members and the sites behind them. They answer a request with the page, and echo a tunnel.
type parents struct {
	addresses []string
	server    http.Server
}

func startParents() (*parents, error) {
	p := &parents{server: http.Server{Handler: http.HandlerFunc(serveAsParent)}}
	for range parentCount {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, errors.Join(err, p.server.Close())
		}
		p.addresses = append(p.addresses, listener.Addr().String())
		go func() { _ = p.server.Serve(listener) }()
	}
	return p, nil
}

func (p *parents) close() { _ = p.server.Close() }

func serveAsParent(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		w.Header().Set("Content-Length", fmt.Sprint(len(page)))
		_, _ = io.WriteString(w, page)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	for buffer := make([]byte, len(page)); err == nil; {
		if _, err = io.ReadFull(conn, buffer); err == nil {
			_, err = conn.Write(buffer)
		}
	}
}

// frontProcess is a program that asks for a login, and sends each request to the next parent.
type frontProcess struct {
	front
	address string
	process *controlplane.Process
	// dir, if set, goes with it.
	dir string
}

func newFront(program string) (*frontProcess, error) {
	port, err := controlplane.FreePort()
	return &frontProcess{front: front{Program: program}, address: fmt.Sprint("127.0.0.1:", port)}, err
}

func (f *frontProcess) start(ctx context.Context, command controlplane.Command) (err error) {
	if f.process, err = controlplane.StartProcess(command); err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return f.sendRequests(func() bool { return false }) == nil, nil
	})
	if err != nil {
		defer f.stop()
		return fmt.Errorf("%s serves no request: %w; its log:\n%s", f.Program, err, f.process.Output())
	}
	return nil
}

func (f *frontProcess) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_, _ = f.process.Stop(ctx), os.RemoveAll(f.dir)
}

func startGateway(ctx context.Context, dir string, parents []string) (*frontProcess, error) {
	config := gateway.Config{Username: frontUser, Password: frontPassword, AllowedDestinations: []string{"site.test"}}
	for i, address := range parents {
		config.Members = append(config.Members, gateway.Member{Name: fmt.Sprint("parent-", i), URL: "http://member:password@" + address})
	}
	file := filepath.Join(dir, gateway.ConfigKey)
	binary, binaryErr := harness.PlainBinary()
	encoded, encodeErr := config.Encode()
	f, err := newFront("usher gateway")
	if err := errors.Join(err, binaryErr, encodeErr, gateway.WriteFile(file, encoded)); err != nil {
		return nil, err
	}
	return f, f.start(ctx, controlplane.Command{
		Path: binary, Args: []string{"gateway", "--config-file", file, "--address", f.address, "--metrics-address", "127.0.0.1:0"}, Log: filepath.Join(dir, "gateway.log"),
	})
}

// squidAsGateway turns off the cache and the logs, which would only slow Squid down.
const squidAsGateway = `http_port %s
auth_param basic program /usr/lib/squid/basic_ncsa_auth %s
acl authenticated proxy_auth REQUIRED
acl destinations dstdomain -n site.test
http_access allow authenticated destinations
http_access deny all
never_direct allow all
cache deny all
cache_mem 0
access_log none
cache_log /dev/null
pid_filename none
netdb_filename none
pinger_enable off
dns_nameservers 127.0.0.1
udp_incoming_address 127.0.0.1
visible_hostname proxy
max_filedescriptors 16384
shutdown_lifetime 0 seconds
`

func startSquid(ctx context.Context, dir string, parents []string) (*frontProcess, error) {
	program, err := exec.LookPath("squid")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/squid"); err != nil {
			return nil, errNoSquid
		}
	}
	files, filesErr := squid.Files(provider.Spec{Port: 1, Credentials: provider.Credentials{Username: frontUser, Password: frontPassword}})
	f, err := newFront("Squid")
	if err := errors.Join(err, filesErr); err != nil {
		return nil, err
	}
	// Squid may run as another user, and must still read these files.
	if f.dir, err = os.MkdirTemp("", "usher-squid-"); err != nil {
		return nil, err
	}
	configFile, passwords := filepath.Join(f.dir, squid.ConfigFile), filepath.Join(f.dir, squid.PasswordFile)
	config := fmt.Sprintf(squidAsGateway, f.address, passwords)
	for i, address := range parents {
		host, port, _ := net.SplitHostPort(address)
		config += fmt.Sprintf("cache_peer %s parent %s 0 name=parent-%d round-robin no-query no-digest no-netdb-exchange login=member:password\n", host, port, i)
	}
	err = errors.Join(os.Chmod(f.dir, 0o755), os.WriteFile(configFile, []byte(config), 0o644), os.WriteFile(passwords, []byte(files[squid.PasswordFile]), 0o644))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(f.dir))
	}
	return f, f.start(ctx, controlplane.Command{
		Path: program, Args: []string{"-N", "-d1", "-f", configFile, "-n", fmt.Sprint("usherbench", os.Getpid())}, Log: filepath.Join(dir, "squid.log"),
	})
}
