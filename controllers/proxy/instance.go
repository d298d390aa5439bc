package proxy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

// instanceName is the name of the Proxy's current instance, whether or not that exists yet.
func instanceName(p *v1alpha1.Proxy) string {
	if p.Status.Inherited != nil {
		return p.Status.Inherited.Name
	}
	return instancePrefix(p) + strconv.FormatInt(p.Status.Attempt, 10)
}

// instancePrefix begins the name of each instance that is created for a Proxy.
func instancePrefix(p *v1alpha1.Proxy) string {
	return "usher-" + strings.ReplaceAll(string(p.UID), "-", "") + "-"
}

// specHash identifies the fields that shape an instance. A new hash replaces the instance, so
// the encoding must never change: it is spelt out here, ignores the order of lists, and leaves
// out empty fields, which lets a later version add one.
func specHash(spec *v1alpha1.ProxySpec) string {
	var text []byte
	add := func(name string, values ...string) {
		for _, value := range slices.Sorted(slices.Values(values)) {
			if value != "" {
				text = fmt.Appendf(text, "%s:%d:%s\n", name, len(value), value)
			}
		}
	}
	add("port", strconv.Itoa(int(spec.Port)))
	add("location", spec.Location)
	add("size", spec.Size)
	add("allowedSources", spec.AllowedSources...)
	add("allowedDestinations", spec.AllowedDestinations...)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

func createTime(p *v1alpha1.Proxy) time.Time {
	if p.Status.CreateTime == nil {
		return time.Time{}
	}
	return p.Status.CreateTime.Time
}

func (l *lifecycle) instanceSpec() (provider.Spec, error) {
	spec, defaults := &l.proxy.Spec, &l.provider.Spec
	sources, probers, err := l.sources()
	previous, _ := netip.ParseAddr(l.proxy.Status.PreviousIP)
	return provider.Spec{
		PreferredIP:         previous,
		Name:                instanceName(l.proxy),
		Owner:               string(l.proxy.UID),
		Location:            cmp.Or(spec.Location, cmp.Or(defaults.Locations...)),
		Size:                cmp.Or(spec.Size, cmp.Or(defaults.Sizes...)),
		Port:                uint16(spec.Port),
		AllowedSources:      sources,
		AllowedDestinations: spec.AllowedDestinations,
		ProbeSources:        probers,
		Credentials:         l.credentials.Credentials,
		Member:              l.proxy.Labels[v1alpha1.LabelPool] != "",
	}, err
}

// sources returns the clients that the instance serves, and those that may only probe it.
func (l *lifecycle) sources() (served, probers []netip.Prefix, _ error) {
	listed := l.proxy.Spec.AllowedSources
	if len(listed) == 0 {
		listed = l.provider.Spec.DefaultAllowedSources
	}
	served, servedErr := guard.ParseRanges(listed)
	probers, probersErr := guard.ParseRanges(l.provider.Spec.ProbeSources)
	// A pool's member must also serve the gateway, which is one of Usher's pods. Inside the cluster that can
	// have any address, so there the gateway holds clients to the list, and a NetworkPolicy guards the member.
	switch {
	case l.proxy.Labels[v1alpha1.LabelPool] == "":
	case !rules.IsCloud(l.provider.Spec.Type):
		served = nil
	case len(served) > 0:
		served = append(served, probers...)
	}
	return served, probers, errors.Join(servedErr, probersErr)
}
