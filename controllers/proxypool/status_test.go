package proxypool

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

// vendorMember has its entry as the first letter of its name.
func vendorMember(name string, ready metav1.ConditionStatus, reason, message string) member {
	return member{&v1alpha1.Proxy{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{pool.AnnotationEntry: name[:1]}},
		Spec:       v1alpha1.ProxySpec{Mode: v1alpha1.ProxyModeExternal},
		Status: v1alpha1.ProxyStatus{IP: "vendor.test", Port: 80, Conditions: []metav1.Condition{
			{Type: v1alpha1.ConditionReady, Status: ready, Reason: reason, Message: message},
		}},
	}}
}

func TestTheStatusSaysWhyMembersAreNotReady(t *testing.T) {
	works := vendorMember("z", metav1.ConditionTrue, v1alpha1.ReasonExternalEndpoint, "")
	dead := vendorMember("a", metav1.ConditionFalse, v1alpha1.ReasonUnreachable, "vendor.test:80 does not accept connections")
	unchecked := vendorMember("b", metav1.ConditionUnknown, v1alpha1.ReasonNotProbed, "not checked")
	invalid := vendorMember("a", metav1.ConditionFalse, v1alpha1.ReasonInvalidSpec, `"vendor.test" is wrong`)
	for name, c := range map[string]struct {
		list            string
		members         []member
		condition, want string
	}{
		"in the order of the lines": {"ba", []member{dead, unchecked}, v1alpha1.ConditionComplete,
			"MemberNotReady: waiting for 2 members to be ready\nb, from line 1 (NotProbed: not checked)\na, from line 2 (Unreachable: it does not accept connections)"},
		"with nothing of a line": {"a", []member{invalid}, v1alpha1.ConditionComplete, "MemberNotReady: waiting for 1 member to be ready\na, from line 1 (InvalidSpec)"},
		"while an old one serves": {"b", []member{unchecked, works}, v1alpha1.ConditionComplete,
			"MemberNotReady: waiting for 1 member to be ready\nb, from line 1 (NotProbed: not checked)\nkeeping 1 member of an earlier list or healthCheck meanwhile"},
		"with none asked for": {"", nil, v1alpha1.ConditionReady, "NoReadyMember: the pool asks for no members; raise spec.replicas, or list a vendor's proxies"},
	} {
		p := &pass{pool: &v1alpha1.ProxyPool{Spec: v1alpha1.ProxyPoolSpec{Replicas: new(int32(0))}}, members: c.members, now: noon}
		for i, id := range c.list {
			p.list.entries = append(p.list.entries, pool.Entry{ID: string(id), Line: i + 1})
		}
		p.summarize()
		got := condition.Get(p.pool.Status.Conditions, c.condition)
		if diff := cmp.Diff(c.want, got.Reason+": "+got.Message); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWhatTheGatewayLearnsOfAVendor(t *testing.T) {
	for name, c := range map[string]struct {
		ready  metav1.ConditionStatus
		check  *v1alpha1.ProxyHealthCheck
		passed bool
	}{
		"probed":                  {metav1.ConditionTrue, nil, true},
		"not probed":              {metav1.ConditionUnknown, nil, false},
		"ready by a health check": {metav1.ConditionTrue, &v1alpha1.ProxyHealthCheck{}, false},
	} {
		m := vendorMember("a1", c.ready, "", "")
		m.Spec.HealthCheck = c.check
		if got := m.forGateway("", time.Time{}); !got.Vendor || got.Exit != "a" || got.PassedProbe != c.passed {
			t.Errorf("%s: got %#v", name, got)
		}
	}
}
