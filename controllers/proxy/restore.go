package proxy

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/environment"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/managed"
	"github.com/usher-k8s/usher/internal/kube/origin"
)

const (
	// secretPatience is how long a restored Proxy waits for the Secret with its credentials.
	secretPatience = 5 * time.Minute
	// cloneAttempts is added to the attempt of a Proxy that shares its UID with one in another
	// installation, so that the two never ask for the same name.
	cloneAttempts = 1_000_000
)

var instanceNamePattern = regexp.MustCompile(`^usher-[0-9a-f]{32}-[0-9]{1,19}$`)

// originOf returns a Proxy's record, or the zero Record if that names no instance.
func originOf(p *v1alpha1.Proxy) origin.Record {
	if record := origin.Of(p); record.Installation != "" && instanceNamePattern.MatchString(record.Instance) {
		return record
	}
	return origin.Record{}
}

// installationOf names the installation that made a Proxy's current instance.
func installationOf(p *v1alpha1.Proxy, here origin.Installation) origin.Installation {
	if p.Status.Inherited != nil {
		return origin.Installation(p.Status.Inherited.Installation)
	}
	return here
}

// inCharge reports whether Usher may delete what an installation made on a provider. Pods are in this
// cluster whoever made them, so no other installation can be using them.
func inCharge(here origin.Installation, pp *v1alpha1.ProxyProvider, of origin.Installation) bool {
	return pp.Spec.Type == v1alpha1.ProviderKubernetes || slices.Contains(here.InCharge(pp), of)
}

// inherit makes the instance in a restored Proxy's record its current one, and reports whether it did.
// The pass must then end, so that this is stored.
func (l *lifecycle) inherit(ctx context.Context) (bool, error) {
	p, record := l.proxy, originOf(l.proxy)
	instance := &v1alpha1.InheritedInstance{Name: record.Instance, Installation: string(record.Installation)}
	switch {
	case record.Instance == "":
		return false, nil
	case !record.IsRestoredAs(p):
		// A clone from a snapshot of etcd has the UID and the status of its original, and another installation ID.
		cloned := p.Status.Inherited == nil && record.Installation != l.here && record.Instance == instanceName(p)
		if cloned {
			p.Status.Inherited = instance
		}
		return cloned, nil
	case l.credentials.restoredFrom != record.UID() || p.Status.CredentialsUID == l.credentials.uid:
		return false, nil // The instance's credentials are lost, or this has been decided.
	}
	if taken, err := l.belongsToAnother(ctx, record.Instance); taken || err != nil {
		return false, err
	}
	p.Status = v1alpha1.ProxyStatus{
		Conditions: p.Status.Conditions, Attempt: p.Status.Attempt + 1, SpecHash: record.SpecHash, CredentialsUID: l.credentials.uid, Inherited: instance,
		Rotation: rules.Rotation(p),
	}
	return true, nil
}

// belongsToAnother reports whether another Proxy has an instance, or could come to have it. Admission keeps
// tenants from writing a record, but it can be off, and some tools apply their files as an administrator.
func (l *lifecycle) belongsToAnother(ctx context.Context, instance string) (bool, error) {
	var proxies v1alpha1.ProxyList
	if err := l.client.List(ctx, &proxies, client.UnsafeDisableDeepCopy); err != nil {
		return false, fmt.Errorf("listing Proxies: %w", err)
	}
	for i := range proxies.Items {
		other := &proxies.Items[i]
		if other.UID != l.proxy.UID && (instanceName(other) == instance || strings.HasPrefix(instance, instancePrefix(other))) {
			return true, nil
		}
	}
	return false, nil
}

// recordOrigin notes the current instance where a backup keeps it. That takes the webhooks, and a proxy
// must be looked after without them, so a failure is left to the next pass.
func (l *lifecycle) recordOrigin(ctx context.Context) error {
	p := l.proxy
	record := origin.New(p, installationOf(p, l.here))
	record.Instance, record.SpecHash = instanceName(p), p.Status.SpecHash
	if earlier := originOf(p); earlier.IsRestoredAs(p) {
		if err := l.deleteSecret(ctx, p, rules.CredentialsSecretName(earlier.UID())); err != nil {
			return err
		}
	}
	err := origin.Store(ctx, l.client, p, record)
	if err != nil && !errors.Is(err, commit.ErrStale) {
		log.FromContext(ctx).Error(err, "A backup would not have the Proxy's current instance; trying again at the next poll")
		return nil
	}
	return err
}

// restoredCredentials returns those that a Proxy had before a restore, or nil, and the UID that it had
// then, if that is known. Both sources are in its own namespace, so no tenant can get another's.
func (r *proxyReconciler) restoredCredentials(ctx context.Context, p *v1alpha1.Proxy) (*provider.Credentials, types.UID, error) {
	var earlier types.UID
	if record := originOf(p); record.IsRestoredAs(p) {
		earlier = record.UID()
		name := rules.CredentialsSecretName(earlier)
		secret, err := r.readSecret(ctx, p, name)
		switch {
		case err != nil:
			return nil, "", err
		case secret != nil && madeFor(secret, p) && isGenerated(credentialsIn(secret)):
			return new(credentialsIn(secret)), earlier, nil
		case secret == nil && r.options.clock.Since(p.CreationTimestamp.Time) < secretPatience:
			return nil, "", unavailable(v1alpha1.ReasonCredentialsUnavailable,
				"the Proxy was restored, and waits up to %.0f minutes for its Secret %q; restore that too, or it gets new credentials", secretPatience.Minutes(), name)
		}
	}
	if p.Status.Attempt > 0 {
		return nil, "", nil // The credentials were deleted, to rotate them.
	}
	// A backup without the record still has the URL.
	secret, err := r.readSecret(ctx, p, rules.SecretName(p))
	if secret == nil || !madeFor(secret, p) {
		return nil, "", err
	}
	if password, _ := environment.GeneratedLogin(secret.Data); password != "" {
		return &provider.Credentials{Username: environment.Username, Password: password}, earlier, nil
	}
	return nil, earlier, nil
}

// madeFor reports whether Usher made a Secret for a Proxy of this name, in this life or an earlier one.
// A restore drops owner references, and an earlier release set no annotation, which leaves the label.
func madeFor(secret *corev1.Secret, p *v1alpha1.Proxy) bool {
	if owner := metav1.GetControllerOfNoCopy(secret); owner != nil {
		return isProxyNamed(owner, p.Name)
	}
	name, named := secret.Annotations[proxyAnnotation]
	return managed.Is(secret) && (!named || name == p.Name)
}

func isGenerated(c provider.Credentials) bool { return environment.IsGenerated(c.Username, c.Password) }
