package proxy

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
)

// awaitProvider waits for Ready to be "<status> <reason>", and checks its message.
func (h *harness) awaitProvider(pp *v1alpha1.ProxyProvider, want string, message ...string) {
	h.Helper()
	controlplane.Eventually(h.T, func() error {
		h.Must(plane.Client.Get(h.Context(), client.ObjectKeyFromObject(pp), pp))
		c := meta.FindStatusCondition(pp.Status.Conditions, v1alpha1.ConditionReady)
		if c == nil || c.ObservedGeneration != pp.Generation || string(c.Status)+" "+c.Reason != want {
			return fmt.Errorf("got %+v, want %s", c, want)
		}
		return nil
	})
	h.wantMessage(pp.Status.Conditions, message...)
}

func TestProviderReady(t *testing.T) {
	h := newHarness(t)
	h.spy.set(faults{list: errors.New("disk on fire")})
	h.start().awaitProvider(h.provider(), "False ProviderError", "disk on fire")
	h.spy.set(faults{})
	h.awaitProvider(h.provider(), "True Available")

	h.patch(h.provider(), `{"spec": {"default": true}}`)
	second := h.addProvider(h.name+"-2", v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderLocal, Default: true})
	h.awaitProvider(second, "False InvalidSpec", "is the default already")
	h.patch(h.provider(), `{"spec": {"default": false}}`)
	h.awaitProvider(second, "True Available")
}

func TestProvidersThatCannotRun(t *testing.T) {
	h := newHarness(t)
	h.options.LocalDir = ""
	h.start().awaitProvider(h.provider(), "False TypeDisabled", "--local-provider-dir")
	cloud := h.addProvider(h.name+"-cloud", v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderEC2})
	h.awaitProvider(cloud, "False TypeDisabled", "type EC2")
	for _, name := range []string{h.name, cloud.Name} {
		p := h.await(h.addProxy(name, v1alpha1.ProxySpec{Provider: name, AllowedSources: []string{"192.0.2.0/24"}}), "Pending False Unknown False ProviderUnavailable")
		h.delete(p)
		h.awaitGone(p)
	}
}

func TestProviderInUseCannotGoAway(t *testing.T) {
	h := newHarness(t).start()
	p := h.addRunning("a")
	h.delete(h.provider())
	h.awaitProvider(h.provider(), "False InUse", "name this provider; find them with")
	late := h.await(h.addManaged("late"), "Failed False Unknown False InvalidSpec")
	h.wantMessage(late.Status.Conditions, "is being deleted")
	h.patch(p, `{"spec": {"port": %d}}`, h.freePort())
	h.wantTraffic(h.awaitAttempt(p, 2))

	h.delete(late)
	h.delete(p)
	h.awaitGone(h.provider())
	h.wantInstances(0)
}

func TestDeletionWaitsForAProviderThatWasForcedAway(t *testing.T) {
	h := newHarness(t).start()
	p := h.addRunning("a")
	h.delete(h.provider())
	h.patch(h.provider(), `{"metadata": {"finalizers": null}}`)
	h.await(p, "Failed False Unknown False InvalidSpec")
	h.delete(p)
	h.wantMessage(h.await(p, "Deleting False Unknown False ProviderUnavailable").Status.Conditions, "create it again")
	h.addProvider(h.name, v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderLocal})
	h.awaitGone(p)
	h.wantInstances(0)
}
