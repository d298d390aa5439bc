package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const page = "Hello from the demo's web server.\n"

func (d *demo) startSite(context.Context) error {
	d.site = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, page)
	}))
	return nil
}

// fetchThrough gets the page through the proxy that a Secret names, and is turned away without
// its credentials. It does not run curl, which a machine may lack.
func fetchThrough(namespace, secret string) action {
	return func(ctx context.Context, d *demo) error {
		proxy, err := d.proxyIn(ctx, namespace, secret)
		if err != nil {
			return err
		}
		d.out.comment("GET %s through %s, from the Secret %s", d.site.URL, proxy.Redacted(), secret)
		if err := d.fetch(ctx, proxy, "200 OK", page); err != nil {
			return err
		}
		d.out.comment("The same without the credentials")
		return d.fetch(ctx, &url.URL{Scheme: proxy.Scheme, Host: proxy.Host}, "407 Proxy Authentication Required")
	}
}

func (d *demo) proxyIn(ctx context.Context, namespace, secret string) (*url.URL, error) {
	var s corev1.Secret
	if err := d.cluster.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: secret}, &s); err != nil {
		return nil, err
	}
	proxy, err := url.Parse(string(s.Data["HTTP_PROXY"]))
	// The parser's error would quote the password.
	if err != nil || proxy.User == nil {
		return nil, fmt.Errorf("HTTP_PROXY in the Secret %s is not a URL with credentials", secret)
	}
	return proxy, nil
}

func (d *demo) fetch(ctx context.Context, proxy *url.URL, want ...string) error {
	output, err := d.get(ctx, proxy)
	d.out.output(output)
	return errors.Join(err, expect(output, want))
}

// get returns the status line and the page.
func (d *demo) get(ctx context.Context, proxy *url.URL) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.site.URL, nil)
	if err != nil {
		return "", err
	}
	through := &http.Client{Timeout: time.Minute, Transport: &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}}
	response, err := through.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.Status + "\n" + string(body), err
}
