package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/usher-k8s/usher/internal/egress/gateway"
	"github.com/usher-k8s/usher/internal/egress/provider"
)

const gatewaySuffix = ".gateway"

// Gateways runs the gateways of pools as instances are run. Each follows a file in its folder, so
// it needs no credentials for the cluster.
type Gateways struct {
	dir, executable string
	mu              sync.Mutex
}

// NewGateways takes the state directory. It starts processes as New does.
func NewGateways(dir string) (*Gateways, error) {
	dir, executable, err := prepare(dir)
	return &Gateways{dir: dir, executable: executable}, err
}

func (g *Gateways) folder(name string) folder {
	return folder(filepath.Join(g.dir, name+gatewaySuffix))
}

// Ensure gives a pool's gateway its configuration, and starts it unless it runs. A new one takes the
// preferred address if that is valid and free, and from then on it keeps its address.
func (g *Gateways) Ensure(name, pool string, preferred netip.AddrPort, config []byte) (provider.Instance, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f := g.folder(name)
	r, err := f.readRecord()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return provider.Instance{}, err
	}
	instance := provider.Instance{Name: name, Address: r.Address}
	if instance.State, _, err = f.process(); err != nil {
		return instance, err
	}
	if instance.State != provider.Stopped && r.Address.IsValid() {
		return instance, gateway.WriteFile(f.path(gateway.ConfigKey), config)
	}
	if r.Address.IsValid() {
		instance.Detail = f.exitReason()
	} else if names, err := folderNames(g.dir, gatewaySuffix); err != nil {
		return instance, err
	} else if len(names) >= DefaultMaxInstances {
		return instance, fmt.Errorf("%w: the Local provider runs at most %d gateways; delete a pool", provider.ErrQuota, DefaultMaxInstances)
	}
	r.Pool, r.Created, instance.State = pool, time.Now(), provider.Starting
	if err := g.start(f, &r, preferred, config); err != nil {
		return instance, fmt.Errorf("starting a gateway process: %w", err)
	}
	instance.Address = r.Address
	return instance, nil
}

func (g *Gateways) start(f folder, r *record, preferred netip.AddrPort, config []byte) error {
	clients, err := listenAt(r.Address)
	if !r.Address.IsValid() {
		if clients, err = listenAt(preferred); err != nil {
			clients, err = listenAnywhere(string(f), gateway.Port)
		}
	}
	if err != nil {
		return err
	}
	defer clients.Close()
	r.Address = addressOf(clients)
	metrics, err := listenAt(netip.AddrPortFrom(r.Address.Addr(), gateway.MetricsPort))
	if err != nil {
		if metrics, err = listenAt(netip.AddrPortFrom(r.Address.Addr(), 0)); err != nil {
			return err
		}
	}
	defer metrics.Close()
	r.Metrics = addressOf(metrics)
	if err := errors.Join(os.MkdirAll(string(f), 0o700), gateway.WriteFile(f.path(gateway.ConfigKey), config)); err != nil {
		return err
	}
	return f.launch(g.executable, *r, startup{Folder: f, Gateway: true}, clients, metrics)
}

// listenAt binds only loopback, since an address may come from a pool's status.
func listenAt(address netip.AddrPort) (*net.TCPListener, error) {
	if !address.Addr().IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address", address)
	}
	return net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(address))
}

// listenAnywhere takes another port if the usual one is taken, since a pool has no field to choose one.
func listenAnywhere(owner string, port uint16) (*net.TCPListener, error) {
	listener, err := listen(net.ListenTCP, owner, port)
	if err != nil {
		return listen(net.ListenTCP, owner, 0)
	}
	return listener, nil
}

// Delete ends a gateway's process and removes its folder, if they exist.
func (g *Gateways) Delete(ctx context.Context, name string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.folder(name).remove(ctx)
}

// Pools returns the pool of each gateway.
func (g *Gateways) Pools() (pools []string, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	names, err := folderNames(g.dir, gatewaySuffix)
	for _, name := range names {
		if r, err := g.folder(name).readRecord(); err == nil {
			pools = append(pools, r.Pool)
		}
	}
	return pools, err
}
