package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/kubernetes"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/kube/origin"
)

// backends turns a ProxyProvider into the code that runs its instances.
type backends struct {
	cluster
	options           Options
	allowDestinations []netip.Prefix

	identity *origin.Identity

	mu     sync.Mutex
	opened map[backendKey]openedBackend
	// local maps an installation's ID to its Local provider.
	local map[string]provider.Provider
}

// backendKey has the ID of an installation too, because a provider shows the instances of only one.
type backendKey struct{ name, installation string }

// openedBackend lasts as long as the versions of the ProxyProvider and the Secret that it is built from.
type openedBackend struct {
	*backend
	versions string
}

// unavailableError says why a provider or a Secret cannot be used until someone changes something.
type unavailableError struct{ reason, message string }

func (e *unavailableError) Error() string { return e.message }

func unavailable(reason, format string, args ...any) error {
	return &unavailableError{reason, fmt.Sprintf(format, args...)}
}

func newBackends(c cluster, o Options) (*backends, error) {
	allowed, err := guard.ParseRanges(o.LocalAllowDestinations)
	if err != nil {
		return nil, fmt.Errorf("the destinations allowed to Local proxies: %w", err)
	}
	return &backends{
		cluster: c, options: o, allowDestinations: allowed, identity: &origin.Identity{Reader: c.live, Namespace: o.Namespace, ID: o.InstallationID},
		opened: map[backendKey]openedBackend{}, local: map[string]provider.Provider{},
	}, nil
}

// open returns a provider as it has the instances of an installation.
func (b *backends) open(ctx context.Context, pp *v1alpha1.ProxyProvider, of origin.Installation) (*backend, error) {
	key := backendKey{pp.Name, of.ID()}
	secret, err := b.credentialsOf(ctx, pp)
	if err != nil {
		return nil, err
	}
	versions := fmt.Sprint(pp.UID, " ", pp.Generation, " ", secret.ResourceVersion)
	b.mu.Lock()
	defer b.mu.Unlock()
	if known := b.opened[key]; known.versions == versions {
		return known.backend, nil
	}
	opened, err := b.connect(ctx, provider.Account{Installation: of.ID(), Spec: pp.Spec, Secret: secret.Data})
	if err != nil {
		return nil, err
	}
	if b.options.wrapProvider != nil {
		opened = b.options.wrapProvider(opened)
	}
	b.opened[key] = openedBackend{newBackend(pp.Name, opened, b.options), versions}
	return b.opened[key].backend, nil
}

// forget drops the credentials and the series of a ProxyProvider that is gone.
func (b *backends) forget(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.opened, func(key backendKey, _ openedBackend) bool { return key.name == name })
	forgetProviderMetrics(name)
}

// credentialsOf gives an empty Secret for a provider that names none.
func (b *backends) credentialsOf(ctx context.Context, pp *v1alpha1.ProxyProvider) (*corev1.Secret, error) {
	ref := pp.Spec.CredentialsSecretRef
	if ref == nil {
		return &corev1.Secret{}, nil
	}
	key := client.ObjectKey{Namespace: b.options.Namespace, Name: ref.Name}
	secret, err := b.secrets.Read(ctx, key)
	if secret == nil && err == nil {
		err = unavailable(v1alpha1.ReasonCredentialsUnavailable, "the Secret %s does not exist; create it", key)
	}
	return secret, err
}

func (b *backends) connect(ctx context.Context, account provider.Account) (provider.Provider, error) {
	spec := account.Spec
	driver := b.options.Drivers[spec.Type]
	switch {
	case spec.Type == v1alpha1.ProviderLocal:
		return b.openLocal(account.Installation)
	case spec.Type == v1alpha1.ProviderKubernetes:
		return kubernetes.New(kubernetes.Options{
			Reader: b.live, Writer: b.client, Namespace: b.options.PodNamespace, Installation: account.Installation, Image: spec.Image,
		}), nil
	case driver == nil:
		return nil, unavailable(v1alpha1.ReasonTypeDisabled, "this Usher has no driver for providers of type %s", spec.Type)
	case spec.Endpoint != "" && !slices.Contains(b.options.Endpoints, spec.Endpoint):
		return nil, unavailable(v1alpha1.ReasonEndpointNotAllowed,
			"spec.endpoint would be sent credentials; list it, exactly as written, in usher serve --provider-endpoints")
	}
	opened, err := driver(ctx, account)
	switch {
	case errors.Is(err, provider.ErrCredentials):
		err = unavailable(v1alpha1.ReasonCredentialsUnavailable, "%v", err)
	case errors.Is(err, provider.ErrBadSpec):
		err = unavailable(v1alpha1.ReasonInvalidSpec, "%v", err)
	}
	return opened, err
}

// openLocal gives every Local ProxyProvider the same one, since they share a state directory.
func (b *backends) openLocal(installation string) (_ provider.Provider, err error) {
	if b.options.LocalDir == "" {
		return nil, unavailable(v1alpha1.ReasonTypeDisabled, "providers of type Local are off; start usher serve with --local-provider-dir")
	}
	if b.local[installation] == nil {
		b.local[installation], err = local.New(local.Options{
			Dir:               b.options.LocalDir,
			Installation:      installation,
			AllowDestinations: b.allowDestinations,
			MaxInstances:      b.options.localMaxInstances,
		})
	}
	return b.local[installation], err
}
