package webhooks

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/internal/admission/policy"
)

// choosyCluster stores what its check lets through.
type choosyCluster struct {
	*testing.T
	*keeper
	check  func(*admissionregistrationv1.ValidatingWebhookConfiguration) error
	writes int
}

func newChoosyCluster(t *testing.T) *choosyCluster {
	c := &choosyCluster{T: t}
	api := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Update: func(ctx context.Context, next client.WithWatch, object client.Object, options ...client.UpdateOption) error {
			c.writes++
			if err := c.check(object.(*admissionregistrationv1.ValidatingWebhookConfiguration)); err != nil {
				return err
			}
			return next.Update(ctx, object, options...)
		},
	}).Build()
	c.keeper = &keeper{configurer: testConfigurer, client: api, live: api, name: "usher", path: validatePath, caBundle: func() []byte { return []byte("ca") }}
	return c
}

func (c *choosyCluster) register(policies *policy.Set) (configuration, error) {
	stored, err := c.read(c.Context())
	if err != nil {
		c.Fatal(err)
	}
	return c.store(c.Context(), stored, inputs{policies: policies, budgets: &budgetSet{}}, paths{})
}

func hasResource(webhooks []admissionregistrationv1.ValidatingWebhook, resource string) bool {
	return slices.ContainsFunc(webhooks, func(w admissionregistrationv1.ValidatingWebhook) bool {
		return slices.ContainsFunc(w.Rules, func(r admissionregistrationv1.RuleWithOperations) bool { return slices.Contains(r.Resources, resource) })
	})
}

func TestARefusedRuleCostsOnlyItsPolicy(t *testing.T) {
	c := newChoosyCluster(t)
	c.check = func(stored *admissionregistrationv1.ValidatingWebhookConfiguration) error {
		if hasResource(stored.Webhooks, "*") || hasResource(stored.Webhooks, "persistentvolumes") {
			return apierrors.NewForbidden(schema.GroupResource{}, "usher", errors.New("not on this cluster"))
		}
		return nil
	}
	policies := policiesOf(t, append([]string{matching(`"", "*"`, `"*", secrets`, ""), matching(`""`, "persistentvolumes", "")}, numbered(60, matching("example.com", "r#", ""))...)...)
	got, err := c.register(policies)
	if err != nil {
		t.Fatal(err)
	}
	onlyWildcards := map[string]bool{}
	for name, refused := range got.refused {
		if onlyWildcards[name] = refused.onlyWildcards; !strings.Contains(refused.explain(), "not on this cluster") {
			t.Errorf("%s is told %q", name, refused.explain())
		}
	}
	if diff := cmp.Diff(map[string]bool{"p0": true, "p1": false}, onlyWildcards); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if !hasResource(got.webhooks, "secrets") || !hasResource(got.webhooks, "r0") || !hasResource(got.webhooks, "r59") || c.writes > 25 {
		t.Errorf("after %d writes, a rule that the cluster takes is missing", c.writes)
	}

	c.writes, c.check = 0, func(*admissionregistrationv1.ValidatingWebhookConfiguration) error { return nil }
	if got, err := c.register(policies); err != nil || c.writes > 0 || len(got.refused) != 2 {
		t.Errorf("with no change: %d writes, %v, %v", c.writes, got.refused, err)
	}
	c.limitsEnd = time.Now().Add(-time.Second)
	if got, err := c.register(policies); err != nil || len(got.refused) > 0 || !hasResource(got.webhooks, "*") {
		t.Errorf("once the cluster takes all: %v, %v", got.refused, err)
	}
}

func TestARefusalOfEveryWriteBlamesNoPolicy(t *testing.T) {
	c := newChoosyCluster(t)
	c.check = func(*admissionregistrationv1.ValidatingWebhookConfiguration) error {
		return apierrors.NewForbidden(schema.GroupResource{}, "usher", errors.New("no right"))
	}
	if _, err := c.register(policiesOf(t, matching(`""`, "secrets", ""))); !apierrors.IsForbidden(err) || len(c.refused) > 0 {
		t.Errorf("got %v and %v", err, c.refused)
	}
}

func TestASmallerEtcdGetsACoarserConfiguration(t *testing.T) {
	c, limit := newChoosyCluster(t), 40<<10
	c.check = func(stored *admissionregistrationv1.ValidatingWebhookConfiguration) error {
		if stored.Size() > limit {
			return errors.New("etcdserver: request is too large")
		}
		return nil
	}
	policies := policiesOf(t, numbered(40, matching(`""`, "secrets", "namespaceSelector: {matchLabels: {t#: a}}"))...)
	if got, err := c.register(policies); err != nil || len(got.widened) != 40 || !hasResource(got.webhooks, "secrets") {
		t.Errorf("got %v and %v", got.widened, err)
	}
	limit = 100
	if _, err := c.register(policiesOf(t, matching(`""`, "services", ""))); !isTooLarge(err) {
		t.Errorf("with no room at all, got %v", err)
	}
}
