package work

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/health"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// interpreterTimeout is for all of a Work's interpreters together, in one pass.
const interpreterTimeout = 5 * time.Second

// healthResult is the status and health of one version of an object. It is kept until the object
// changes, not only for speed: CEL visits a map in no fixed order, so an interpreter could give
// a new status in every pass, and each write of that starts another.
type healthResult struct {
	health.Verdict
	resourceVersion string
	status          fields
	// whole is the number of fields before any was left out.
	whole int
}

// collect reads the status and health of each object, within the bounds.
func (p *pass) collect(ctx context.Context) []v1alpha1.ManifestStatus {
	ctx, cancel := context.WithTimeout(ctx, interpreterTimeout)
	defer cancel()
	var healthResults []healthResult
	var messageSizes, statusSizes []int
	kept := map[types.UID]healthResult{}
	for _, it := range p.items {
		r := p.read(ctx, it)
		if r.resourceVersion != "" {
			kept[it.object.GetUID()] = r
		}
		r.Message = cmp.Or(p.mask.Text(it.outcome.message), r.Message)
		healthResults, messageSizes, statusSizes = append(healthResults, r), append(messageSizes, len(r.Message)), append(statusSizes, r.status.size())
	}
	p.healthResults = kept

	messageLimit, statusLimit := fairShare(messageSizes, maxMessage, maxMessages), fairShare(statusSizes, maxStatus, maxStatuses)
	statuses := make([]v1alpha1.ManifestStatus, len(healthResults))
	for i, r := range healthResults {
		status := r.status.within(statusLimit)
		statuses[i] = v1alpha1.ManifestStatus{
			Identifier: p.items[i].identifier(), Reason: p.items[i].outcome.reason, Health: r.Health,
			Message: clip.Middle(messageLimit, r.Message), Status: status.raw(), StatusTruncated: len(status) < r.whole,
		}
	}
	return statuses
}

// read returns a reading with the Work's Secrets hidden. One with no version is not worth keeping.
func (p *pass) read(ctx context.Context, it *item) healthResult {
	r := healthResult{Verdict: health.Verdict{Health: v1alpha1.HealthUnknown}}
	switch {
	case it.unwatched != nil:
		r.Message = fmt.Sprintf("Usher cannot watch %s on the member: %s", it.resource.GroupResource(), member.Describe(it.unwatched))
		return r
	case it.object == nil:
		return r
	}
	if known, ok := p.healthResults[it.object.GetUID()]; ok && known.resourceVersion == it.object.GetResourceVersion() {
		return known
	}
	status, verdict := health.Read(ctx, it.object, p.work.Spec.Interpreters)
	r.Health, r.Message = verdict.Health, clip.Middle(maxMessage, p.mask.Text(verdict.Message))
	r.status, r.whole = encodeFields(p.mask.Fields(status)).within(maxStatus), len(status)
	if ctx.Err() == nil {
		r.resourceVersion = it.object.GetResourceVersion()
	} else {
		p.retry(maxPause)
	}
	return r
}

// The bounds, in bytes, of what comes back from a member: for one manifest, and for a whole Work.
const (
	maxMessage, maxMessages = 32 << 10, 128 << 10
	maxStatus, maxStatuses  = 16 << 10, 128 << 10
)

// fairShare returns the highest limit, up to each, under which sizes add up to at most total.
// So only the largest are cut, and no manifest's status depends on its place in the list.
func fairShare(sizes []int, each, total int) int {
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		size = min(size, each)
		if share := total / (len(sizes) - i); size > share {
			return share
		}
		total -= size
	}
	return each
}

// fields is a status whose top-level fields are encoded.
type fields map[string]json.RawMessage

func encodeFields(status map[string]any) fields {
	encoded := fields{}
	for name, value := range status {
		// Package health returns only what JSON can hold.
		encoded[name], _ = json.Marshal(value)
	}
	return encoded
}

func (f fields) sizeOf(name string) int {
	key, _ := json.Marshal(name)
	return len(key) + len(":,") + len(f[name])
}

func (f fields) size() int {
	size := len("{")
	for name := range f {
		size += f.sizeOf(name)
	}
	return size
}

// within returns as many whole fields as fit in limit, the smallest first.
func (f fields) within(limit int) fields {
	smallestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(f.sizeOf(a), f.sizeOf(b)), cmp.Compare(a, b)) }
	kept, size := fields{}, len("{")
	for _, name := range slices.SortedFunc(maps.Keys(f), smallestFirst) {
		size += f.sizeOf(name)
		if size <= limit {
			kept[name] = f[name]
		}
	}
	return kept
}

func (f fields) raw() *runtime.RawExtension {
	if len(f) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(f)
	return &runtime.RawExtension{Raw: encoded}
}
