package harness

import (
	"crypto/rand"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"

	"github.com/usher-k8s/usher/test/controlplane"
)

// quiet drops the errors of connections that a test breaks on purpose.
var quiet = log.New(io.Discard, "", 0)

const callerHeader = "X-Test-Caller"

// APIProxy stands between Usher and the API server, so that a test can cause faults for which the
// product has no switch. Its callers act as the administrator.
type APIProxy struct {
	interceptors
	server *httptest.Server
	secret string
	// holds maps each *watchHold to nothing.
	holds sync.Map
}

type watchHold struct {
	callers   string
	resources []string
	released  chan struct{}
}

// StartAPIProxy starts a proxy on loopback. The caller ends it with Stop.
func StartAPIProxy(cp *controlplane.ControlPlane) (*APIProxy, error) {
	target, err := url.Parse(cp.Config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(cp.Config)
	if err != nil {
		return nil, err
	}
	p := &APIProxy{secret: rand.Text()}
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: quiet,
		ModifyResponse: func(response *http.Response) error {
			if at := response.Request.URL; at.Query().Get("watch") == "true" {
				response.Body = heldBody{response.Body, p, Caller(response.Request), path.Base(at.Path)}
			}
			return nil
		},
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, known := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "+p.secret)
		if !known {
			http.Error(w, "use a kubeconfig from WriteKubeconfig", http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		r.Header.Set(callerHeader, caller)
		p.around(forward).ServeHTTP(w, r)
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	return p, nil
}

// WriteKubeconfig writes a kubeconfig for whose requests Caller gives caller.
func (p *APIProxy) WriteKubeconfig(file, caller string) error {
	ca, err := certutil.EncodeCertificates(p.server.Certificate())
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{caller: {Server: p.server.URL, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{caller: {Token: p.secret + caller}},
		Contexts:       map[string]*clientcmdapi.Context{caller: {Cluster: caller, AuthInfo: caller}},
		CurrentContext: caller,
	}, file)
}

// Caller names who sent a request to an APIProxy.
func Caller(r *http.Request) string { return r.Header.Get(callerHeader) }

// HoldWatches holds back the events of every watch on some resources, open ones too, until the
// test ends or release is called. The caches that they feed go stale, and lose nothing.
func (p *APIProxy) HoldWatches(t testing.TB, resources ...string) (release func()) {
	return p.HoldWatchesOf(t, "", resources...)
}

// HoldWatchesOf is HoldWatches for the callers whose names have a prefix.
func (p *APIProxy) HoldWatchesOf(t testing.TB, callers string, resources ...string) (release func()) {
	hold := &watchHold{callers, resources, make(chan struct{})}
	p.holds.Store(hold, nil)
	release = sync.OnceFunc(func() {
		p.holds.Delete(hold)
		close(hold.released)
	})
	t.Cleanup(release)
	return release
}

type heldBody struct {
	io.ReadCloser
	proxy            *APIProxy
	caller, resource string
}

func (b heldBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	for key := range b.proxy.holds.Range {
		if hold := key.(*watchHold); err == nil && strings.HasPrefix(b.caller, hold.callers) && slices.Contains(hold.resources, b.resource) {
			<-hold.released
		}
	}
	return n, err
}

// Stop breaks every connection.
func (p *APIProxy) Stop() {
	p.server.CloseClientConnections()
	p.server.Close()
}
