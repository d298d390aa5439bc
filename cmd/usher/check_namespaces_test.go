package main

import (
	"strings"
	"testing"
)

func bareNamespace(name string) string { return object("v1", "Namespace", "name: "+name, "") }

func TestADeploymentNeedsItsNamespace(t *testing.T) {
	const missing = "nothing in the input creates namespace"
	api, release := "apps/api/ks.yaml", "apps/web/app/release.yaml"
	shop := edit{"clusters/prod/shop.yaml", "", bareNamespace("shop")}
	for name, tt := range map[string]struct {
		edits  []edit
		status int
		says   string
	}{
		"one that is declared":            {[]edit{shop}, 0, ""},
		"no Namespace at all":             {nil, 0, ""},
		"a slip":                          {[]edit{shop, {api, "shop", "shpo"}}, 2, missing + " shpo, which resembles shop"},
		"of a Namespace under --policies": {[]edit{{"policies/shop.yaml", "", shop.new}, {api, "shop", "shp"}}, 2, missing + " shp, which resembles shop"},
		"another name":                    {[]edit{shop, {api, "shop", "billing"}}, 0, missing + " billing; correct"},
		"one of Kubernetes' own":          {[]edit{shop, {api, "shop", "kube-public"}}, 0, ""},
		"a release's":                     {[]edit{shop, {release, "", "  targetNamespace: shops\n"}}, 2, missing + " shops"},
		"which it creates":                {[]edit{shop, {release, "", "  targetNamespace: shops\n  install: {createNamespace: true}\n"}}, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := usher(t, fleet().edited(t, tt.edits), "check -p policies clusters")
			got.expect(t, tt.status, tt.says)
			if strings.Count(got.stdout, missing) != strings.Count(tt.says, missing) {
				t.Errorf("want it said at most once:\n%s", got.stdout)
			}
		})
	}
}

func TestAChangeKeepsANamespaceThatIsInUse(t *testing.T) {
	shop, settings := bareNamespace("shop"), configMap("name: settings, namespace: shop", "a: b")
	other := configMap("name: other", "a: b")
	overlays := files{
		"apps/staging/kustomization.yaml": "resources: [a.yaml]", "apps/staging/a.yaml": shop + settings + other,
		"apps/prod/kustomization.yaml": "resources: [a.yaml]", "apps/prod/a.yaml": shop + settings,
	}
	runChangeCases(t, map[string]changeCase{
		"with an object in it": {
			base: app(shop + settings), edits: app(settings), status: 1, want: []string{"shop removed: denied"}, says: "still has 1 object in it, such as ConfigMap settings",
		},
		"with its objects":         {base: app(shop + settings + other), edits: app(other), want: []string{"shop removed: ok", "settings removed: ok"}},
		"that is not pruned":       {base: app(bareNamespace("shop, labels: {kustomize.toolkit.fluxcd.io/prune: disabled}") + settings), edits: app(settings), want: []string{"shop removed: ok"}},
		"that moves to --policies": {base: app(shop + settings), edits: app(settings).and("p.yaml", shop), want: []string{"shop removed: ok"}},
		"from one cluster":         {base: overlays, edits: files{"apps/staging/a.yaml": settings + other}, status: 1, want: []string{"staging shop removed: denied"}},
		"that only another uses":   {base: overlays, edits: files{"apps/staging/a.yaml": other}, want: []string{"staging shop removed: ok", "staging settings removed: ok"}},
	})
}
