package main

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The cases are those of kubescape/cel-admission-library: a folder for each policy.yaml, with
// objects in cases/<verdict>-NN.yaml.
func TestCheckAgreesWithTheCorpus(t *testing.T) {
	corpus := os.Getenv("USHER_CORPUS")
	if corpus == "" {
		t.Skip("USHER_CORPUS is not set")
	}
	cases, _ := filepath.Glob(filepath.Join(corpus, "admission", "*", "cases", "*.yaml"))
	if len(cases) == 0 {
		t.Fatalf("%s has no cases under admission", corpus)
	}
	for _, file := range cases {
		suite := filepath.Dir(filepath.Dir(file))
		t.Run(filepath.Base(suite)+"/"+filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			o := execute(t, "", "check", "-o", "json", "--policies", filepath.Join(suite, "policy.yaml"), file)
			got := "allow"
			for _, result := range o.json(t).Results {
				for _, v := range result.Violations {
					if *v.Policy == "" {
						t.Errorf("refused by no policy: %s: %s", v.FieldPath, v.Message)
					} else if got != "deny" {
						got = strings.ToLower(v.Action)
					}
				}
			}
			want, _, _ := strings.Cut(filepath.Base(file), "-")
			if got != want {
				t.Errorf("got %s, want %s:\n%s", got, want, o.stdout)
			}
			o.expect(t, map[string]int{"deny": exitDenied}[want])
		})
	}
	t.Logf("%d cases", len(cases))
}

// The repository is fluxcd/flux2-kustomize-helm-example. Its charts are remote, so a local one stands in for podinfo.
func TestCheckJudgesTheFluxCorpus(t *testing.T) {
	corpus := os.Getenv("USHER_CORPUS")
	if corpus == "" {
		t.Skip("USHER_CORPUS is not set")
	}
	repository := files{"policies/all.yaml": replicasPolicy + unprivilegedPolicy}
	source := os.DirFS(filepath.Join(corpus, "flux"))
	if err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(source, name)
		repository[name] = string(data)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	var unpulled []string
	for _, name := range []string{"podinfo/podinfo", "cert-manager/cert-manager", "envoy-gateway-system/envoy-gateway"} {
		unpulled = append(unpulled, name+": undecided")
	}
	runSlips(t, repository, map[string]slip{"as it is": {status: 2, want: slices.Concat(unpulled, unpulled), says: []string{" 0 denied", "--pull"}}})

	const release, values = "apps/base/podinfo/release.yaml", "apps/production/podinfo-values.yaml"
	maps.Copy(repository, webChart("charts/podinfo"))
	repository = repository.edited(t, []edit{
		{release, "chart: podinfo", "chart: charts/podinfo"}, {release, "", "    image: podinfo\n"},
		{release, "kind: HelmRepository\n        name: podinfo", "kind: GitRepository\n        name: flux-system\n        namespace: flux-system"},
	})
	const local = "--exclude infrastructure/controllers/*.yaml ."
	slips := map[string]slip{
		"with a chart": {},
		"in the base's values": {edits: []edit{{release, "", "    securityContext:\n      privileged: true\n"}}, status: 1,
			want: slices.Repeat([]string{"podinfo/podinfo: Deny unprivileged/rule@" + release + ":44"}, 2), says: []string{"of clusters/production, HelmRelease podinfo/podinfo of clusters/staging]"}},
		"in production's": {edits: []edit{{values, "", "    replicas: 9\n"}}, status: 1, want: []string{"podinfo/podinfo: Deny replicas/few@" + values + ":14"}},
		"in a path":       {edits: []edit{{"clusters/staging/apps.yaml", "./staging", "./stagin"}}, status: 1, want: []string{"flux-system/apps: Deny @clusters/staging/apps.yaml:16"}},
		"in a patch": {edits: []edit{{"clusters/production/infrastructure.yaml", "/spec/acme/server", "/spec/acm/server"}}, status: 1,
			want: []string{"flux-system/infra-configs: Deny @clusters/production/infrastructure.yaml:23"}},
	}
	for name, s := range slips {
		s.args = local
		slips[name] = s
	}
	runSlips(t, repository, slips)
}
