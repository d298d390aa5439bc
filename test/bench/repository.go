package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/usher-k8s/usher/test/controlplane"
)

const fluxKustomization = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: NAME, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
`

// These are the files of each application, with NAME for its name.
var (
	commonFiles = map[string]string{
		"ks.yaml": fluxKustomization + `  path: ./apps/NAME/app
  targetNamespace: shop
  postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}
`,
		"app/settings.env": "DOMAIN=NAME.${DOMAIN}\n",
	}
	chartFiles = map[string]string{
		"app/kustomization.yaml": "resources: [release.yaml]\ncomponents: [../../../components/team]\nconfigMapGenerator: [{name: NAME, envs: [settings.env]}]\n",
		"app/release.yaml": `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: NAME}
spec:
  interval: 1h
  chart: {spec: {chart: ./charts/NAME, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}
  values: ` + strings.ReplaceAll(releaseValues, "\n", "\n  ") + "\n",
	}
	overlayFiles = map[string]string{
		"app/kustomization.yaml": `namePrefix: NAME-
resources: [../../../base]
components: [../../../components/team]
configMapGenerator: [{name: settings, envs: [settings.env]}]
images: [{name: app, newTag: "2"}]
patches: [{path: replicas.yaml}]
`,
		"app/replicas.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3}}",
	}
)

var sharedFiles = map[string]string{
	"values.yaml":                        releaseValues,
	"cluster/apps.yaml":                  strings.ReplaceAll(fluxKustomization, "NAME", "apps") + "  path: ./apps\n",
	"cluster/settings.yaml":              "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: flux-system}, data: {DOMAIN: example.com}}",
	"cluster/namespace.yaml":             "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
	"components/team/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, labels: [{pairs: {team: a}}]}",
	"base/kustomization.yaml":            "resources: [web.yaml]",
	"base/web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: web
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: web
        image: app
        ports: [{containerPort: 8080}]
        envFrom: [{configMapRef: {name: settings}}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 8080}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
`,
}

// writeRepository writes a Flux repository. Each of the first applications has a chart of its own, and the rest are overlays.
func writeRepository(ctx context.Context, root string, applications, charts int) (err error) {
	write := func(folder, name string, files map[string]string) {
		for file, text := range files {
			path := filepath.Join(root, folder, file)
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(strings.ReplaceAll(text, "NAME", name)), 0o600))
		}
	}
	write(".", "", sharedFiles)
	list := "resources:\n"
	for i := 0; i < applications && err == nil; i++ {
		name := fmt.Sprintf("app%d", i)
		list += "- " + name + "/ks.yaml\n"
		write("apps/"+name, name, commonFiles)
		if i >= charts {
			write("apps/"+name, name, overlayFiles)
			continue
		}
		write("apps/"+name, name, chartFiles)
		err = errors.Join(err, os.MkdirAll(filepath.Join(root, "charts"), 0o700),
			inRepository(ctx, root, filepath.Join(controlplane.Root(), "bin", "helm"), "create", "charts/"+name).Run())
	}
	write("apps", "", map[string]string{"kustomization.yaml": list})
	return err
}
