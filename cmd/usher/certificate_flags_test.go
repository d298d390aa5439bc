package main

import (
	"strings"
	"testing"
	"time"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/usher-k8s/usher/certs"
)

func TestCertificateFlags(t *testing.T) {
	issuer := func(group, kind string) certs.Options {
		return certs.Options{CertManager: true, Issuer: cmmeta.IssuerReference{Group: group, Kind: kind, Name: "pki"}}
	}
	const misspelt = "write Issuer/name"
	for args, test := range map[string]struct {
		want certs.Options
		err  string
	}{
		"":               {},
		"--cert-manager": {want: certs.Options{CertManager: true}},
		"--ca-lifetime 2h --certificate-lifetime 1h":        {want: certs.Options{CALifetime: 2 * time.Hour, LeafLifetime: time.Hour}},
		"--cert-manager-issuer ClusterIssuer/pki":           {want: issuer("cert-manager.io", "ClusterIssuer")},
		"--cert-manager-issuer HSMIssuer.ca.example/pki":    {want: issuer("ca.example", "HSMIssuer")},
		"--cert-manager-issuer pki":                         {err: misspelt},
		"--cert-manager-issuer clusterissuer/pki":           {err: misspelt},
		"--cert-manager-issuer Issuer/team/pki":             {err: misspelt},
		"--cert-manager-issuer Issuer/pki --ca-lifetime 9h": {err: "drop one of them"},
	} {
		t.Run(args, func(t *testing.T) {
			var f certificateFlags
			flags := pflag.NewFlagSet("", pflag.ContinueOnError)
			f.bind(flags)
			if err := flags.Parse(strings.Fields(args)); err != nil {
				t.Fatal(err)
			}
			var got certs.Options
			if err := f.apply(&got); (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err) {
				t.Fatalf("got %v, want %q", err, test.err)
			}
			if diff := cmp.Diff(test.want, got); test.err == "" && diff != "" {
				t.Errorf("options (-want +got):\n%s", diff)
			}
		})
	}
}
