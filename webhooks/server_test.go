package webhooks

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/usher-k8s/usher/test/controlplane"
)

func TestAStoppingServerClosesSpareConnectionsAndFinishesRequests(t *testing.T) {
	trusted := httptest.NewTLSServer(nil) // It lends its certificate and its client.
	defer trusted.Close()
	port, err := controlplane.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	address := fmt.Sprint("127.0.0.1:", port)
	s := NewServer(address, &tls.Config{Certificates: trusted.TLS.Certificates})
	entered, release := make(chan struct{}), make(chan struct{})
	s.Register("/slow", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		close(entered)
		select {
		case <-release:
		case <-r.Context().Done():
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	if s.StartedChecker()(nil) == nil {
		t.Error("it is ready before it listens")
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopped, answered := make(chan error, 1), make(chan error, 1)
	go func() { stopped <- s.Start(ctx) }()
	controlplane.Eventually(t, func() error { return s.StartedChecker()(nil) })

	go func() {
		response, err := trusted.Client().Post("https://"+address+"/slow", "", nil)
		if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusOK {
			err = errors.New(response.Status)
		}
		answered <- err
	}()
	<-entered
	// net/http would close it itself, but only after five seconds.
	tooLate := time.Now().Add(5 * time.Second)
	spare, err := tls.Dial("tcp", address, trusted.Client().Transport.(*http.Transport).TLSClientConfig)
	if err != nil {
		t.Fatal(err)
	}
	defer spare.Close()

	stop()
	if err := spare.SetReadDeadline(tooLate); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(spare); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("a spare connection stayed open, and a request on it would be dropped")
	}
	select {
	case err := <-stopped:
		t.Fatalf("it stopped with a request in flight: %v", err)
	default:
	}
	close(release)
	if err := errors.Join(<-answered, <-stopped); err != nil {
		t.Error(err)
	}
}

func TestAServerNamesAnAddressInUse(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	if err := NewServer(taken.Addr().String(), nil).Start(t.Context()); err == nil || !strings.Contains(err.Error(), taken.Addr().String()) {
		t.Errorf("got %v", err)
	}
}
