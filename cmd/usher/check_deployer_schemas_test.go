package main

import (
	"strings"
	"testing"
)

func TestTheDeployersKindsAreKnown(t *testing.T) {
	source := func(version, spec string) string {
		return object("source.toolkit.fluxcd.io/"+version, "HelmRepository", "name: a", "spec: {"+spec+"}")
	}
	const url = "url: 'https://charts.invalid'"
	own := object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: helmrepositories.source.toolkit.fluxcd.io", `spec: {
  group: source.toolkit.fluxcd.io, scope: Namespaced, names: {kind: HelmRepository, plural: helmrepositories}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {mirror: {type: string}}}}}}}]}`)
	older := strings.Replace(policyFor("older", "helmrepositories", rule("false")), `apiGroups: ["*"], apiVersions: ["*"]`, "apiGroups: [source.toolkit.fluxcd.io], apiVersions: [v1beta2]", 1)
	for name, tt := range map[string]struct {
		object, policies string
		status           int
		says             string
	}{
		"valid":                {source("v1", url), "", 0, "1 admitted"},
		"missing field":        {source("v1", "interval: 1m"), "", 1, "spec.url"},
		"wrong value":          {source("v1", url+", interval: soon"), "", 1, "spec.interval"},
		"misspelt field":       {source("v1", url+", intreval: 1m"), "", 1, `did you mean "interval"?`},
		"misspelt choice":      {source("v1", url+", type: OCI"), "", 1, "spec.type"},
		"misspelt kind":        {object("helm.toolkit.fluxcd.io/v2", "HelmRelase", "name: a", ""), "", 1, `did you mean "HelmRelease"?`},
		"unknown metadata":     {strings.Replace(source("v1", url), "name: a", "name: a, owner: b", 1), "", 1, "metadata.owner"},
		"newer field":          {source("v1", url+", mirror: a"), "", 2, "spec.mirror: unknown field; remove it, or check its indentation; if a newer release has it"},
		"newer choice":         {source("v1", url+", provider: oracle"), "", 2, "spec.provider: is not among the supported values"},
		"older version":        {source("v1beta2", "mirror: a"), "", 0, "no CRD for version v1beta2 of HelmRepository.source.toolkit.fluxcd.io"},
		"newer version":        {source("v2", "mirror: a"), "", 2, "not known to be served as source.toolkit.fluxcd.io/v2; use apiVersion: source.toolkit.fluxcd.io/v1, or if a newer"},
		"misspelt group":       {object("rbac.authorisation.k8s.io/v1", "Role", "name: a", ""), "", 1, `did you mean "rbac.authorization.k8s.io"?`},
		"another group's Role": {object("iam.example.com/v1", "Role", "name: a", ""), "", 0, "no CRD for Role.iam.example.com"},
		"the user's CRD":       {source("v1", "mirror: a"), own, 0, "1 admitted"},
		"exactly so":           {source("v1", url), own, 1, "spec.url: unknown field"},
		"older policy":         {source("v1beta2", url), older, 1, "policy older"},
		"between versions":     {source("v1", url), older, 2, "1 undecided"},
		"another Argo kind":    {object("argoproj.io/v1alpha1", "Rollout", "name: a", ""), "", 0, "no CRD for Rollout.argoproj.io"},
		"Argo CD":              {object("argoproj.io/v1alpha1", "AppProject", "name: a", "spec: {sourceRepos: '*'}"), "", 1, "spec.sourceRepos"},
	} {
		t.Run(name, func(t *testing.T) {
			args := "check a.yaml"
			if tt.policies != "" {
				args += " -p policies.yaml"
			}
			usher(t, files{"a.yaml": tt.object, "policies.yaml": tt.policies}, args).expect(t, tt.status, tt.says)
		})
	}
}
