package certs

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestOptions(t *testing.T) {
	tests := map[string]struct {
		change func(*Options)
		want   string
	}{
		"defaults":         {func(*Options) {}, ""},
		"short CA alone":   {func(o *Options) { o.CALifetime = time.Hour }, ""},
		"only loads":       {func(o *Options) { *o = Options{Secret: o.Secret} }, ""},
		"no namespace":     {func(o *Options) { o.Secret.Namespace = "" }, "a namespace and a name"},
		"no configuration": {func(o *Options) { o.WebhookConfiguration = "" }, "name the webhook configurations"},
		"no hosts":         {func(o *Options) { o.Hosts = nil }, "at least one host"},
		"host with port":   {func(o *Options) { o.Hosts = []string{"localhost:9443"} }, "no scheme or port"},
		"negative CA":      {func(o *Options) { o.CALifetime = -time.Hour }, "give 10s or more"},
		"short leaf":       {func(o *Options) { o.LeafLifetime = time.Second }, "give 10s or more"},
		"leaf outlives CA": {func(o *Options) { o.CALifetime, o.LeafLifetime = time.Hour, day }, "outlive its CA"},

		"cert-manager":               {func(o *Options) { o.CertManager = true }, ""},
		"cert-manager, short CA":     {func(o *Options) { o.CertManager, o.CALifetime = true, 3*time.Hour }, ""},
		"cert-manager, short leaf":   {func(o *Options) { o.CertManager, o.LeafLifetime = true, time.Minute }, "1h or more"},
		"cert-manager, long leaf":    {func(o *Options) { o.CertManager, o.CALifetime, o.LeafLifetime = true, day, 9*time.Hour }, "8h or less"},
		"named issuer, any lifetime": {func(o *Options) { o.CertManager, o.Issuer.Name, o.LeafLifetime = true, "pki", 3650*day }, ""},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			o := Options{
				Secret:               types.NamespacedName{Namespace: "a", Name: "b"},
				Hosts:                []string{"localhost", "::1"},
				WebhookConfiguration: "usher",
				Issue:                true,
			}
			test.change(&o)
			err := o.withDefaults().validate()
			if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}
