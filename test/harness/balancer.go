package harness

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// Balancer gives each review to the next replica in turn. It works request by request, because
// the API server keeps a single connection to a webhook's URL. A replica that is down keeps its
// turn, as it does in a Service until its readiness check fails.
type Balancer struct {
	interceptors
	listener net.Listener
	server   *http.Server

	mu sync.Mutex
	// turns go by path, so that one replica cannot get every mutation and another every validation.
	turns    map[string]int
	answered map[string]int
}

func newBalancer() (*Balancer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return &Balancer{listener: listener, server: &http.Server{ErrorLog: quiet}, turns: map[string]int{}, answered: map[string]int{}}, err
}

// URL is where the API server finds the webhooks.
func (b *Balancer) URL() string { return "https://" + b.listener.Addr().String() }

// Validations has the number of validating reviews that each replica has answered, by its address.
func (b *Balancer) Validations() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.answered)
}

// serve starts to balance, with the certificate of the replicas' own serving Secret.
func (b *Balancer) serve(secret *corev1.Secret, replicas []*Usher) error {
	certificate, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(secret.Data["ca.crt"]) {
		return errors.New("the serving Secret has no CA")
	}
	forward := &httputil.ReverseProxy{
		// Without a cap, a burst would dial a connection for each review.
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, MaxConnsPerHost: 4},
		ErrorLog:  quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.turns[r.In.URL.Path]++
			r.SetURL(&url.URL{Scheme: "https", Host: replicas[b.turns[r.In.URL.Path]%len(replicas)].WebhookAddress})
		},
		ModifyResponse: func(response *http.Response) error {
			b.mu.Lock()
			defer b.mu.Unlock()
			if at := response.Request.URL; strings.HasPrefix(at.Path, "/validate") && response.StatusCode == http.StatusOK {
				b.answered[at.Host]++
			}
			return nil
		},
	}
	b.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { b.around(forward).ServeHTTP(w, r) })
	b.server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
	b.server.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 2000}
	go func() { _ = b.server.ServeTLS(b.listener, "", "") }() // It returns when stop closes it.
	return nil
}

func (b *Balancer) stop() {
	_ = b.server.Close()
	_ = b.listener.Close()
}
