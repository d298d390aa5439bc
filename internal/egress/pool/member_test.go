package pool

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func poolWith(t *testing.T, spec string) *v1alpha1.ProxyPool {
	t.Helper()
	p := &v1alpha1.ProxyPool{}
	if err := yaml.UnmarshalStrict([]byte("{metadata: {name: p, labels: {team: a, applyset.kubernetes.io/part-of: x}}, spec: {"+spec+"}}"), p); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestRevision(t *testing.T) {
	// Members store it, so an upgrade that changed it would replace them all.
	const stored = "a791c5a4918df713"
	for spec, same := range map[string]bool{
		"template: {allowedDestinations: [a.test, b.test]}":                                                          true,
		"template: {allowedDestinations: [b.test, a.test], mode: Managed, port: 3128}":                               true,
		"template: {allowedDestinations: [a.test, b.test]}, replicas: 9, noProxy: [x], rotation: {maxAgeSeconds: 5}": true,
		"template: {allowedDestinations: [a.test]}":                                                                  false,
		"template: {allowedDestinations: [a.test, b.test], provider: other}":                                         false,
		"template: {allowedDestinations: [a.test, b.test]}, healthCheck: {url: 'http://a.test'}":                     false,
	} {
		if got := Revision(poolWith(t, spec)); (got == stored) != same {
			t.Errorf("%s: got %s", spec, got)
		}
	}
}

func TestAMemberHasThePoolsLabels(t *testing.T) {
	if diff := cmp.Diff(map[string]string{"team": "a", v1alpha1.LabelPool: "p"}, ManagedMember(poolWith(t, ""), "x").Labels); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
