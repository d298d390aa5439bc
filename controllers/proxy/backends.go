package proxy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/kubernetes"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
)

// backends turns a ProxyProvider into the code that runs its instances.
type backends struct {
	cluster
	options           Options
	allowDestinations []netip.Prefix

	mu     sync.Mutex
	opened map[string]openedBackend
	// These are filled on first use, because the installation's ID takes a call to the API server.
	installation string
	local        provider.Provider
}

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
	allowed, err := parseCIDRs(o.LocalAllowDestinations)
	if err != nil {
		return nil, fmt.Errorf("the destinations allowed to Local proxies: %w", err)
	}
	return &backends{cluster: c, options: o, allowDestinations: allowed, installation: o.InstallationID, opened: map[string]openedBackend{}}, nil
}

func (b *backends) open(ctx context.Context, pp *v1alpha1.ProxyProvider) (*backend, error) {
	secret, err := b.credentialsOf(ctx, pp)
	if err != nil {
		return nil, err
	}
	versions := fmt.Sprint(pp.UID, " ", pp.Generation, " ", secret.ResourceVersion)
	b.mu.Lock()
	defer b.mu.Unlock()
	if known := b.opened[pp.Name]; known.versions == versions {
		return known.backend, nil
	}
	opened, err := b.connect(ctx, pp.Spec, secret.Data)
	if err != nil {
		return nil, err
	}
	if b.options.wrapProvider != nil {
		opened = b.options.wrapProvider(opened)
	}
	b.opened[pp.Name] = openedBackend{newBackend(pp.Name, opened, b.options), versions}
	return b.opened[pp.Name].backend, nil
}

// forget drops the credentials and the series of a ProxyProvider that is gone.
func (b *backends) forget(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.opened, name)
	forgetProviderMetrics(name)
}

// credentialsOf gives an empty Secret for a provider that names none.
func (b *backends) credentialsOf(ctx context.Context, pp *v1alpha1.ProxyProvider) (*corev1.Secret, error) {
	ref := pp.Spec.CredentialsSecretRef
	if ref == nil {
		return &corev1.Secret{}, nil
	}
	key := client.ObjectKey{Namespace: b.options.Namespace, Name: ref.Name}
	secret, err := b.secrets.read(ctx, key)
	if secret == nil && err == nil {
		err = unavailable(v1alpha1.ReasonCredentialsUnavailable, "the Secret %s does not exist; create it", key)
	}
	return secret, err
}

func (b *backends) connect(ctx context.Context, spec v1alpha1.ProxyProviderSpec, secret map[string][]byte) (provider.Provider, error) {
	if err := b.identify(ctx); err != nil {
		return nil, err
	}
	driver := b.options.Drivers[spec.Type]
	switch {
	case spec.Type == v1alpha1.ProviderLocal:
		return b.openLocal()
	case spec.Type == v1alpha1.ProviderKubernetes:
		return kubernetes.New(kubernetes.Options{
			Reader: b.live, Writer: b.client, Namespace: b.options.PodNamespace, Installation: b.installation, Image: spec.Image,
		}), nil
	case driver == nil:
		return nil, unavailable(v1alpha1.ReasonTypeDisabled, "this Usher has no driver for providers of type %s", spec.Type)
	case spec.Endpoint != "" && !slices.Contains(b.options.Endpoints, spec.Endpoint):
		return nil, unavailable(v1alpha1.ReasonEndpointNotAllowed,
			"spec.endpoint would be sent credentials; list it, exactly as written, in usher serve --provider-endpoints")
	}
	opened, err := driver(ctx, provider.Account{Installation: b.installation, Spec: spec, Secret: secret})
	switch {
	case errors.Is(err, provider.ErrCredentials):
		err = unavailable(v1alpha1.ReasonCredentialsUnavailable, "%v", err)
	case errors.Is(err, provider.ErrBadSpec):
		err = unavailable(v1alpha1.ReasonInvalidSpec, "%v", err)
	}
	return opened, err
}

// openLocal gives every Local ProxyProvider the same one, since they share a state directory.
func (b *backends) openLocal() (_ provider.Provider, err error) {
	if b.options.LocalDir == "" {
		return nil, unavailable(v1alpha1.ReasonTypeDisabled, "providers of type Local are off; start usher serve with --local-provider-dir")
	}
	if b.local == nil {
		b.local, err = local.New(local.Options{
			Dir:               b.options.LocalDir,
			Installation:      b.installation,
			AllowDestinations: b.allowDestinations,
			MaxInstances:      b.options.localMaxInstances,
		})
	}
	return b.local, err
}

// identify derives an ID that fits in a label value. Changing how would disown every instance.
func (b *backends) identify(ctx context.Context) error {
	if b.installation != "" {
		return nil
	}
	var system corev1.Namespace
	if err := b.live.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return fmt.Errorf("reading the namespace kube-system, whose UID identifies this cluster: %w", err)
	}
	sum := sha256.Sum256([]byte(string(system.UID) + "/" + b.options.Namespace))
	b.installation = hex.EncodeToString(sum[:16])
	return nil
}
