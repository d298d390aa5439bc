package join

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/cli/watch"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func fakeCluster(uid types.UID, objects ...client.Object) client.WithWatch {
	return fake.NewClientBuilder().WithScheme(kinds.Scheme()).WithObjects(objects...).WithObjects(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: uid}}, &corev1.Namespace{ObjectMeta: named("usher-system")}).Build()
}

func east() Options {
	return Options{Name: "east", SystemNamespace: "usher-system", Tenants: []string{"team-a"}, Local: Endpoint{Server: "https://east.example"}}
}

func TestWhatIsRefusedBeforeAnyWrite(t *testing.T) {
	o := east()
	for name, tt := range map[string]struct {
		change          func(*Options)
		onHub, onMember []client.Object
		same            bool
		want            string
	}{
		"a name in capitals":      {change: func(o *Options) { o.Name = "East" }, want: "cannot name a member"},
		"no tenant":               {change: func(o *Options) { o.Tenants = nil }, want: "--namespace team-a"},
		"no tenant, for a Secret": {change: func(o *Options) { o.Tenants, o.SecretOnly = nil, true }},
		"the account's namespace": {change: func(o *Options) { o.Tenants = []string{"usher-hub"} }, want: "cannot be a tenant"},
		"a bad label":             {change: func(o *Options) { o.Labels = map[string]string{"a": "b c"} }, want: `--label "a=b c"`},
		"another home for Usher":  {change: func(o *Options) { o.SystemNamespace = "other" }, want: "--system-namespace"},
		"a server without TLS":    {change: func(o *Options) { o.Given.Server = "http://east.example" }, want: "pass --server"},
		"an unverified context":   {change: func(o *Options) { o.LocalIsUnverified = true }, want: "pass --certificate-authority"},
		"itself, by a slip":       {same: true, want: "the same cluster"},
		"itself, as self":         {same: true, change: func(o *Options) { o.Name = "self" }},
		"itself, by its context":  {same: true, change: func(o *Options) { o.HubIsExplicit = true }},
		"another's MemberCluster": {onHub: []client.Object{&v1alpha1.MemberCluster{ObjectMeta: named("east")}}, want: "on the hub, MemberCluster east exists"},
		"another's Secret": {
			onHub: []client.Object{&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "usher-system", Name: "member-east"}}}, want: "Secret usher-system/member-east exists",
		},
		"another's role":               {onMember: []client.Object{&rbacv1.ClusterRole{ObjectMeta: named("usher-hub:east")}}, want: "on the member, ClusterRole usher-hub:east exists"},
		"another's namespace":          {onMember: []client.Object{&corev1.Namespace{ObjectMeta: named("team-a")}}},
		"another cluster of that name": {onHub: []client.Object{o.memberCluster(o.Tenants, "west")}, want: "is another cluster"},
		"kube-system in the selector":  {onHub: []client.Object{o.memberCluster([]string{"kube-system"}, "east")}, want: "cannot be a tenant"},
	} {
		options, hub, member := east(), fakeCluster("hub", tt.onHub...), fakeCluster("east", tt.onMember...)
		if tt.change != nil {
			tt.change(&options)
		}
		if tt.same {
			member = hub
		}
		if _, err := NewPlan(t.Context(), hub, member, options); (err == nil) != (tt.want == "") || !strings.Contains(fmt.Sprint(err), tt.want) {
			t.Errorf("%s: got %v, want %q", name, err, tt.want)
		}
	}
}

func TestWhichKindsCanBeAdded(t *testing.T) {
	member := watch.Catalog{}
	for _, r := range []metav1.APIResource{
		{Name: "ingresses", ShortNames: []string{"ing"}, Group: "networking.k8s.io", Namespaced: true}, {Name: "roles", Group: rbacv1.GroupName, Namespaced: true}, {Name: "nodes"},
	} {
		r.Verbs = []string{"list", "watch"}
		member = append(member, watch.Kind{APIResource: r})
	}
	for word, want := range map[string]string{"ing": "[ingresses.networking.k8s.io]", "roles": "hand out rights", "nodes": "cluster-scoped", "*": "has no kind"} {
		if resources, err := Resources(member, []string{word}); !strings.Contains(fmt.Sprint(resources, err), want) {
			t.Errorf("%s: got %v and %v, want %q", word, resources, err, want)
		}
	}
}

func TestRulesGrowByNoMoreThanIsWanted(t *testing.T) {
	rule := func(resources, names string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: strings.Fields(resources), ResourceNames: strings.Fields(names), Verbs: verbs}
	}
	got := withRules(
		[]rbacv1.PolicyRule{rule("groups", "ops", "impersonate"), rule("users", "b", "impersonate"), rule("secrets", "one", "list"), rule("pods", "", "list")},
		[]rbacv1.PolicyRule{rule("users", "a", "impersonate"), rule("nodes", "", "list"), rule("nodes", "", "watch")})
	want := []rbacv1.PolicyRule{
		rule("groups", "ops", "impersonate"), rule("users", "a b", "impersonate"), rule("secrets", "one", "list"), rule("nodes pods", "", "list"), rule("nodes", "", "watch"),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	for _, r := range accountRules(nil, usualResources()) {
		if r.Verbs[0] == "impersonate" {
			t.Errorf("with no tenant, the account gets %v", r)
		}
	}
}

func TestASelectorOfOnesOwnIsKept(t *testing.T) {
	o := east()
	own := o.memberCluster(nil, "east")
	own.Spec.NamespaceSelector = metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}
	plan, err := NewPlan(t.Context(), fakeCluster("hub", own, &corev1.Namespace{ObjectMeta: named("team-a")}), fakeCluster("east"), o)
	if err != nil {
		t.Fatal(err)
	}
	if !cmp.Equal(plan.memberCluster.Spec, own.Spec) || !strings.Contains(fmt.Sprint(plan.Notes), "does not allow team-a") {
		t.Errorf("got %+v and the notes %q", plan.memberCluster.Spec, plan.Notes)
	}
}

func TestARefusalDoesNotQuoteTheToken(t *testing.T) {
	o := east()
	token := o.tokenSecret()
	token.Data = map[string][]byte{"token": []byte("the-token")}
	hub := interceptor.NewClient(fakeCluster("hub"), interceptor.Funcs{Create: func(_ context.Context, _ client.WithWatch, object client.Object, _ ...client.CreateOption) error {
		return errors.New("denied: " + string(object.(*corev1.Secret).Data["kubeconfig"]))
	}})
	plan, err := NewPlan(t.Context(), hub, fakeCluster("east", token), o)
	if err == nil {
		err = plan.ApplySecret(t.Context(), io.Discard, time.Minute)
	}
	if text := fmt.Sprint(err); !strings.Contains(text, "token: (hidden)") || strings.Contains(text, "the-token") {
		t.Errorf("got %v", err)
	}
}
