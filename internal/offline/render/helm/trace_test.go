package helm

import (
	"testing"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/test/manifesttest"
)

func TestFieldsAreTracedToTemplatesAndValues(t *testing.T) {
	shop(t).Enter(t)
	given := yamldoc.First("prod.yaml", []byte("first:\n  size: 9\n")).Root()
	objects := map[string]*manifest.Object{}
	for _, entry := range load(t, "shop").Render(t.Context(), Release{Name: "one", Values: []Values{{Node: given}}}).Entries {
		if entry.Problem != nil {
			t.Fatal(*entry.Problem)
		}
		objects[entry.Object.Name] = entry.Object
	}
	const pod, container = "spec.template.spec.", "spec.template.spec.containers[0]."
	for _, tt := range []struct{ object, field, want string }{
		{"one-shop", "", "shop/templates/deployment.yaml:2:1|apiVersion: apps/v1"},
		{"one-shop", pod + "hostNetwork", "shop/templates/deployment.yaml:14:7|      hostNetwork: true"},
		{"one-shop", container + "resources.limits", "shop/templates/deployment.yaml:17:7|      - name: shop"},
		{"one-shop", "metadata.labels.team", "shop/templates/_helpers.tpl:4:1|team: sales"},
		{"one-shop", "spec.replicas", "shop/values.yaml:1:1|replicas: 2"},
		{"one-shop", container + "image", "shop/values.yaml:3:3|  repository: example.com/shop"},
		{"one-shop", container + "securityContext.privileged", "shop/values.yaml:6:3|  privileged: true"},
		{"one-shop", container + "securityContext.capabilities.add[0]", "shop/values.yaml:8:11|    add: [NET_ADMIN]"},
		{"one-shop", container + "env[1].value", "shop/values.yaml:13:3|  value: two"},
		{"one-shop", pod + "serviceAccountName", "shop/values.yaml:14:9|"},
		{"login", "stringData.password", "shop/values.yaml:14:22|"},
		{"settings", "data.host", "shop/templates/settings.yaml:7:3|  host: {{ tpl .Values.host . }}"},
		{"shop", "kind", "shop/templates/settings.yaml:37:1|kind: ServiceAccount"},
		{"first", "data.size", "prod.yaml:2:3|  size: 9"},
		{"second", "data.size", "shop/values.yaml:21:3|  size: 7"},
		{"second", "kind", "shop/charts/db/templates/a.yaml:2:1|kind: ConfigMap"},
		{"cache", "data.size", "shop/charts/cache-1.0.0.tgz/values.yaml:1:1|size: 3"},
		{"disk", "data.region", "shop/values.yaml:17:3|  region: north"},
		{"{{ things }}", "kind", "shop/crds/thing.yaml:2:1|kind: CustomResourceDefinition"},
	} {
		if got := manifesttest.Located(objects[tt.object], tt.field); got != tt.want {
			t.Errorf("%s %s:\n got %s\nwant %s", tt.object, tt.field, got, tt.want)
		}
	}
}
