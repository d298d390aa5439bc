package proxypool

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

func TestListPlan(t *testing.T) {
	// The first letter of a member's name is its entry.
	for name, c := range map[string]struct{ list, refused, members, create, retire string }{
		"a new list":                          {list: "a b", create: "a b"},
		"a settled one":                       {list: "a b", members: "a b:down"},
		"a line is removed":                   {list: "a", members: "a b", retire: "b"},
		"all are":                             {members: "a b", retire: "a b"},
		"all change: the old ones serve on":   {list: "c d", members: "a b", create: "c d"},
		"as many as are starting":             {list: "c d", members: "a b c d:down,new", retire: "b"},
		"but none that is down":               {list: "c", members: "a:down", create: "c", retire: "a"},
		"and none for a line that stays down": {list: "c", members: "a c:down", retire: "a"},
		"or is refused":                       {list: "c", refused: "c", members: "a", retire: "a"},
		"a new check waits for the successor": {list: "a b", members: "a1:old a2:down b1:old", create: "b"},
		"until that is ready":                 {list: "a", members: "a1:old a2", retire: "a1"},
		"a member on its way out":             {members: "a:deleting"},
	} {
		t.Run(name, func(t *testing.T) {
			l := listing{now: noon, refused: map[string]bool{c.refused: true}}
			for id := range strings.FieldsSeq(c.list) {
				l.entries = append(l.entries, pool.Entry{ID: id})
			}
			for i, m := range replicasOf(c.members) {
				if strings.Contains(strings.Fields(c.members)[i], "new") {
					m.created = noon
				}
				l.members = append(l.members, external{m.name, m.name[:1], m.created, m.health, m.oldTemplate, !m.deleted.IsZero()})
			}
			got := l.plan()
			var create []string
			for _, e := range got.create {
				create = append(create, e.ID)
			}
			if diff := cmp.Diff([]string{c.create, c.retire}, []string{strings.Join(create, " "), strings.Join(got.retire, " ")}); diff != "" {
				t.Errorf("to create, and to retire (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAGarbledListIsUnusableAndAnEmptyOneIsNot(t *testing.T) {
	with := func(key, text string) *corev1.Secret {
		return &corev1.Secret{Data: map[string][]byte{key: []byte(text)}}
	}
	for name, c := range map[string]struct {
		secret            *corev1.Secret
		unusable          bool
		entries, problems int
	}{
		"no Secret":      {nil, true, 0, 1},
		"another key":    {with("url", "http://a.test"), true, 0, 1},
		"no good line":   {with("urls", "a.test:80:me:hunter2"), true, 0, 2},
		"an empty list":  {with("urls", "# none\n"), false, 0, 0},
		"many bad lines": {with("urls", strings.Repeat("hunter2\n", 900)+"http://a.test"), false, 1, maxLinesShown + 1},
	} {
		got := listIn(c.secret, "vendor", "key")
		if got.unusable != c.unusable || len(got.entries) != c.entries || len(got.problems) != c.problems || strings.Contains(strings.Join(got.problems, ""), "hunter2") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestOnlyABudgetOrAQuotaMeansNoRoom(t *testing.T) {
	denied := func(causes ...string) error {
		status := metav1.Status{Reason: metav1.StatusReasonForbidden, Details: &metav1.StatusDetails{}}
		for _, cause := range causes {
			status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{Message: cause})
		}
		return &apierrors.StatusError{ErrStatus: status}
	}
	for name, c := range map[string]struct {
		err       error
		lacksRoom bool
		sources   []string
	}{
		"a budget":            {denied("would take a to 3 of 2 (budget a)"), true, []string{"budget a"}},
		"and a policy":        {denied("no (policy p, rule r)", "full (budget a)"), false, []string{"policy p, rule r", "budget a"}},
		"and a built-in rule": {denied("no such provider", "full (budget a)"), false, []string{"budget a"}},
		"a policy's words":    {denied("ask (budget a) (policy p)"), false, []string{"policy p"}},
		"a ResourceQuota":     {apierrors.NewForbidden(kinds.Proxies, "m", errors.New("exceeded quota: q")), true, nil},
		"no answer":           {errors.New("connection refused"), false, nil},
	} {
		if got := refusalOf(c.err, "m"); got.lacksRoom() != c.lacksRoom || !slices.Equal(got.sources, c.sources) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestRoomIn(t *testing.T) {
	const all, onA = "{usher.dev/proxies: 3}", "{proxyprovider.usher.dev/a: 3}"
	for name, c := range map[string]struct {
		spec, status string
		sameProvider bool
		want         room
	}{
		"full":                           {"limits: " + all, "used: " + all, false, roomOnceFreed},
		"lowered below what is used":     {"limits: {usher.dev/proxies: 2}", "used: " + all, true, roomFree},
		"held by writes in flight":       {"limits: " + all, "reservations: [{resources: " + all + "}]", true, roomFull},
		"refusing for another reason":    {"limits: " + all, "", true, roomFree},
		"the members' provider is full":  {"limits: " + onA, "used: " + onA, true, roomOnceFreed},
		"the next provider is, not this": {"limits: " + onA, "used: " + onA, false, roomFree},
		"full, with hours left":          {"limits: " + all + ", hours: {limits: " + all + "}", "used: " + all, true, roomOnceFreed},
		"full, and out of hours": {
			"limits: " + all + ", hours: {limits: " + all + "}",
			"used: " + all + ", hours: {since: '2027-01-01T00:00:00Z', until: '2027-02-01T00:00:00Z', used: " + all + "}", true, roomFree,
		},
	} {
		var b v1alpha1.Budget
		if err := yaml.UnmarshalStrict([]byte("{spec: {"+c.spec+"}, status: {"+c.status+"}}"), &b); err != nil {
			t.Fatal(err)
		}
		if got := roomIn([]v1alpha1.Budget{b}, "a", c.sameProvider, noon); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
