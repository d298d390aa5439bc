// Package controlplane runs a real Kubernetes control plane on loopback, for
// tests and the demo: etcd, the API server and, on request, the scheduler and
// the controller manager. The API server has its default admission plugins.
//
// There is no kubelet. A pod gets bound but never runs, and a bound pod that is
// deleted with a grace period stays Terminating, holding its place on the node;
// delete it with a grace period of zero. Without the controller manager nothing
// collects garbage and a deleted namespace stays Terminating too.
package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Options says what to run beside etcd and the API server.
type Options struct {
	// Scheduler runs kube-scheduler.
	Scheduler bool
	// ControllerManager runs the controllers for garbage, namespaces, service
	// accounts, quotas, aggregated roles, workloads and DRA claims.
	ControllerManager bool
	// MoreControllers names others for it to run.
	MoreControllers []string
	// DefaultRates leaves those two the limits on their calls that a real cluster has.
	DefaultRates bool
	// NoCRDs leaves out the CRDs under config/crd.
	NoCRDs bool
	// CRDs is a folder to install in place of config/crd.
	CRDs string
	// FillEtcd runs while etcd is empty, before the API server starts.
	FillEtcd func(ctx context.Context, url string) error
	// APIServerFlags adds or replaces flags of the API server, named without dashes.
	APIServerFlags map[string]string
	// Dir holds logs, keys and data. Start discards the data of an earlier run.
	// When empty, it is a temporary folder that Stop removes.
	Dir string
}

// ControlPlane is a running control plane.
type ControlPlane struct {
	// Config is an administrator's, with no client-side rate limit.
	Config *rest.Config
	// Client is an administrator's, with no cache.
	Client client.WithWatch
	// Scheme has the built-in kinds, CRDs, Usher's kinds and ProvisioningRequest v1.
	Scheme *runtime.Scheme
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// EtcdURL is where etcd serves its clients.
	EtcdURL string

	dir       string
	temporary bool
	url       string
	authority *authority
	processes []*Process
	// stopAccounts is nil where the controller manager creates service accounts.
	stopAccounts func()
}

// Start runs a control plane and returns once it serves the CRDs under
// config/crd. The context bounds only the start; Stop ends the control plane.
func Start(ctx context.Context, o Options) (*ControlPlane, error) {
	c := &ControlPlane{}
	if err := c.prepareDir(o.Dir); err != nil {
		return nil, fmt.Errorf("preparing the control plane's folder: %w", err)
	}
	if err := c.start(ctx, o); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *ControlPlane) prepareDir(dir string) (err error) {
	if dir == "" {
		if dir, err = os.MkdirTemp("", "usher-controlplane-"); err != nil {
			return err
		}
		c.temporary = true
	}
	if c.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err := os.RemoveAll(c.path(etcdDataDir)); err != nil {
		return err
	}
	return os.MkdirAll(c.dir, 0o700)
}

func (c *ControlPlane) start(ctx context.Context, o Options) error {
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	if o.FillEtcd != nil {
		if err := o.FillEtcd(ctx, c.EtcdURL); err != nil {
			return fmt.Errorf("filling etcd: %w", err)
		}
	}
	if err := c.startAPIServer(ctx, o); err != nil {
		return err
	}
	if !o.NoCRDs {
		if err := c.installCRDs(ctx, cmp.Or(o.CRDs, filepath.Join(Root(), "config", "crd"))); err != nil {
			return err
		}
	}
	if o.Scheduler {
		if err := c.startScheduler(o); err != nil {
			return err
		}
	}
	// The garbage collector looks for new kinds only every 30 seconds, so it starts after the CRDs.
	if o.ControllerManager {
		return c.startControllerManager(ctx, o)
	}
	c.stopAccounts = keepDefaultAccounts(c.Client)
	return nil
}

// Stop ends every process and reports any that had already crashed. It may be
// called more than once.
func (c *ControlPlane) Stop() error {
	if c.stopAccounts != nil {
		c.stopAccounts()
	}
	var errs []error
	for _, p := range slices.Backward(c.processes) {
		errs = append(errs, p.crash())
		// The data is disposable, and a graceful API server waits a minute for open watches.
		p.Kill()
	}
	c.processes = nil
	if c.temporary {
		errs = append(errs, os.RemoveAll(c.dir))
	}
	return errors.Join(errs...)
}

func (c *ControlPlane) path(name string) string {
	return filepath.Join(c.dir, name)
}
