package reservation

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// A request's pool is the nodes that it may use. One that is larger than its pool can be met only if an autoscaler
// adds nodes, and its pending placeholders are what asks for them. So it holds on while the pool grows.
const (
	// poolPatience is how long it holds nodes in a pool that does not grow.
	poolPatience = 5 * time.Minute
	// poolRest is how long it then holds nothing, unless the pool grows.
	poolRest = 10 * time.Minute
)

func isLargerThanPool(pr *provreqv1.ProvisioningRequest) bool {
	return pr.Status.ProvisioningClassDetails[detailPoolNodes] != ""
}

// measurePool notes in the status the size of a pool that is too small, and reports whether the pool has grown since.
func (r *reconciler) measurePool(ctx context.Context, p *pass) (grown bool, _ error) {
	shapes, err := r.shapesOf(ctx, p.request)
	if _, terminal := errors.AsType[*terminalError](err); terminal {
		return false, nil // The placeholders that exist are good without their templates.
	} else if err != nil {
		return false, err
	}
	var list corev1.NodeList
	if err := r.cached.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return false, fmt.Errorf("listing nodes: %w", err)
	}
	groups := make([]placeholder.Group, len(shapes))
	for i, shape := range shapes {
		groups[i] = placeholder.Group{Pod: shape.pod, Count: int64(p.request.Spec.PodSets[i].Count)}
		mayUse := nodeFilter(ctx, shape.pod)
		for j := range list.Items {
			if node := &list.Items[j]; mayUse(node) {
				groups[i].Nodes = append(groups[i].Nodes, node)
			}
		}
	}
	details := p.request.Status.ProvisioningClassDetails
	before, _ := strconv.Atoi(string(details[detailPoolNodes]))
	nodes, tooFew := placeholder.Pool(groups)
	if delete(details, detailPoolNodes); tooFew {
		p.setDetail(detailPoolNodes, nodes)
	}
	if grown = !tooFew || nodes > before; grown {
		delete(details, detailHoldingSince)
	}
	return grown, nil
}

// letGoOfPool makes a request rest that has held a pool which is too small for long enough, and reports whether it did.
func (p *pass) letGoOfPool(s *observed) bool {
	if !isLargerThanPool(p.request) || len(s.nodes) == 0 {
		return false
	}
	if p.timeIn(detailHoldingSince).IsZero() {
		p.setTime(detailHoldingSince, p.now)
	}
	if end := p.timeIn(detailHoldingSince).Add(poolPatience); p.now.Before(end) {
		p.wakeBy(end)
		return false
	}
	p.standAside(reserve.ReasonLargerThanPool, describePool(p.request)+" and has not grown, so the request has let go of it; add nodes or ask for less")
	p.setTime(detailWaitingUntil, p.now.Add(poolRest))
	return true
}

func describePool(pr *provreqv1.ProvisioningRequest) string {
	return fmt.Sprintf("the pool of nodes that it may use (%s) is too small even when empty", pr.Status.ProvisioningClassDetails[detailPoolNodes])
}
