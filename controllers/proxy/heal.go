package proxy

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
)

// heal stores that an instance which failed its probe is to be replaced, or else returns the end of
// a message that says why it is not.
//
// From then until a probe passes, the Proxy counts against its provider's maxReplacements and is not
// replaced again. So a probe that can reach no instance costs maxReplacements instances, once.
func (l *lifecycle) heal(ctx context.Context) (notReplaced string, err error) {
	status, maxReplacements := &l.proxy.Status, int(ptr.Deref(l.provider.Spec.MaxReplacements, 0))
	switch {
	case status.HealingGeneration == l.provider.Generation:
		return "; it was replaced for this, and will not be again until a probe passes or the ProxyProvider changes", nil
	case maxReplacements == 0 || l.healthyStatusAge(metav1.ConditionFalse) < time.Duration(l.provider.Spec.ReplaceAfterSeconds)*time.Second:
		return "", nil
	}
	l.healing.Lock()
	defer l.healing.Unlock()
	// The cache can prove cheaply that the limit is reached, but only the API server that it is not.
	for _, reader := range []client.Reader{l.client, l.live} {
		taken, err := l.countReplacements(ctx, reader)
		if err != nil {
			return "", err
		}
		if taken >= maxReplacements && status.HealingGeneration == 0 {
			return fmt.Sprintf("; its replacement waits for others to become healthy, as maxReplacements is %d", maxReplacements), nil
		}
	}
	status.HealingGeneration, status.Replacing = l.provider.Generation, v1alpha1.CauseUnhealthy
	return "", commit.Status(ctx, l.client, l.proxy)
}

func (l *lifecycle) countReplacements(ctx context.Context, reader client.Reader) (int, error) {
	var proxies v1alpha1.ProxyList
	if err := reader.List(ctx, &proxies, client.UnsafeDisableDeepCopy); err != nil {
		return 0, fmt.Errorf("counting the Proxies that are being replaced: %w", err)
	}
	taken := 0
	for i := range proxies.Items {
		if p := &proxies.Items[i]; p.Spec.Provider == l.provider.Name && p.Status.HealingGeneration != 0 {
			taken++
		}
	}
	return taken, nil
}
