package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
)

// FleetOptions says how to run a Fleet.
type FleetOptions struct {
	ControlPlane controlplane.Options
	// Replicas serve the webhooks. With more than one of Controllers, they elect a leader.
	Replicas, Controllers int
	// Plain runs Usher without the race detector, even if the test has it.
	Plain bool
	// ProxyAPI puts an APIProxy between Usher and the API server.
	ProxyAPI bool
	// Before runs while the cluster has no Usher yet.
	Before func(context.Context, *controlplane.ControlPlane) error
	// Args are added to those of every usher serve.
	Args []string
}

// Fleet is a Cluster in which Usher runs as it does when installed: replicas of the webhooks
// behind a balancer, and the controllers apart. The Cluster's Usher is the first of Controllers.
type Fleet struct {
	*Cluster
	Replicas, Controllers []*Usher
	Balancer              *Balancer
	// API is nil without ProxyAPI. Its callers are webhooks-0, controllers-0 and so on.
	API *APIProxy
}

// StartFleet returns once every process is ready, and the API server calls the webhooks.
func StartFleet(ctx context.Context, o FleetOptions) (*Fleet, error) {
	log.SetLogger(logr.Discard())
	f := &Fleet{Cluster: &Cluster{}}
	if err := f.start(ctx, o); err != nil {
		return nil, errors.Join(err, f.Stop())
	}
	return f, nil
}

// NewFleet starts a Fleet that stops when the test ends. Under -short it skips the test.
func NewFleet(t testing.TB, o FleetOptions) *Fleet {
	t.Helper()
	controlplane.SkipIfShort(t)
	f, err := StartFleet(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := f.Stop(); err != nil {
			t.Error(err)
		}
	})
	return f
}

func (f *Fleet) start(ctx context.Context, o FleetOptions) (err error) {
	if f.dir, err = os.MkdirTemp("", "usher-test-"); err != nil {
		return err
	}
	if f.ControlPlane, err = controlplane.Start(ctx, o.ControlPlane); err != nil {
		return err
	}
	if o.Before != nil {
		if err := o.Before(ctx, f.ControlPlane); err != nil {
			return err
		}
	}
	if o.ProxyAPI {
		if f.API, err = StartAPIProxy(f.ControlPlane); err != nil {
			return err
		}
	}
	if f.Balancer, err = newBalancer(); err != nil {
		return err
	}
	if f.Controllers, err = f.launch(ctx, o, "controllers", max(o.Controllers, 1)); err != nil {
		return err
	}
	if f.Replicas, err = f.launch(ctx, o, "webhooks", max(o.Replicas, 1)); err != nil {
		return err
	}
	f.Usher = f.Controllers[0]
	return f.connect(ctx)
}

func (f *Fleet) launch(ctx context.Context, o FleetOptions, part string, count int) (processes []*Usher, err error) {
	options := Options{Dir: f.dir}
	if o.Plain {
		if options.Binary, err = PlainBinary(); err != nil {
			return nil, err
		}
	}
	for i := range count {
		kubeconfig, caller := f.Kubeconfig, fmt.Sprintf("%s-%d", part, i)
		if f.API != nil {
			kubeconfig = filepath.Join(f.dir, caller+".kubeconfig")
			if err := f.API.WriteKubeconfig(kubeconfig, caller); err != nil {
				return processes, err
			}
		}
		options.Args = append([]string{
			"--run", part, "--kubeconfig", kubeconfig, "--webhook-url", f.Balancer.URL(),
			fmt.Sprint("--leader-elect=", o.Controllers > 1), "--local-provider-dir", f.proxyDir(),
		}, o.Args...)
		u, err := Launch(ctx, f.ControlPlane, options)
		if err != nil {
			return processes, err
		}
		processes = append(processes, u)
	}
	return processes, nil
}

func (f *Fleet) connect(ctx context.Context) error {
	for _, u := range slices.Concat(f.Controllers, f.Replicas) {
		if err := u.WaitReady(ctx); err != nil {
			return err
		}
	}
	secret := &corev1.Secret{}
	if err := f.Client.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: "usher-webhook-tls"}, secret); err != nil {
		return err
	}
	if err := f.Balancer.serve(secret, f.Replicas); err != nil {
		return err
	}
	return f.Usher.waitFor(ctx, func() error { return Registered(ctx, f.ControlPlane) })
}

// Stop ends everything. It is an error if a process had crashed or been killed, and was not restarted.
func (f *Fleet) Stop() error {
	ctx, processes := context.Background(), slices.Concat(f.Controllers, f.Replicas)
	errs := make([]error, len(processes))
	var stopping sync.WaitGroup
	for i, u := range processes {
		stopping.Go(func() { errs[i] = u.Stop(ctx) })
	}
	stopping.Wait()
	if f.Balancer != nil {
		f.Balancer.stop()
	}
	if f.API != nil {
		f.API.Stop()
	}
	if f.ControlPlane != nil {
		errs = append(errs, local.StopAll(ctx, f.proxyDir()), f.ControlPlane.Stop())
	}
	return errors.Join(append(errs, os.RemoveAll(f.dir))...)
}
