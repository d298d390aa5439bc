package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/egress/gateway/runner"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// runnerFlags say how the gateways of pools are run.
type runnerFlags struct {
	image, pods string
	vendorCIDRs []string
}

func (r *runnerFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&r.image, "gateway-image", "", "image of the pools' gateways (default that of the pod $POD_NAME; with --local-provider-dir, they are processes)")
	flags.StringVar(&r.pods, "gateway-pods", "", "replicas, resources, priorityClassName, nodeSelector and tolerations of each gateway, as JSON")
	flags.StringSliceVar(&r.vendorCIDRs, "gateway-vendor-cidrs", nil, "CIDRs inside which a pool's vendors are probed and used although they are not public")
}

func (r *runnerFlags) runner(mgr manager.Manager, f *serveFlags) (runner.Runner, error) {
	o := runner.Options{
		Reader: mgr.GetAPIReader(), Writer: mgr.GetClient(), Namespace: f.proxyNamespace,
		Image: r.image, OwnPod: types.NamespacedName{Namespace: f.namespace, Name: os.Getenv("POD_NAME")},
	}
	var err error
	if o.VendorRanges, err = guard.ParseRanges(r.vendorCIDRs); err != nil {
		return nil, fmt.Errorf("--gateway-vendor-cidrs: %w", err)
	}
	if err := yaml.UnmarshalStrict([]byte(r.pods), &o.Pods); err != nil {
		return nil, fmt.Errorf(`--gateway-pods must look like {"replicas": 3}: %w`, err)
	}
	if f.proxy.LocalDir != "" && r.image == "" {
		return runner.NewLocal(f.proxy.LocalDir, o.VendorRanges)
	}
	return runner.NewKubernetes(o), nil
}
