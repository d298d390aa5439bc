package harness

import (
	"errors"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/pathsecret"
	"github.com/usher-k8s/usher/test/controlplane"
)

// PathSecret returns the secret with which the API server calls the webhooks now, or "" if it has none.
func (c *Cluster) PathSecret(t testing.TB) string {
	t.Helper()
	var stored admissionregistrationv1.ValidatingWebhookConfiguration
	if err := c.Client.Get(t.Context(), client.ObjectKey{Name: "usher"}, &stored); err != nil {
		t.Fatal(err)
	}
	if len(stored.Webhooks) == 0 {
		return ""
	}
	return pathsecret.Find(stored.Webhooks[0].ClientConfig.String())
}

// AwaitRotation returns the secret once every rotation that the replicas have asked for is over.
func (c *Cluster) AwaitRotation(t testing.TB) string {
	t.Helper()
	controlplane.Eventually(t, func() error {
		var leases coordinationv1.LeaseList
		var stored admissionregistrationv1.ValidatingWebhookConfiguration
		if err := errors.Join(
			c.Client.List(t.Context(), &leases, client.MatchingFields{"metadata.name": "usher-webhooks"}),
			c.Client.Get(t.Context(), client.ObjectKey{Name: "usher"}, &stored),
		); err != nil || len(leases.Items) == 0 {
			return errors.Join(errors.New("the leader has not begun"), err)
		}
		if request := leases.Items[0].Annotations["usher.dev/rotate"]; request == "" || !strings.Contains(stored.Annotations["usher.dev/path-rotation"], request) {
			return errors.New("the path has not been rotated since a replica asked for that")
		}
		return nil
	})
	return c.PathSecret(t)
}
