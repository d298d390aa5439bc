package hetzner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

// ensureFirewall returns the firewall for a port and its sources. An account may have far fewer
// firewalls than servers, so proxies that admit the same share one, named after its rule.
func (h *hetzner) ensureFirewall(ctx context.Context, spec provider.Spec) (*hcloud.Firewall, error) {
	sources, err := spec.Ingress()
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %s", h.installation, spec.Port, sources))
	name, rule := fmt.Sprintf("usher-firewall-%x", sum[:16]), ingressRule(spec.Port, sources)
	firewall, _, err := h.client.Firewall.GetByName(ctx, name)
	if err == nil && firewall == nil {
		var result hcloud.FirewallCreateResult
		result, _, err = h.client.Firewall.Create(ctx, hcloud.FirewallCreateOpts{
			Name: name, Labels: map[string]string{provider.InstallationLabel: h.installation}, Rules: []hcloud.FirewallRule{rule},
		})
		firewall = result.Firewall
	}
	if hcloud.IsError(err, hcloud.ErrorCodeUniquenessError) {
		firewall, _, err = h.client.Firewall.GetByName(ctx, name)
	}
	switch {
	case err != nil:
		return nil, failure("creating the firewall", err)
	case firewall == nil:
		return nil, fmt.Errorf("the firewall %s was deleted as it was being made", name)
	}
	return firewall, nil
}

func ingressRule(port uint16, sources []netip.Prefix) hcloud.FirewallRule {
	rule := hcloud.FirewallRule{
		Direction: hcloud.FirewallRuleDirectionIn, Protocol: hcloud.FirewallRuleProtocolTCP, Port: new(strconv.Itoa(int(port))),
	}
	for _, source := range sources {
		rule.SourceIPs = append(rule.SourceIPs, net.IPNet{IP: source.Addr().AsSlice(), Mask: net.CIDRMask(source.Bits(), source.Addr().BitLen())})
	}
	return rule
}

func (h *hetzner) Parts(ctx context.Context) ([]provider.Part, error) {
	unused, err := h.unusedFirewalls(ctx)
	parts := make([]provider.Part, len(unused))
	for i, firewall := range unused {
		parts[i] = provider.Part{Name: firewall.Name, Created: firewall.Created}
	}
	return parts, err
}

// pruneFirewalls deletes every unused firewall, since nothing ties one to a server that is gone or
// was never made. Hetzner refuses while one is still being detached, or has come into use since the
// list; then it is not done.
func (h *hetzner) pruneFirewalls(ctx context.Context) (done bool, _ error) {
	h.firewalls.Lock()
	defer h.firewalls.Unlock()
	unused, err := h.unusedFirewalls(ctx)
	done = err == nil
	for _, firewall := range unused {
		switch _, err := h.client.Firewall.Delete(ctx, firewall); {
		case hcloud.IsError(err, hcloud.ErrorCodeResourceInUse):
			done = false
		case err != nil && !hcloud.IsError(err, hcloud.ErrorCodeNotFound):
			return false, failure("deleting an unused firewall", err)
		}
	}
	return done, err
}

func (h *hetzner) unusedFirewalls(ctx context.Context) ([]*hcloud.Firewall, error) {
	firewalls, err := h.client.Firewall.AllWithOpts(ctx, hcloud.FirewallListOpts{ListOpts: h.installationListOpts()})
	if err != nil {
		return nil, failure("listing firewalls", err)
	}
	return slices.DeleteFunc(firewalls, func(f *hcloud.Firewall) bool { return len(f.AppliedTo) > 0 }), nil
}
