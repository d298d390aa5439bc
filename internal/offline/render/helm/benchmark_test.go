package helm

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// BenchmarkRender renders a chart of ordinary size, with a schema: that in cert-manager's module.
func BenchmarkRender(b *testing.B) {
	module, err := exec.CommandContext(b.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager").Output()
	if err != nil {
		b.Fatal(err)
	}
	folder := manifest.Path{Name: "chart", Real: filepath.Join(strings.TrimSpace(string(module)), "deploy", "charts", "cert-manager")}
	shared := &Cache{}
	for name, cache := range map[string]func() *Cache{"first": func() *Cache { return &Cache{} }, "again": func() *Cache { return shared }} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				chart, problem := cache().Load(b.Context(), folder)
				if problem != nil {
					b.Fatal(*problem)
				}
				if entries := chart.Render(b.Context(), Release{Name: "one"}).Entries; len(entries) < 40 {
					b.Fatal(entries[0].Problem)
				}
			}
		})
	}
}
