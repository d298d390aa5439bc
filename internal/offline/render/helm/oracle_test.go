package helm

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/test/manifesttest"
)

func TestObjectsEqualThoseOfHelmTemplate(t *testing.T) {
	repository, err := filepath.Abs("../../../..")
	if err != nil {
		t.Fatal(err)
	}
	helm, own := filepath.Join(repository, "bin", "helm"), filepath.Join(repository, "config", "chart")
	if _, err := os.Stat(helm); err != nil {
		t.Skip("there is no Helm to compare with; run make bin/helm")
	}
	for name, tt := range map[string]struct{ chart, values string }{
		"Usher's chart":             {own, "{}"},
		"Usher's chart with values": {own, "certManager: {enabled: true}"},
		"subcharts":                 {"shop", "{}"},
		"subcharts with values":     {"shop", "{replicas: 1000000, securityContext: null, tags: {extras: true}, idle: {enabled: true}, global: {region: south}}"},
	} {
		t.Run(name, func(t *testing.T) {
			files := shop(t)
			files["given.yaml"] = tt.values
			files.Enter(t)
			capabilities := capabilitiesOf(0)
			command := exec.CommandContext(t.Context(), helm, "template", "one", tt.chart, "--namespace", "team", "--values", "given.yaml", "--include-crds",
				"--kube-version", capabilities.KubeVersion.Version, "--api-versions", strings.Join(capabilities.APIVersions, ","))
			var stderr bytes.Buffer
			command.Env, command.Stderr = []string{"HOME=" + t.TempDir()}, &stderr
			printed, err := command.Output()
			if err != nil {
				t.Fatalf("%v: %s", err, &stderr)
			}
			want, err := manifesttest.KubectlObjects(printed)
			if err != nil || len(want) < 10 {
				t.Fatalf("Helm printed %d objects: %v", len(want), err)
			}
			values := yamldoc.First("given.yaml", []byte(tt.values)).Root()
			got, problems := manifesttest.Decoded(t, load(t, tt.chart).Render(t.Context(), Release{Name: "one", Namespace: "team", Values: []Values{{Node: values}}}))
			for _, problem := range problems {
				t.Error(*problem)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-helm +usher):\n%s", diff)
			}
		})
	}
}
