package budget

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	provreqv1 "k8s.io/autoscaler/cluster-autoscaler/apis/provisioningrequest/autoscaling.x-k8s.io/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const (
	holdersShown   = 3
	holdersTimeout = 500 * time.Millisecond
)

// nameHolders adds to each objection about a limit what the requester could give up. Other
// namespaces' objects are not the requester's business.
func nameHolders(objections []Objection, claim *Claim, usage func() *Usage) {
	for i := range objections {
		o := &objections[i]
		if o.Resource == "" {
			continue
		}
		holders := slices.DeleteFunc(usage().holders(claim.Namespace), func(h *Holder) bool {
			return new(h.Resources[o.Resource]).Sign() <= 0
		})
		slices.SortFunc(holders, func(a, b *Holder) int {
			return cmp.Or(new(b.Resources[o.Resource]).Cmp(a.Resources[o.Resource]), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Resource, b.Resource))
		})
		var names []string
		for _, h := range holders[:min(len(holders), holdersShown)] {
			names = append(names, fmt.Sprintf("%s holds %s", h.Name, format(h.Resources[o.Resource], o.Budget.Spec.Limits[o.Resource])))
		}
		if len(names) > 0 {
			o.Message += "; in this namespace " + strings.Join(names, ", ")
		}
	}
}

// usageIn is what a namespace's requests, proxies and Works hold, as far as that can be read in a moment.
func usageIn(ctx context.Context, r client.Reader, namespace string) *Usage {
	ctx, cancel := context.WithTimeout(ctx, holdersTimeout)
	defer cancel()

	usage := NewUsage()
	var requests provreqv1.ProvisioningRequestList
	if r.List(ctx, &requests, client.InNamespace(namespace)) == nil {
		for i := range requests.Items {
			if record := RecordOf(&requests.Items[i]); record != nil {
				usage.Put(RequestHolder(&requests.Items[i], record.Resources))
			}
		}
	}
	var proxies v1alpha1.ProxyList
	if r.List(ctx, &proxies, client.InNamespace(namespace)) == nil {
		for i := range proxies.Items {
			usage.Put(ProxyHolder(&proxies.Items[i]))
		}
	}
	var works v1alpha1.WorkList
	if r.List(ctx, &works, client.InNamespace(namespace)) == nil {
		for i := range works.Items {
			usage.Put(WorkHolder(ctx, &works.Items[i]))
		}
	}
	return usage
}
