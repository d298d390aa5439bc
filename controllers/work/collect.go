package work

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

// collect reads the status and health of each object, within the bounds, and notes in the inventory what they show.
func (p *pass) collect(ctx context.Context) []v1alpha1.ManifestStatus {
	ctx, cancel := context.WithTimeout(ctx, interpreterTimeout)
	defer cancel()
	var messageSizes, statusSizes []int
	kept, oldScaler := map[types.UID]healthResult{}, p.hasOldScaler()
	for _, it := range p.items {
		it.result = p.read(ctx, it)
		if it.result.resourceVersion != "" {
			kept[it.object.GetUID()] = it.result
		}
		p.observe(it, oldScaler)
		// Nobody should let the hub watch Secrets, and they have no status to miss.
		if it.unwatched != nil && !it.IsSecret() && !it.result.Ended {
			it.result.Message = strings.TrimPrefix(fmt.Sprintf("%s; it is read once a minute, as Usher cannot watch %s on the member: %s",
				it.result.Message, it.resource.GroupResource(), member.Describe(it.unwatched)), "; ")
		}
		it.result.Message = cmp.Or(p.mask.Text(it.outcome.message), it.result.Message)
		messageSizes, statusSizes = append(messageSizes, len(it.result.Message)), append(statusSizes, it.result.status.size())
	}
	p.healthResults = kept

	messageLimit, statusLimit := fairShare(messageSizes, maxMessage, maxMessages), fairShare(statusSizes, maxStatus, maxStatuses)
	statuses := make([]v1alpha1.ManifestStatus, len(p.items))
	for i, it := range p.items {
		statuses[i] = it.status(messageLimit, statusLimit)
	}
	return statuses
}

func (it *item) status(messageLimit, statusLimit int) v1alpha1.ManifestStatus {
	status := it.result.status.within(statusLimit)
	return v1alpha1.ManifestStatus{
		Identifier: it.identifier(), Reason: it.outcome.reason, Health: it.result.Health,
		Message: clip.Middle(messageLimit, it.result.Message), Status: status.raw(), StatusTruncated: len(status) < it.result.whole,
	}
}

// read returns an item's result. One with no version is not worth keeping.
func (p *pass) read(ctx context.Context, it *item) healthResult {
	switch ending := p.endingOf(it); {
	case it.result.Ended:
		return it.result
	case ending != nil:
		return p.resultAtEnd(it, ending)
	case it.object == nil:
		return healthResult{Verdict: health.Verdict{Health: v1alpha1.HealthUnknown}}
	}
	r, known := p.healthResults[it.object.GetUID()]
	if !known || r.resourceVersion != it.object.GetResourceVersion() || !r.Until.IsZero() {
		r = p.judge(ctx, it, it.object)
	}
	if ctx.Err() != nil {
		p.retry(maxPause)
		return r
	} else if !r.Until.IsZero() {
		p.retry(max(time.Until(r.Until), firstPause))
	}
	r.resourceVersion = it.object.GetResourceVersion()
	return r
}

// judge reads an object's status and health, with the Work's Secrets hidden.
func (p *pass) judge(ctx context.Context, it *item, object *unstructured.Unstructured) healthResult {
	rules := health.Rules{Interpreters: p.work.Spec.Interpreters, Now: time.Now()}
	if kind := p.manifests.KindOf(it.Manifest); kind != nil && kind.RunsOnce() {
		rules.Workload = kind
	}
	status, verdict := rules.Read(ctx, object)
	verdict.Message = clip.Middle(maxMessage, p.mask.Text(verdict.Message))
	return healthResult{Verdict: verdict, status: encodeFields(p.mask.Fields(status)).within(maxStatus), whole: len(status)}
}

// resultAtEnd is what the Work's status has had since an item ended. A restore keeps only the health.
func (p *pass) resultAtEnd(it *item, ending *v1alpha1.Ending) healthResult {
	r := healthResult{Verdict: health.Verdict{Health: ending.Health, Message: "it has finished", Ended: true}}
	for _, s := range p.before.ManifestStatuses {
		if keyOf(s.Identifier.MemberObject) != keyOf(it.id) || s.Health != ending.Health {
			continue
		}
		r.Message, _, _ = strings.Cut(s.Message, lingeringNote)
		if s.Status != nil {
			_ = json.Unmarshal(s.Status.Raw, &r.status) // It was stored as an object.
		}
		r.whole = len(r.status)
		if s.StatusTruncated {
			r.whole++
		}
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
