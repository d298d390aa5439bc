// Package runner runs the gateway of each pool: as a Deployment in the proxies' namespace, or as a
// process beside Usher.
package runner

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/internal/egress/gateway"
)

// Runner runs one gateway for each pool. It is safe for concurrent use on different pools.
type Runner interface {
	// Ensure starts or repairs a pool's gateway, and hands it the configuration. It writes nothing
	// that is already as it should be.
	Ensure(ctx context.Context, spec Spec) (Status, error)
	// Delete removes whatever exists of a pool's gateway.
	Delete(ctx context.Context, pool types.NamespacedName) error
	// List returns the pools of which any part of a gateway exists.
	List(ctx context.Context) ([]types.NamespacedName, error)
}

// Spec describes a gateway.
type Spec struct {
	// Pool identifies it. A pool's UID would not outlast a restore from a backup.
	Pool types.NamespacedName
	// Previous is the Address that it last had, if any. It is kept where the name does not decide it.
	Previous string
	// Config needs no VendorRanges, which the Runner sets.
	Config gateway.Config
}

// Status says where a gateway listens, and whether it serves.
type Status struct {
	// Address is a host and a port, which never change. It is known before the gateway is Ready.
	Address string
	Ready   bool
	// Message says why the gateway is not Ready.
	Message string
	// RecheckAfter, if set, is when to call Ensure again, because nothing else restarts the gateway.
	RecheckAfter time.Duration
}

// nameOf is the name of a gateway's objects, or of its folder. It is a DNS label, however long the pool's name.
func nameOf(pool types.NamespacedName) string {
	sum := sha256.Sum256([]byte(pool.String()))
	return "gateway-" + hex.EncodeToString(sum[:16])
}

func parsePool(text string) types.NamespacedName {
	namespace, name, _ := strings.Cut(text, string(types.Separator))
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func (s Spec) encode(vendorRanges []netip.Prefix) ([]byte, error) {
	s.Config.VendorRanges = vendorRanges
	return s.Config.Encode()
}
