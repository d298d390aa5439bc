package proxy

import (
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/usher-k8s/usher/test/controlplane"
)

func TestSetupRefusesBadOptions(t *testing.T) {
	controlplane.UseShared(t)
	mgr, err := manager.New(plane.Config, manager.Options{Scheme: plane.Scheme, Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		t.Fatal(err)
	}
	for want, o := range map[string]Options{
		`External proxies: "all" is not a CIDR`:    {ProbeExternalCIDRs: []string{"all"}},
		`Local proxies: "127.0.0.1" is not a CIDR`: {LocalAllowDestinations: []string{"127.0.0.1"}},
		"not a label value":                        {InstallationID: "a,b=c"},
		"not the name of a namespace":              {PodNamespace: "A"},
		"negative":                                 {PollInterval: -time.Second},
	} {
		if err := Setup(mgr, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
