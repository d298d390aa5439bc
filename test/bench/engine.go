package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// The kinds of engine.
const (
	none   = "none"
	noop   = "noop"
	native = "native"
	usher  = "usher"
	// unscreened is Usher with its screens off, as it is for policies that cannot have one.
	unscreened = "unscreened"
)

// engine has an API server of its own, so that none pays for matching another's policies.
type engine struct {
	kind string
	// Of its policies, the first few are matching.
	policies, matching int

	*controlplane.ControlPlane
	// webhook is the process that the API server calls, if any.
	webhook, controllers *controlplane.Process
	// metricsAddress is that of Usher's webhooks.
	metricsAddress string
	// started is when Usher did, and ready is how long it took from then, with the policies already stored.
	started time.Time
	ready   time.Duration
}

func (e *engine) String() string { return fmt.Sprintf("%s with %d policies", e.kind, e.policies) }

func (e *engine) start(ctx context.Context, dir string) error {
	policies, err := podSecurity(e.policies)
	if err != nil {
		return err
	}
	divert(policies[e.matching:])
	if e.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	for i := range apps {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: appName(i)}}
		if err := e.Client.Create(ctx, account); err != nil {
			return err
		}
	}
	switch e.kind {
	case noop:
		return e.startNoop(ctx, dir)
	case native:
		err = e.storeNative(ctx, policies)
	case usher, unscreened:
		err = e.startUsher(ctx, dir, policies)
	}
	for _, p := range policies[:e.matching] {
		if err == nil {
			err = e.refuses(ctx, breaking(p.Spec.Validations[0].Name, p.Name), p.Name)
		}
	}
	return err
}

func (e *engine) stop() error {
	for _, p := range []*controlplane.Process{e.webhook, e.controllers} {
		if p != nil {
			p.Kill()
		}
	}
	if e.ControlPlane == nil {
		return nil
	}
	return e.Stop()
}

// refuses waits until a bad object is refused, for the reason given and not for an error.
func (e *engine) refuses(ctx context.Context, bad client.Object, reason string) error {
	return eventually(ctx, func() error {
		switch err := e.Client.Create(ctx, bad.DeepCopyObject().(client.Object), client.DryRunAll); {
		case err == nil:
			return fmt.Errorf("an object is admitted that %s should refuse", reason)
		case !strings.Contains(err.Error(), reason), strings.Contains(err.Error(), "resulted in error"), strings.Contains(err.Error(), "could not be evaluated"):
			return fmt.Errorf("want a refusal by %s, but got: %w", reason, err)
		}
		return nil
	})
}

// quickPoll is for a cheap check that a measurement waits for many times.
const quickPoll = 20 * time.Millisecond

func eventually(ctx context.Context, check func() error) error {
	return eventuallyEvery(ctx, 500*time.Millisecond, check)
}

func eventuallyEvery(ctx context.Context, interval time.Duration, check func() error) (last error) {
	err := wait.PollUntilContextTimeout(ctx, interval, 3*time.Minute, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	return errors.Join(err, last)
}

func (e *engine) startNoop(ctx context.Context, dir string) error {
	port, err := controlplane.FreePort()
	if err != nil {
		return err
	}
	certificate, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	address, certificateFile, keyFile := fmt.Sprint("127.0.0.1:", port), filepath.Join(dir, "noop.crt"), filepath.Join(dir, "noop.key")
	if err := errors.Join(os.WriteFile(certificateFile, certificate, 0o600), os.WriteFile(keyFile, key, 0o600)); err != nil {
		return err
	}
	if e.webhook, err = controlplane.StartProcess(controlplane.Command{
		Path: filepath.Join(controlplane.Root(), "bin", noop), Args: []string{address, certificateFile, keyFile}, Log: filepath.Join(dir, "noop.log"),
	}); err != nil {
		return err
	}
	if err := e.Client.Create(ctx, &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: noop},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name:         "noop.example.com",
			ClientConfig: admissionregistrationv1.WebhookClientConfig{URL: new("https://" + address), CABundle: certificate},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"v1"}, Resources: []string{"pods", "provisioningrequests"}},
			}},
			SideEffects: new(admissionregistrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		}},
	}); err != nil {
		return err
	}
	return e.refuses(ctx, breaking("privileged", noop), `"noop.example.com" denied`)
}

func (e *engine) storeNative(ctx context.Context, policies []*v1alpha1.Policy) error {
	for _, p := range policies {
		objects, err := asNative(p)
		if err != nil {
			return err
		}
		if err := store(ctx, e, objects); err != nil {
			return err
		}
	}
	return nil
}

func store[T client.Object](ctx context.Context, e *engine, objects []T) error {
	for _, object := range objects {
		if err := e.Client.Create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// startUsher returns once Usher has settled.
func (e *engine) startUsher(ctx context.Context, dir string, policies []*v1alpha1.Policy) error {
	if err := e.launchUsher(ctx, dir, policies); err != nil {
		return err
	}
	return e.settles(ctx)
}

// launchUsher runs the webhooks and the controllers in a process each, as an installation does.
func (e *engine) launchUsher(ctx context.Context, dir string, policies []*v1alpha1.Policy) error {
	binary, err := harness.PlainBinary()
	if err := errors.Join(err, store(ctx, e, policies)); err != nil {
		return err
	}
	e.started = time.Now()
	u, err := harness.Launch(ctx, e.ControlPlane, harness.Options{Binary: binary, Dir: dir, Args: []string{"--run", "webhooks"}})
	if err != nil {
		return err
	}
	e.webhook, e.metricsAddress = u.Process, u.MetricsAddress
	controllers, err := harness.Launch(ctx, e.ControlPlane, harness.Options{
		Binary: binary, Dir: dir, Args: []string{"--run", "controllers", "--webhook-url", "https://" + u.WebhookAddress, fmt.Sprint("--screens=", e.kind == usher)},
	})
	if err != nil {
		return err
	}
	e.controllers = controllers.Process
	if err := u.WaitReady(ctx); err != nil {
		return err
	}
	e.ready = time.Since(e.started)
	return nil
}

// settles waits until Usher has nothing left to do for its policies.
func (e *engine) settles(ctx context.Context) error {
	return eventually(ctx, func() error {
		var list v1alpha1.PolicyList
		if err := e.Client.List(ctx, &list); err != nil {
			return err
		}
		if i := slices.IndexFunc(list.Items, func(p v1alpha1.Policy) bool {
			return p.Status.Audit == nil || !meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionReady)
		}); i >= 0 {
			return fmt.Errorf("policy %s is not both Ready and audited: %+v", list.Items[i].Name, list.Items[i].Status)
		}
		return nil
	})
}
