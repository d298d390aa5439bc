package audit_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/audit"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

const refuses = `validations: [{name: r, expression: "false", message: m}]`

// cluster is as much of an API server as an audit needs.
type cluster struct {
	discovery.DiscoveryInterface
	client.Reader
	// objects maps a kind to the metadata of its objects, which are served in every version.
	objects      map[string][]string
	discoveryErr error
	// beforeList may fail the reading of a page.
	beforeList func(kind string, options *client.ListOptions) error
	t          *testing.T
}

func (c *cluster) ServerGroupsAndResources() ([]*metav1.APIGroup, []*metav1.APIResourceList, error) {
	resource := func(name, kind string, namespaced bool) metav1.APIResource {
		return metav1.APIResource{Name: name, Kind: kind, Namespaced: namespaced, Verbs: []string{"list"}}
	}
	widgets := []metav1.APIResource{resource("widgets", "Widget", true)}
	return []*metav1.APIGroup{{PreferredVersion: metav1.GroupVersionForDiscovery{GroupVersion: "example.com/v2"}}},
		[]*metav1.APIResourceList{
			{GroupVersion: "example.com/v1", APIResources: widgets},
			{GroupVersion: "example.com/v2", APIResources: widgets},
			{GroupVersion: "apps/v1", APIResources: []metav1.APIResource{resource("deployments", "Deployment", true)}},
			{GroupVersion: "v1", APIResources: []metav1.APIResource{
				resource("pods", "Pod", true), resource("pods/status", "Pod", true), resource("nodes", "Node", false), resource("namespaces", "Namespace", false),
				{Name: "bindings", Kind: "Binding", Namespaced: true, Verbs: []string{"create"}},
			}},
		}, c.discoveryErr
}

func (c *cluster) List(_ context.Context, into client.ObjectList, opts ...client.ListOption) error {
	list, options := into.(*unstructured.UnstructuredList), new(client.ListOptions).ApplyOptions(opts)
	kind := strings.TrimSuffix(list.GetKind(), "List")
	if c.beforeList != nil {
		if err := c.beforeList(kind, options); err != nil {
			return err
		}
	}
	all := c.objects[kind]
	from, _ := strconv.Atoi(options.Continue)
	to := min(from+int(options.Limit), len(all))
	for _, metadata := range all[from:to] {
		object := unstructured.Unstructured{Object: fixture.Object(c.t, "{metadata: {"+metadata+"}, spec: {template: {spec: {containers: [{name: a}]}}}}")}
		object.SetGroupVersionKind(list.GroupVersionKind().GroupVersion().WithKind(kind))
		if options.Namespace == "" || options.Namespace == object.GetNamespace() {
			list.Items = append(list.Items, object)
		}
	}
	if to < len(all) {
		list.SetContinue(strconv.Itoa(to))
	}
	return nil
}

func newCluster(t *testing.T) *cluster {
	return &cluster{t: t, objects: map[string][]string{
		"Pod": {"name: p, namespace: team", "name: dns, namespace: kube-system"}, "Deployment": {"name: d, namespace: team"},
		"Widget": {"name: w, namespace: other"}, "Node": {"name: node"}, "Namespace": {"name: team"}, "Binding": {"name: b, namespace: team"},
	}}
}

// run audits a cluster by the policies that specs give, and returns a line for each call back.
func run(ctx context.Context, t *testing.T, c *cluster, auditor audit.Auditor, specs ...string) (lines []string, _ error) {
	t.Helper()
	policies := fixture.Policies(t, specs...)
	auditor.Client, auditor.Discovery = c, c
	auditor.Reviewer = &review.Reviewer{View: fixture.NewView(t), Policies: func() *policy.Set { return policies }}
	if auditor.Policies == nil {
		auditor.Policies = policies.All()
	}
	auditor.Judged = func(r policy.Request, verdict review.Verdict) {
		lines = append(lines, fmt.Sprintf("%s %s %s/%s by %s: %s", r.Kind.Version, r.Kind.Kind, r.Namespace, r.Name, names(verdict.Matched), strings.Join(fixture.Lines(verdict), "; ")))
	}
	auditor.Missed = func(missed []*policy.Policy, err error) {
		lines = append(lines, fmt.Sprintf("missed by %s: %v", names(missed), err))
	}
	err := auditor.Run(ctx)
	return lines, err
}

func names(policies []*policy.Policy) (joined string) {
	for _, p := range policies {
		joined += p.Name
	}
	return joined
}

func TestWhatAnAuditJudges(t *testing.T) {
	const denied, widget = "Deny m (policy a, rule r)", "v1 Widget other/w by a: "
	onWidgets := func(operations, fields string) []string {
		return []string{fixture.PolicyOn("widgets", operations, fields)}
	}
	aboutTheUser := onWidgets("CREATE", `validations: [{name: r, expression: "request.userInfo.username == 'root'", message: m}]`)
	for name, tc := range map[string]struct {
		auditor  audit.Auditor
		policies []string
		want     []string
	}{
		"everything that is stored and not exempt, in order and in its preferred version": {
			policies: []string{"{podTemplates: Ignore, " + refuses + "}"},
			want:     []string{"v1 Namespace team/team by a: " + denied, "v1 Pod team/p by a: " + denied, "v1 Deployment team/d by a: " + denied, "v2 Widget other/w by a: " + denied},
		},
		"one namespace": {auditor: audit.Auditor{Namespace: "other"}, policies: []string{refuses}, want: []string{"v2 Widget other/w by a: " + denied}},
		"each policy in the version that it names": {
			policies: append(onWidgets("CREATE", refuses), strings.Replace(onWidgets("CREATE", refuses)[0], "[v1]", "[v1, v2]", 1)),
			want:     []string{"v2 Widget other/w by b: Deny m (policy b, rule r)", widget + denied},
		},
		"workloads, by a policy on pods": {
			policies: []string{fixture.PolicyOn("pods", "CREATE", refuses)},
			want:     []string{"v1 Pod team/p by a: " + denied, "v1 Deployment team/d by a: Deny spec.template: m (policy a, rule r)"},
		},
		"an object that passes":             {policies: onWidgets("CREATE", `validations: [{expression: "oldObject == null"}]`), want: []string{widget}},
		"by a policy on updates, unexcused": {policies: onWidgets("UPDATE", refuses), want: []string{widget + denied}},
		"which sees no change":              {policies: onWidgets("UPDATE", `validations: [{expression: "object == oldObject"}]`), want: []string{widget}},
		"not by a policy on deletions":      {policies: onWidgets("DELETE", refuses)},
		"nor by one that only mutates":      {policies: onWidgets("CREATE", "defaults: [{path: a, value: b}]")},
		"nor by one that was not asked for": {auditor: audit.Auditor{Policies: []*policy.Policy{}}, policies: []string{refuses}},
		"with no user": {
			policies: aboutTheUser, want: []string{widget + "undecided policy a, rule r: it reads request.userInfo, which a stored object does not have"},
		},
		"with one": {auditor: audit.Auditor{User: &authenticationv1.UserInfo{Username: "alice"}}, policies: aboutTheUser, want: []string{widget + denied}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := run(t.Context(), t, newCluster(t), tc.auditor, tc.policies...)
			if diff := cmp.Diff(tc.want, got); diff != "" || err != nil {
				t.Errorf("%v (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestWhatAnAuditCannotRead(t *testing.T) {
	const judged = "v1 Widget other/w by b: Deny m (policy b, rule r)"
	onCore := strings.Replace(fixture.PolicyOn("namespaces", "CREATE", refuses), `"*"`, `""`, 1)
	for name, tc := range map[string]struct {
		discoveryErr, listErr, wantErr error
		want                           []string
	}{
		"a resource":       {listErr: fixture.ErrAway, want: []string{"missed by a: listing namespaces: the API server is away", judged}},
		"one that is gone": {listErr: apierrors.NewNotFound(schema.GroupResource{}, ""), want: []string{judged}},
		"a group": {
			discoveryErr: &discovery.ErrGroupDiscoveryFailed{Groups: map[schema.GroupVersion]error{{Group: "metrics.example", Version: "v1"}: fixture.ErrAway}},
			want: []string{
				"missed by b: finding the resources of metrics.example/v1: the API server is away", "v1 Namespace team/team by a: Deny m (policy a, rule r)", judged,
			},
		},
		"the cluster": {discoveryErr: fixture.ErrAway, wantErr: fixture.ErrAway},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.discoveryErr = tc.discoveryErr
			c.beforeList = func(kind string, _ *client.ListOptions) error { return map[string]error{"Namespace": tc.listErr}[kind] }
			got, err := run(t.Context(), t, c, audit.Auditor{}, onCore, fixture.PolicyOn("widgets", "CREATE", refuses))
			if diff := cmp.Diff(tc.want, got); diff != "" || !errors.Is(err, tc.wantErr) {
				t.Errorf("%v (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestAnAuditOutlivesItsSnapshot(t *testing.T) {
	c := newCluster(t)
	c.objects["Widget"] = nil
	var want []string
	for i := range 600 {
		c.objects["Widget"] = append(c.objects["Widget"], fmt.Sprintf("name: w%d, namespace: team", i))
		want = append(want, fmt.Sprintf("v1 Widget team/w%d by a: ", i))
	}
	c.beforeList = func(_ string, options *client.ListOptions) error {
		if options.Limit > 250 {
			t.Errorf("it asks for %d objects at once", options.Limit)
		}
		if options.Continue != "250" {
			return nil
		}
		expired := apierrors.NewResourceExpired("too old")
		expired.ErrStatus.Continue = "0250"
		return expired
	}
	got, err := run(t.Context(), t, c, audit.Auditor{}, fixture.PolicyOn("widgets", "CREATE", `validations: [{expression: "true"}]`))
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestAnAuditThatIsStoppedReportsNothingMore(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := newCluster(t)
	c.beforeList = func(string, *client.ListOptions) error { cancel(); return nil }
	if got, err := run(ctx, t, c, audit.Auditor{}, refuses); got != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestAPolicyWhoseLookupCannotBeReadIsLeftOut(t *testing.T) {
	with := func(apiVersion, kind string) string {
		return fixture.PolicyOn("pods", "CREATE", "podTemplates: Ignore, lookups: [{name: l, apiVersion: "+apiVersion+", kind: "+kind+"}], "+
			`validations: [{name: r, expression: "lookups.l.list() == []", message: m}]`)
	}
	got, err := run(t.Context(), t, newCluster(t), audit.Auditor{Namespace: "team"}, with("example.com/v1", "Absent"), with("v1", "Namespace"))
	if err != nil || len(got) != 2 || !strings.HasPrefix(got[0], "missed by a: look-up l: ") || got[1] != "v1 Pod team/p by b: Deny m (policy b, rule r)" {
		t.Errorf("got %q, %v; want the first policy missed, and the second judged", got, err)
	}
}
