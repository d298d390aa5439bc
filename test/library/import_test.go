package library

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/pod-security-admission/api"
	upstream "k8s.io/pod-security-admission/policy"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/offline/importer/kyverno"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// Kyverno does not relax the standards for pods in user namespaces, so none is in one here.
func TestImportedPodSecurityAgreesWithUpstream(t *testing.T) {
	evaluator, err := upstream.NewEvaluator(upstream.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	pods := slices.Concat(upstreamPods(t), generatePods(300))
	for _, level := range levels {
		for _, name := range []string{"v1.22", "v1.30", "latest"} {
			text := fmt.Sprintf(`{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": {"rules": [
{"name": "r", "match": {"resources": {"kinds": ["Pod"]}}, "validate": {"podSecurity": {"level": %q, "version": %q}}}]}}`, level, name)
			converted := kyverno.Convert([]*manifest.Object{manifest.Parse("p", []byte(text)).Entries[0].Object}, source.NewCatalog(nil), kyverno.Config{})[0]
			version, err := api.ParseVersion(name)
			if err != nil || converted.Err != nil {
				t.Fatal(err, converted.Err)
			}
			p := policy.Compile(converted.Policies[0])
			for _, pod := range pods {
				pod.Spec.HostUsers = nil
				want := upstream.AggregateCheckResults(evaluator.EvaluatePod(api.LevelVersion{Level: level, Version: version}, &pod.ObjectMeta, &pod.Spec))
				broken := judge(t, p, pod)
				// Kyverno holds a Windows pod to the baseline checks whose restricted versions exempt it.
				isStricter := pod.Spec.OS != nil && level == api.LevelRestricted && strings.Contains(fmt.Sprint(broken), "_baseline")
				if want.Allowed != (len(broken) == 0) && !isStricter {
					t.Fatalf("%s %s: got %v, want %q\n%s", level, name, broken, want.ForbiddenDetail(), describe(pod))
				}
			}
		}
	}
}
