package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const nodeCount = 5

// demo is everything that runs. A part is nil until it has started.
type demo struct {
	out         printer
	dir, binary string

	cluster *controlplane.ControlPlane
	usher   *harness.Usher
	site    *httptest.Server
}

func (d *demo) proxyDir() string { return filepath.Join(d.dir, "proxies") }

// start leaves what it started for stop to end, also when it fails.
func (d *demo) start(ctx context.Context) error {
	if err := d.clearEarlierRun(ctx); err != nil {
		return fmt.Errorf("cleaning up after an earlier demo: %w", err)
	}
	d.out.heading("Starting, all on loopback")
	for _, part := range []struct {
		name  string
		start func(context.Context) error
	}{
		{"etcd, the API server, the scheduler and the controller manager", d.startControlPlane},
		{fmt.Sprintf("%d simulated nodes of 8 GPUs each", nodeCount), d.addNodes},
		{"Usher", d.startUsher},
		{"a web server to fetch a page from", d.startSite},
	} {
		d.out.begin(part.name)
		if err := part.start(ctx); err != nil {
			d.out.end("not started")
			return fmt.Errorf("starting %s: %w", part.name, err)
		}
		d.out.end("up")
	}
	return nil
}

// clearEarlierRun ends the proxies of a demo that was killed, and drops Usher's old logs, which
// are named by port and would pile up.
func (d *demo) clearEarlierRun(ctx context.Context) error {
	entries, err := os.ReadDir(d.dir)
	errs := []error{err, local.StopAll(ctx, d.proxyDir())}
	for _, entry := range entries {
		if old, _ := filepath.Match("usher-[0-9]*.log", entry.Name()); old {
			errs = append(errs, os.Remove(filepath.Join(d.dir, entry.Name())))
		}
	}
	return errors.Join(errs...)
}

func (d *demo) startControlPlane(ctx context.Context) (err error) {
	d.cluster, err = controlplane.Start(ctx, controlplane.Options{Scheduler: true, ControllerManager: true, Dir: d.dir})
	return err
}

func (d *demo) addNodes(ctx context.Context) error {
	size := corev1.ResourceList{
		"nvidia.com/gpu":      resource.MustParse("8"),
		corev1.ResourceCPU:    resource.MustParse("96"),
		corev1.ResourceMemory: resource.MustParse("1Ti"),
	}
	labels := map[string]string{"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3", corev1.LabelOSStable: "linux"}
	for i := range nodeCount {
		if err := d.cluster.AddNode(ctx, fmt.Sprintf("gpu-node-%d", i+1), size, labels); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) startUsher(ctx context.Context) (err error) {
	// With the roles of an installation, what the manual says of tenants can be tried with kubectl --as.
	roles := filepath.Join(controlplane.Root(), "config", "default", "user-roles.yaml")
	if output, err := d.cluster.Kubectl(ctx, "", "apply", "-f", roles); err != nil {
		return fmt.Errorf("applying %s: %w: %s", roles, err, output)
	}
	d.usher, err = harness.Start(ctx, d.cluster, harness.Options{Binary: d.binary, Dir: d.dir, Args: []string{
		"--local-provider-dir=" + d.proxyDir(),
		"--usage-interval=2s",
		// A proxy refuses loopback otherwise, and the web server is there.
		"--local-provider-allow-destinations=127.0.0.1/32",
	}})
	return err
}

// stop ends Usher before the proxies, which it would rebuild. Nothing here has data to save.
func (d *demo) stop(ctx context.Context) error {
	if d.usher != nil {
		d.usher.Kill()
	}
	errs := []error{local.StopAll(ctx, d.proxyDir())}
	if d.cluster != nil {
		errs = append(errs, d.cluster.Stop(), os.RemoveAll(d.cluster.Kubeconfig))
	}
	if d.site != nil {
		d.site.CloseClientConnections()
		d.site.Close()
	}
	return errors.Join(errs...)
}
