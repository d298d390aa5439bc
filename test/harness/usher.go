// Package harness runs the real usher binary against a test control plane.
package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
)

// Namespace is Usher's own.
const Namespace = "usher-system"

// StayOnLoopback is the flag that keeps Usher from probing the hosts that tests name in External Proxies.
const StayOnLoopback = "--probe-public=false"

// Options says how to run Usher.
type Options struct {
	// Binary defaults to the result of Binary.
	Binary string
	// Released says that Binary is an earlier release, which lacks the newer flags.
	Released bool
	// Dir receives the log.
	Dir string
	// Args are added to those of usher serve, and override them.
	Args []string
}

// Usher is a running usher serve, on loopback.
type Usher struct {
	*controlplane.Process
	// The host:port of each server.
	WebhookAddress, HealthAddress, MetricsAddress string

	command controlplane.Command
}

// Start runs usher serve, and returns once it is ready and the API server calls its webhooks.
func Start(ctx context.Context, cp *controlplane.ControlPlane, o Options) (*Usher, error) {
	u, err := Launch(ctx, cp, o)
	if err != nil {
		return nil, err
	}
	if err = u.WaitReady(ctx); err == nil {
		err = u.waitFor(ctx, func() error { return Registered(ctx, cp) })
	}
	if err != nil {
		u.Kill()
		return nil, err
	}
	return u, nil
}

// Launch runs usher serve and waits for nothing.
func Launch(ctx context.Context, cp *controlplane.ControlPlane, o Options) (u *Usher, err error) {
	if o.Binary == "" {
		if o.Binary, err = Binary(); err != nil {
			return nil, err
		}
	}
	if err := cp.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}); client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	u = &Usher{}
	for _, address := range []*string{&u.WebhookAddress, &u.HealthAddress, &u.MetricsAddress} {
		port, err := controlplane.FreePort()
		if err != nil {
			return nil, err
		}
		*address = fmt.Sprintf("127.0.0.1:%d", port)
	}
	if !o.Released {
		o.Args = append([]string{StayOnLoopback}, o.Args...)
	}
	_, port, _ := strings.Cut(u.WebhookAddress, ":")
	u.command = controlplane.Command{
		Path: o.Binary,
		Args: append([]string{
			"serve", "--kubeconfig", cp.Kubeconfig, "--leader-elect=false",
			"--webhook-address", u.WebhookAddress, "--webhook-url", "https://" + u.WebhookAddress,
			"--health-address", u.HealthAddress, "--metrics-address", u.MetricsAddress,
		}, o.Args...),
		Env: []string{raceOptions},
		Log: filepath.Join(o.Dir, "usher-"+port+".log"),
	}
	u.Process, err = controlplane.StartProcess(u.command)
	return u, err
}

// Restart runs a stopped Usher again, on the same ports, and waits until it is ready.
func (u *Usher) Restart(ctx context.Context) (err error) {
	if u.Process, err = controlplane.StartProcess(u.command); err != nil {
		return err
	}
	return u.WaitReady(ctx)
}

// StepClock lets budget.LandingTime pass for the budget controller, which then expires the pending
// charges that it has seen. No write under any budget may be in flight.
func (u *Usher) StepClock() error { return u.Signal(syscall.SIGUSR1) }

// WaitReady waits for the readiness check to pass.
func (u *Usher) WaitReady(ctx context.Context) error {
	return u.waitFor(ctx, func() error {
		_, err := Fetch(ctx, "http://"+u.HealthAddress+"/readyz")
		return err
	})
}

func (u *Usher) waitFor(ctx context.Context, check func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		select {
		case <-u.Done():
			return false, fmt.Errorf("usher exited: %w", u.Wait())
		default:
			last = check()
			return last == nil, nil
		}
	})
	if err != nil {
		return fmt.Errorf("waiting for Usher (log: %s): %w", u.command.Log, errors.Join(err, last))
	}
	return nil
}

// Registered returns nil once both webhook configurations exist, and the API server calls Usher.
func Registered(ctx context.Context, cp *controlplane.ControlPlane) error {
	if err := cp.Client.Get(ctx, client.ObjectKey{Name: "usher"}, &admissionregistrationv1.MutatingWebhookConfiguration{}); err != nil {
		return err
	}
	bad := &v1alpha1.Proxy{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe"},
		Spec:       v1alpha1.ProxySpec{Mode: v1alpha1.ProxyModeExternal},
	}
	if err := cp.Client.Create(ctx, bad, client.DryRunAll); err == nil {
		return errors.New("a bad Proxy is still admitted")
	} else if !strings.Contains(err.Error(), "denied the request") {
		return fmt.Errorf("a bad Proxy is not refused by the webhook yet: %w", err)
	}
	return nil
}

// Fetch returns the body of a successful GET.
func Fetch(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
