package main

import "testing"

func TestAChangeToWhatADeployerRenders(t *testing.T) {
	const (
		args            = "--cache-dir cache -p policies clusters"
		values, release = "apps/web/app/values.yaml", "apps/web/app/release.yaml"
		web             = "Kustomization flux-system/web of clusters/prod "
		chart           = "HelmRelease shop/web of clusters/prod "
	)
	large := fleet().edited(t, []edit{{values, "replicas: 2", "replicas: 5"}})
	unpulled := fleet().edited(t, []edit{
		{release, "chart: ./charts/web", "chart: web\n      version: 1.0.0"}, {release, "kind: GitRepository, name: flux-system", "kind: HelmRepository, name: charts"},
		{"clusters/prod/settings.yaml", "", object("source.toolkit.fluxcd.io/v1", "HelmRepository", "name: charts, namespace: flux-system", "spec: {url: 'http://127.0.0.1:1'}")},
	})
	runChangeCases(t, map[string]changeCase{
		"an old finding": {base: large, args: args, old: 1},
		"a value":        {base: fleet(), edits: large, args: args, status: 1, want: []string{web + "values changed: ok", chart + "web changed: denied"}},
		"a template": {
			base: fleet(), edits: fleet().edited(t, []edit{{"charts/web/templates/deployment.yaml", "{app: web}}\n  template:\n    metadata: {labels: {app: web", "{app: b}}\n  template:\n    metadata: {labels: {app: b"}}),
			args: args, status: 1, want: []string{chart + "web changed: denied"}, says: "immutable",
		},
		"a release that is dropped": {
			base: fleet().and("policies/all.yaml", onOperations("CREATE, UPDATE", replicasPolicy)), edits: files{"apps/kustomization.yaml": "resources: [api/ks.yaml]"}, args: args,
			want: []string{"Kustomization flux-system/apps of clusters/prod web removed: ok", web + "web removed: ok", web + "values removed: ok", chart + "web removed: ok"},
		},
		"a chart that is not pulled hides its objects": {
			base: fleet(), edits: unpulled, args: args, status: 2, want: []string{"Kustomization flux-system/flux-system of clusters/prod charts added: ok", web + "web changed: undecided"},
		},
		"or did": {
			base: unpulled, edits: files{release: fleet()[release]}, args: args, want: []string{web + "web changed: ok", chart + "web added: ok"}, says: "could not be rendered at the base",
		},
		"an Application's values": {
			base: appOfApps(), edits: files{"values/live.yaml": "image: app\nreplicas: 5\n"}, args: "-p policies root.yaml", status: 1, want: []string{"Application argocd/web web changed: denied"},
		},
	})
}
