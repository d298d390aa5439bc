package environment

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	refreshInterval = 10 * time.Minute
	// sampledNodes are enough to find the ranges that all nodes and pods are in.
	sampledNodes = 20
)

// names are written with no wildcard and no port, since clients disagree about those.
var names = []string{"localhost", "127.0.0.1", "::1", "kubernetes.default", ".svc", ".cluster.local"}

// privateRanges are where the addresses of nodes and pods come from. No API gives a cluster's whole
// range for those, so Usher takes the private range that holds the ones it sees.
var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"), netip.MustParsePrefix("fc00::/7"),
}

// Defaults finds the cluster's own names and ranges. It is safe for concurrent use.
type Defaults struct {
	reader client.Reader
	fixed  []string

	mu      sync.Mutex
	found   []string
	expires time.Time
}

// NewDefaults takes a reader that is not a cache, and the entries that the operator adds.
func NewDefaults(reader client.Reader, extra []string) *Defaults {
	resolvConf, _ := os.ReadFile("/etc/resolv.conf")
	return &Defaults{reader: reader, fixed: slices.Concat(names, ofOwnPod(os.Getenv("KUBERNETES_SERVICE_HOST"), string(resolvConf)), extra)}
}

// ofOwnPod returns the API server's host and the cluster's domain, as the kubelet tells them to every pod.
func ofOwnPod(apiServer, resolvConf string) []string {
	if apiServer == "" {
		return nil
	}
	entries := []string{apiServer}
	for word := range strings.FieldsSeq(resolvConf) {
		if domain, found := strings.CutPrefix(word, "svc."); found {
			return append(entries, "."+strings.TrimSuffix(domain, "."))
		}
	}
	return entries
}

// NoProxy returns what every pod should reach directly, in a stable order.
func (d *Defaults) NoProxy(ctx context.Context) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Now().After(d.expires) {
		found, err := d.discover(ctx)
		if err != nil {
			return nil, fmt.Errorf("finding the cluster's addresses for NO_PROXY: %w", err)
		}
		d.found, d.expires = found, time.Now().Add(refreshInterval)
	}
	return slices.Concat(d.fixed, d.found), nil
}

func (d *Defaults) discover(ctx context.Context) ([]string, error) {
	var apiServer corev1.Service
	var serviceRanges networkingv1.ServiceCIDRList
	var nodes corev1.NodeList
	for _, err := range []error{
		d.reader.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}, &apiServer),
		d.reader.List(ctx, &serviceRanges),
		d.reader.List(ctx, &nodes, client.Limit(sampledNodes)),
	} {
		switch {
		case apierrors.IsForbidden(err):
			log.FromContext(ctx).Error(err, "NO_PROXY lacks some of the cluster's addresses; grant this right, or list them in --no-proxy")
		case client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err):
			return nil, err
		}
	}
	// Python's urllib reads no CIDR, so the API server's address is spelt out beside its range.
	found := slices.Clone(apiServer.Spec.ClusterIPs)
	for i := range serviceRanges.Items {
		found = append(found, serviceRanges.Items[i].Spec.CIDRs...)
	}
	for i := range nodes.Items {
		found = append(found, rangesOf(&nodes.Items[i])...)
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

func rangesOf(node *corev1.Node) (ranges []string) {
	addresses := slices.Clone(node.Spec.PodCIDRs)
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			addresses = append(addresses, address.Address)
		}
	}
	for _, text := range addresses {
		text, _, _ = strings.Cut(text, "/")
		addr, _ := netip.ParseAddr(text)
		for _, private := range privateRanges {
			if private.Contains(addr) {
				ranges = append(ranges, private.String())
			}
		}
	}
	return ranges
}
