// Package multicluster tests Works with the real usher binary on a hub, and two real members.
// The members have Kubernetes' scheduler and controllers but no kubelet, so the tests write the
// statuses of pods and of custom kinds.
package multicluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// widgets is a kind that only the members have, whose status can be anything.
const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: integer, maximum: 100}
              colour: {type: string, enum: [red, green]}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

// The tests share these.
var (
	hub, east, west = &harness.Cluster{}, &harness.Cluster{}, &harness.Cluster{}
	// hubAPI stands between Usher and the hub.
	hubAPI *harness.APIProxy
	dir    string
)

func start(ctx context.Context) (err error) {
	var group errgroup.Group
	for _, member := range []*harness.Cluster{east, west} {
		group.Go(func() error { return startMember(ctx, member) })
	}
	group.Go(func() (err error) {
		hub.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{})
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if dir, err = os.MkdirTemp("", "usher-multicluster-"); err != nil {
		return err
	}
	if hubAPI, err = harness.StartAPIProxy(hub.ControlPlane); err != nil {
		return err
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := hubAPI.WriteKubeconfig(kubeconfig, "usher"); err != nil {
		return err
	}
	hub.Usher, err = harness.Start(ctx, hub.ControlPlane, harness.Options{Dir: dir, Args: []string{
		"--kubeconfig", kubeconfig, "--member-probe-interval", "1s", "--usage-interval", "1s", "--log-level", "debug",
	}})
	return err
}

func startMember(ctx context.Context, member *harness.Cluster) (err error) {
	options := controlplane.Options{Scheduler: true, ControllerManager: true, MoreControllers: []string{"ttl-after-finished", "horizontalpodautoscaling"}}
	if member.ControlPlane, err = controlplane.Start(ctx, options); err != nil {
		return err
	}
	for _, args := range [][]string{{"create", "-f", "-"}, {"wait", "--for", "condition=Established", "--timeout", "1m", "-f", "-"}} {
		if output, err := member.Kubectl(ctx, widgets, args...); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
	}
	return nil
}

func stop() (err error) {
	if hub.Usher != nil {
		err = hub.Usher.Stop(context.Background())
	}
	if hubAPI != nil {
		hubAPI.Stop()
	}
	for _, c := range []*harness.Cluster{hub, east, west} {
		if c.ControlPlane != nil {
			err = errors.Join(err, c.ControlPlane.Stop())
		}
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func TestMain(m *testing.M) {
	// The tests mostly wait.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	os.Exit(controlplane.Share(m, func(ctx context.Context) (func() error, error) { return stop, start(ctx) }))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
