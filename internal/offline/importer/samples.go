package importer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// samples are ordinary objects of the kinds that are mutated most.
var samples = func() []map[string]any {
	pod := map[string]any{"containers": []any{map[string]any{"name": "app", "image": "example.com/app:1"}}}
	labels := map[string]any{"app": "sample"}
	sample := func(apiVersion, kind string, spec map[string]any) map[string]any {
		return map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": "sample"}, "spec": spec}
	}
	return []map[string]any{
		sample("v1", "Pod", pod),
		sample("v1", "Namespace", map[string]any{}),
		sample("v1", "Service", map[string]any{"ports": []any{map[string]any{"port": int64(80)}}}),
		sample("networking.k8s.io/v1", "Ingress", map[string]any{"rules": []any{map[string]any{"host": "sample.example.com"}}}),
		sample("apps/v1", "Deployment", map[string]any{
			"selector": map[string]any{"matchLabels": labels}, "template": map[string]any{"metadata": map[string]any{"labels": labels}, "spec": pod},
		}),
	}
}()

// refuseUnsettled leaves out a mutation that changes its own result. Another engine runs it once, but Usher would refuse every object.
func (im *importer) refuseUnsettled(ctx context.Context, imported *Imported) error {
	if len(imported.Policies[0].Spec.Mutations) == 0 {
		return nil
	}
	t, _ := im.newTester(imported)
	for _, sample := range samples {
		found, err := t.observe(ctx, &test{Object: sample, Context: []map[string]any{source.NamespaceNamed(metav1.NamespaceDefault, nil)}})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(found.Violations, func(v report.Violation) bool {
			return v.Failed && strings.Contains(v.Message, "change their own result")
		}) {
			return fmt.Errorf("it changes a %s again each time that it runs, and a Policy runs until nothing changes; have it leave alone what it has changed already", sample["kind"])
		}
	}
	return nil
}
