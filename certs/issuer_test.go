package certs

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
)

func settled(s state) bool { return len(s.trusted) == 1 && s.leafCA() != nil }

// install starts a replica for each argument, which says whether it issues.
func install(t *testing.T, issue ...bool) (*cluster, state) {
	c := newCluster(t)
	c.kubectl("", "create", "namespace", c.options.Secret.Namespace)
	for _, issues := range issue {
		c.startReplica(issues, false)
	}
	s := c.await("a first leaf", settled)
	c.applyWebhooks()
	return c, s
}

// finishRotation follows the issuer from a new CA until the old one is gone.
func (c *cluster) finishRotation(old state) state {
	c.t.Helper()
	both := c.await("two CAs", func(s state) bool { return len(s.trusted) == 2 })
	c.applyWebhooks()
	for i, r := range c.replicas {
		if !r.leaf.Load().Leaf.Equal(old.leaf.Leaf) {
			c.t.Fatalf("replica %d changed its leaf before the new CA had time to spread", i)
		}
	}
	c.endWait(c.planner.propagation())
	c.await("a leaf of the new CA", func(s state) bool { return len(s.trusted) == 2 && both.signer().Equal(s.leafCA()) })
	c.applyWebhooks()
	c.clock.Step(c.planner.overlap())
	s := c.await("only the new CA", func(s state) bool { return settled(s) && s.signer().Equal(both.signer()) })
	c.applyWebhooks()
	return s
}

func (c *cluster) awaitNewLeaf(old state) state {
	c.t.Helper()
	return c.await("a new leaf of the same CA", func(s state) bool {
		return old.signer().Equal(s.leafCA()) && !s.leaf.Leaf.Equal(old.leaf.Leaf)
	})
}

func (c *cluster) damage(key string) {
	c.t.Helper()
	c.kubectl("", "patch", "secret", "-n", c.options.Secret.Namespace, c.options.Secret.Name,
		"-p", fmt.Sprintf(`{"stringData": {%q: "garbage"}}`, key))
}

func TestNoCallFailsThroughRotations(t *testing.T) {
	// Both replicas issue, as they may for a moment when leadership moves.
	c, s := install(t, true, true)
	c.underTraffic(func() {
		for rotation := range 5 {
			if rotation == 2 {
				c.clock.SetTime(renewalTime(s.leaf.Leaf))
				s = c.awaitNewLeaf(s)
			}
			// Stepping straight to the CA's renewal shows that it takes precedence over the leaf's.
			c.clock.SetTime(renewalTime(s.signer()))
			s = c.finishRotation(s)
		}
	})
	for _, secret := range []string{"PRIVATE KEY", base64.StdEncoding.EncodeToString([]byte("-----BEGIN PRIVATE"))} {
		if strings.Contains(c.logged(), secret) {
			t.Error("the log holds a private key")
		}
	}
}

func TestNoCallFailsWhileTheSecretHeals(t *testing.T) {
	c, s := install(t, true, false)
	c.underTraffic(func() {
		c.kubectl("", "delete", "secret", "-n", c.options.Secret.Namespace, c.options.Secret.Name)
		s = c.finishRotation(s)

		c.damage(caKeyKey)
		s = c.finishRotation(s)

		c.damage(corev1.TLSPrivateKeyKey)
		s = c.awaitNewLeaf(s)

		c.damage(caBundleKey)
		c.await("its old CA and leaf", func(healed state) bool { return settled(healed) && healed.leaf.Leaf.Equal(s.leaf.Leaf) })
	})
}

func TestANewLeaderFindsTheOldCAInTheConfigurations(t *testing.T) {
	c, s := install(t, true, false)
	c.replicas[0].stop()
	c.replicas = c.replicas[1:]
	c.applyWebhooks()
	c.underTraffic(func() {
		c.kubectl("", "delete", "secret", "-n", c.options.Secret.Namespace, c.options.Secret.Name)
		c.options.Hosts = []string{"127.0.0.1", "localhost"}
		leader := c.startReplica(true, false)
		// It has no leaf to serve yet, so it is not called.
		c.replicas = c.replicas[:1]
		s = c.finishRotation(s)
		controlplane.Eventually(t, func() error { return leader.Ready(nil) })
	})
	c.must(s.leaf.Leaf.VerifyHostname("localhost"))
}

func TestInjection(t *testing.T) {
	c, s := install(t, true)
	key := client.ObjectKey{Name: c.options.WebhookConfiguration}

	t.Run("repairs a tampered caBundle and changes nothing else", func(t *testing.T) {
		var want, got admissionregistrationv1.ValidatingWebhookConfiguration
		c.must(c.Client.Get(t.Context(), key, &want))
		tampered := want.DeepCopy()
		tampered.Webhooks[0].ClientConfig.CABundle = newSimulation(t).data[caBundleKey]
		c.must(c.Client.Update(t.Context(), tampered))
		c.await("its old CA alone", func(now state) bool { return settled(now) && now.signer().Equal(s.signer()) })
		c.must(c.Client.Get(t.Context(), key, &got))
		if diff := cmp.Diff(want.Webhooks, got.Webhooks); diff != "" {
			t.Errorf("webhooks (-want +got):\n%s", diff)
		}
	})

	t.Run("refuses to act on a stale read", func(t *testing.T) {
		api := kubernetes.NewForConfigOrDie(c.Config).AdmissionregistrationV1().RESTClient()
		stale, err := readConfigurations(t.Context(), api, key.Name)
		c.must(err)
		c.applyWebhooks()
		for _, config := range stale {
			if _, err := config.inject(t.Context(), api, []byte("stale")); !apierrors.IsConflict(err) {
				t.Errorf("%s: got %v, want a conflict", config.resource, err)
			}
		}
	})

	t.Run("writes nothing once settled", func(t *testing.T) {
		writes := c.writes.Load()
		// Each label wakes the issuer, and a pass that has begun proves that the one before it ended.
		for i := range 3 {
			reads := c.reads.Load()
			c.clock.Step(time.Minute)
			c.kubectl("", "label", "secret", "-n", c.options.Secret.Namespace, c.options.Secret.Name, fmt.Sprintf("wake-%d=true", i))
			controlplane.Eventually(t, func() error {
				if c.reads.Load() == reads {
					return errors.New("the issuer has not woken")
				}
				return nil
			})
		}
		if extra := c.writes.Load() - writes; extra != 0 {
			t.Errorf("got %d writes, want none", extra)
		}
	})
}

func TestFirstStart(t *testing.T) {
	c := newCluster(t)
	c.kubectl("{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: usher}}", "create", "-f", "-")
	leader := c.startReplica(true, false)
	// Were the follower to issue, it would put its own host in the leaf.
	c.options.Hosts = []string{"follower"}
	follower := c.startReplica(true, true)
	controlplane.Eventually(t, func() error {
		if !strings.Contains(c.logged(), "kubectl create namespace usher-system") {
			return errors.New("the log does not say that the namespace is missing")
		}
		return nil
	})
	if leader.Ready(nil) == nil || leader.CABundle() != nil {
		t.Error("ready, or has a bundle, with no Secret")
	}

	c.kubectl("", "create", "namespace", c.options.Secret.Namespace)
	s := c.await("a first leaf", settled)
	c.must(errors.Join(leader.Ready(nil), follower.Ready(nil)))
	c.applyWebhooks()
	if got := strings.Count(c.logged(), string(stepNewLeaf)); got != 1 || slices.Contains(s.leaf.Leaf.DNSNames, "follower") {
		t.Errorf("got %d leaves, the last for %v; want one, from the leader", got, s.leaf.Leaf.DNSNames)
	}
}
