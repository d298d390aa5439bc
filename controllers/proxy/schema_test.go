package proxy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestSchemaDefaults(t *testing.T) {
	h := newHarness(t)
	output, err := plane.Kubectl(t.Context(), `{"apiVersion": "usher.dev/v1alpha1", "kind": "Proxy", "metadata": {"name": "bare"}}`,
		"create", "-n", h.name, "-f", "-")
	if err != nil {
		t.Fatal(err, output)
	}
	want := v1alpha1.ProxySpec{Mode: v1alpha1.ProxyModeManaged, Port: v1alpha1.DefaultProxyPort}
	if diff := cmp.Diff(want, h.get(&v1alpha1.Proxy{ObjectMeta: h.meta("bare")}).Spec); diff != "" {
		t.Error(diff)
	}
}

func TestSchemaRefusals(t *testing.T) {
	h := newHarness(t)
	managed, external := h.addManaged("managed"), h.addProxy("external", endpoint("proxy.test", 0))
	regional := h.addProvider(h.name+"-ec2", v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderEC2, EC2: &v1alpha1.EC2Placement{Region: "a"}})
	for _, c := range []struct {
		object     client.Object
		spec, want string
	}{
		{managed, `{"mode": "External"}`, "mode is immutable"},
		{external, `{"mode": null}`, "mode is immutable"},
		{managed, `{"provider": "other"}`, "provider is immutable"},
		{managed, `{"provider": null}`, "provider is immutable"},
		{managed, `null`, "provider is immutable"},
		{external, `{"provider": "added"}`, "provider is immutable"},
		{managed, `{"port": 0}`, "spec.port"},
		{managed, `{"port": 65536}`, "spec.port"},
		{managed, `{"location": "a b"}`, "spec.location"},
		{external, `{"endpoint": {"port": 65536}}`, "spec.endpoint.port"},
		{h.provider(), `{"type": "EC2"}`, "type is immutable"},
		{h.provider(), `{"endpoint": "https://api.test"}`, "endpoint is immutable"},
		{regional, `{"ec2": {"region": "b"}}`, "region is immutable"},
		{regional, `{"ec2": null}`, "region is immutable"},
		{h.provider(), `{"image": "a\nb"}`, "spec.image"},
		{h.provider(), `{"type": null}`, "spec.type: Required"},
		{h.provider(), `{"type": "Azure"}`, "Unsupported value"},
	} {
		if err := mergePatch(t.Context(), c.object, `{"spec": `+c.spec+`}`); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s on %s: got %v, want %q", c.spec, c.object.GetName(), err, c.want)
		}
	}
}
