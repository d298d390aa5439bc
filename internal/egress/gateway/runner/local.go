package runner

import (
	"context"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
)

// processRecheck bounds how long a pool is down after its process ends.
const processRecheck = 2 * time.Second

type processes struct {
	gateways     *local.Gateways
	vendorRanges []netip.Prefix
}

// NewLocal runs gateways as processes, with their state in the Local provider's directory. They
// dial vendors inside vendorRanges although those are not public.
func NewLocal(dir string, vendorRanges []netip.Prefix) (Runner, error) {
	gateways, err := local.NewGateways(dir)
	return processes{gateways, vendorRanges}, err
}

func (p processes) Ensure(_ context.Context, spec Spec) (status Status, _ error) {
	config, err := spec.encode(p.vendorRanges)
	if err != nil {
		return status, err
	}
	previous, _ := netip.ParseAddrPort(spec.Previous)
	instance, err := p.gateways.Ensure(nameOf(spec.Pool), spec.Pool.String(), previous, config)
	if instance.Address.IsValid() {
		status.Address = instance.Address.String()
	}
	switch {
	case instance.State == provider.Running:
		status.Ready, status.RecheckAfter = true, processRecheck
	case instance.Detail != "":
		status.Message = "the gateway is starting again, as " + instance.Detail
	default:
		status.Message = "the gateway's process is starting"
	}
	return status, err
}

func (p processes) Delete(ctx context.Context, pool types.NamespacedName) error {
	return p.gateways.Delete(ctx, nameOf(pool))
}

func (p processes) List(context.Context) (pools []types.NamespacedName, _ error) {
	names, err := p.gateways.Pools()
	for _, name := range names {
		pools = append(pools, parsePool(name))
	}
	return pools, err
}
