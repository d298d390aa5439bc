// Package hetzner runs each proxy as a Hetzner Cloud server with Squid, behind a firewall.
package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/squid"
)

const (
	tokenKey     = "token"
	defaultImage = "debian-12"
	defaultSize  = "cx23"
	// portLabel spares a list from looking into firewalls.
	portLabel = "usher.dev/port"

	pageSize       = 50
	requestTimeout = 30 * time.Second
	// firstBoot is how long a new server may be off, as it is between its creation and its start.
	firstBoot = 5 * time.Minute
)

type hetzner struct {
	client       *hcloud.Client
	installation string
	image        string
	// firewalls keeps a firewall from being pruned between its creation and its server's.
	firewalls sync.RWMutex
}

// Open is the provider's Driver.
func Open(_ context.Context, account provider.Account) (provider.Provider, error) {
	token := account.Key(tokenKey)
	if token == "" {
		return nil, fmt.Errorf("%w: the Secret lacks the key %s; put a Read & Write API token there", provider.ErrCredentials, tokenKey)
	}
	return &hetzner{
		client: hcloud.NewClient(
			hcloud.WithToken(token),
			hcloud.WithEndpoint(cmp.Or(account.Spec.Endpoint, hcloud.Endpoint)),
			hcloud.WithApplication("usher", ""),
			hcloud.WithHTTPClient(&http.Client{Timeout: requestTimeout}),
			// The client's own retries would hold a worker, and spend more of a limit that is used up.
			hcloud.WithRetryOpts(hcloud.RetryOpts{MaxRetries: 0}),
		),
		installation: account.Installation,
		image:        cmp.Or(account.Spec.Image, defaultImage),
	}, nil
}

// Timing lets lists take a page every two seconds at most, which is half of the 3,600 requests an
// hour. Reads are consistent, but a create that was given up on may still be carried out.
func (*hetzner) Timing() provider.Timing {
	return provider.Timing{Lag: requestTimeout, Refresh: 5 * time.Second, PerInstance: 2 * time.Second / pageSize}
}

func (h *hetzner) Create(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	userData, err := squid.UserData(spec)
	if err != nil {
		return provider.Instance{}, err
	}
	if instance, err := h.Get(ctx, spec.Name); !errors.Is(err, provider.ErrNotFound) {
		return instance, err
	}
	h.firewalls.RLock()
	defer h.firewalls.RUnlock()
	firewall, err := h.ensureFirewall(ctx, spec)
	if err != nil {
		return provider.Instance{}, err
	}
	options := hcloud.ServerCreateOpts{
		Name:       spec.Name,
		ServerType: &hcloud.ServerType{Name: cmp.Or(spec.Size, defaultSize)},
		Image:      &hcloud.Image{Name: h.image},
		UserData:   userData,
		Labels:     map[string]string{provider.InstallationLabel: h.installation, portLabel: strconv.Itoa(int(spec.Port))},
		Firewalls:  []*hcloud.ServerCreateFirewall{{Firewall: *firewall}},
		PublicNet:  &hcloud.ServerCreatePublicNet{EnableIPv4: true},
	}
	if spec.Location != "" {
		options.Location = &hcloud.Location{Name: spec.Location}
	}
	// The result also holds a root password, which goes no further.
	result, _, err := h.client.Server.Create(ctx, options)
	if hcloud.IsError(err, hcloud.ErrorCodeUniquenessError) {
		// An earlier create has landed since the Get above.
		if instance, err := h.Get(ctx, spec.Name); !errors.Is(err, provider.ErrNotFound) {
			return instance, err
		}
	}
	if err != nil {
		return provider.Instance{}, failure("creating the server", err)
	}
	return instanceOf(result.Server), nil
}

func (h *hetzner) Get(ctx context.Context, name string) (provider.Instance, error) {
	server, err := h.server(ctx, name)
	if err != nil {
		return provider.Instance{}, err
	}
	return instanceOf(server), nil
}

func (h *hetzner) List(ctx context.Context) ([]provider.Instance, error) {
	servers, err := h.client.Server.AllWithOpts(ctx, hcloud.ServerListOpts{ListOpts: h.installationListOpts(), Sort: []string{"id:asc"}})
	if err != nil {
		return nil, failure("listing servers", err)
	}
	instances := make([]provider.Instance, len(servers))
	for i, server := range servers {
		instances[i] = instanceOf(server)
	}
	return instances, nil
}

func (h *hetzner) Delete(ctx context.Context, name string) error {
	server, err := h.server(ctx, name)
	if errors.Is(err, provider.ErrNotFound) {
		if done, err := h.pruneFirewalls(ctx); !done {
			return err
		}
	}
	if err != nil || server.Status == hcloud.ServerStatusDeleting {
		return err
	}
	_, _, err = h.client.Server.DeleteWithResult(ctx, server)
	// A server is locked while another action runs, such as its creation.
	if err == nil || hcloud.IsError(err, hcloud.ErrorCodeNotFound, hcloud.ErrorCodeLocked) {
		return nil
	}
	return failure("deleting the server", err)
}

func (h *hetzner) installationListOpts() hcloud.ListOpts {
	return hcloud.ListOpts{LabelSelector: provider.InstallationLabel + "=" + h.installation, PerPage: pageSize}
}

func (h *hetzner) server(ctx context.Context, name string) (*hcloud.Server, error) {
	server, _, err := h.client.Server.GetByName(ctx, name)
	if err != nil {
		return nil, failure("reading the server", err)
	}
	if server == nil || server.Labels[provider.InstallationLabel] != h.installation {
		return nil, fmt.Errorf("%w: %s", provider.ErrNotFound, name)
	}
	return server, nil
}

func instanceOf(server *hcloud.Server) provider.Instance {
	ip, _ := netip.AddrFromSlice(server.PublicNet.IPv4.IP)
	port, _ := strconv.ParseUint(server.Labels[portLabel], 10, 16)
	instance := provider.Instance{
		Name:    server.Name,
		ID:      fmt.Sprintf("hcloud://%d", server.ID),
		State:   provider.Starting,
		Address: netip.AddrPortFrom(ip.Unmap(), uint16(port)),
		Created: server.Created,
	}
	switch server.Status {
	case hcloud.ServerStatusInitializing, hcloud.ServerStatusStarting:
	case hcloud.ServerStatusDeleting:
		instance.State = provider.Deleting
	case hcloud.ServerStatusOff:
		if time.Since(server.Created) > firstBoot {
			instance.State, instance.Detail = provider.Stopped, "its server is off"
		}
	default: // Whether a server that is migrating, or in an unknown state, still works is for the probe to say.
		if ip.IsValid() {
			instance.State = provider.Running
		}
	}
	return instance
}

var errorCodes = map[error][]hcloud.ErrorCode{
	provider.ErrThrottled:   {hcloud.ErrorCodeRateLimitExceeded},
	provider.ErrCredentials: {hcloud.ErrorCodeUnauthorized, hcloud.ErrorCodeForbidden, "token_readonly"},
	provider.ErrQuota:       {hcloud.ErrorCodeResourceLimitExceeded, hcloud.ErrorCodeResourceUnavailable, hcloud.ErrorCodePlacementError},
	provider.ErrBadSpec:     {hcloud.ErrorCodeInvalidInput, hcloud.ErrorCodeInvalidServerType},
}

// failure keeps only the text of err, which otherwise holds the whole response.
func failure(action string, err error) error {
	text := hcloud.StabilizeError(err).Error()
	for kind, codes := range errorCodes {
		if hcloud.IsError(err, codes...) {
			return fmt.Errorf("%w: %s: %s", kind, action, text)
		}
	}
	return fmt.Errorf("%s: %s", action, text)
}
