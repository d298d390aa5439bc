package multicluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/health"
	"github.com/usher-k8s/usher/test/harness"
)

// The cases are those of Argo CD's gitops-engine, as health/<healthy|unhealthy>-NAME.yaml.
func TestHealthAgreesWithTheCorpus(t *testing.T) {
	if os.Getenv("USHER_CORPUS") == "" {
		t.Skip("USHER_CORPUS is not set")
	}
	folder := filepath.Join(os.Getenv("USHER_CORPUS"), "health")
	files, _ := filepath.Glob(filepath.Join(folder, "*.yaml"))
	if len(files) == 0 {
		t.Fatalf("%s has no cases", folder)
	}
	labels := map[v1alpha1.Health]string{
		v1alpha1.HealthHealthy: "healthy", v1alpha1.HealthSucceeded: "healthy",
		v1alpha1.HealthUnhealthy: "unhealthy", v1alpha1.HealthProgressing: "unhealthy", v1alpha1.HealthFailed: "unhealthy",
	}
	for _, file := range files {
		want, _, _ := strings.Cut(filepath.Base(file), "-")
		if _, got := (health.Rules{}).Read(t.Context(), harness.Object(t, "", string(read(t, file)))); labels[got.Health] != want {
			t.Errorf("%s is %s: %s", filepath.Base(file), got.Health, got.Message)
		}
	}
	t.Logf("%d cases", len(files))
}
