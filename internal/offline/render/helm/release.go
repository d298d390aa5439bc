package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// maxCharts counts each alias of a subchart, since Helm copies it for each.
const maxCharts = 1000

// maxDuration stops what the meter cannot count, such as a costly schema or password hash.
var maxDuration = 20 * time.Second

// Release is one installation of a chart.
type Release struct {
	// Namespace is what templates see as .Release.Namespace, and is "default" if empty. As with
	// `helm template`, an object that names no namespace is left without one.
	Name, Namespace string
	// Values are mappings that are laid over the chart's defaults. The last one wins.
	Values []yamldoc.Node
	// Kubernetes gives .Capabilities.
	Kubernetes apiserver.Release
}

// Render returns what `helm template --include-crds` would print, or why that cannot be known.
func (c *Chart) Render(ctx context.Context, release Release) *manifest.Input {
	ctx, cancel := context.WithTimeout(ctx, maxDuration)
	defer cancel()
	done := make(chan *manifest.Input, 1)
	go func() {
		defer func() {
			if recover() != nil {
				done <- manifest.Failed(c.problemf("cannot be rendered; %s", c.detailsHint()))
			}
		}()
		done <- c.render(ctx, release)
	}()
	select {
	case in := <-done:
		if ctx.Err() == nil {
			return in
		}
	case <-ctx.Done():
	}
	return manifest.Failed(c.problemf("takes more than %s to render; simplify its templates or its schema", maxDuration))
}

func (c *Chart) render(ctx context.Context, release Release) *manifest.Input {
	capabilities := capabilitiesOf(release.Kubernetes)
	root, problem := c.build(capabilities)
	if problem != nil {
		return manifest.Failed(problem)
	}
	overrides, problem := mergeValues(release.Values)
	if problem != nil {
		return manifest.Failed(problem)
	}
	options := common.ReleaseOptions{Name: release.Name, Namespace: cmp.Or(release.Namespace, "default"), Revision: 1, IsInstall: true}
	var values common.Values
	err := chartutil.ProcessDependencies(root, overrides)
	if err == nil {
		// Helm's validation is skipped because it fetches what a schema refers to.
		values, err = commonutil.ToRenderValuesWithSchemaValidation(root, overrides, options, capabilities, true)
	}
	if err != nil {
		return manifest.Failed(c.problemf("the values of a subchart are not a mapping; correct them (%s)", c.detailsHint()))
	}
	scopes := c.scopes(root, values["Values"].(common.Values), givenSources(release.Values))
	in := c.validate(scopes)
	if len(in.Entries) > 0 {
		return in
	}
	outputs, problem := c.execute(ctx, scopes, values)
	if problem != nil {
		return manifest.Failed(problem)
	}
	in.Entries = append(c.definitions(root), objectsOf(outputs)...)
	return in
}

// build returns Helm's form of the chart. A rendering changes that, so each has its own.
func (c *Chart) build(capabilities *common.Capabilities) (*chartv2.Chart, *yamldoc.Problem) {
	root, err := loader.LoadFiles(c.files)
	if err != nil {
		// Only what Helm says of Chart.yaml is sure to quote no value.
		if cause := regexp.MustCompile(`validation: .{1,200}|Chart\.yaml file is missing`).FindString(err.Error()); cause != "" {
			return nil, c.problemf("Helm refuses the chart or a subchart (%s); correct its Chart.yaml", strings.TrimPrefix(cause, "validation: "))
		}
		return nil, c.problemf("Helm cannot load the chart or a subchart; correct its Chart.yaml or values.yaml (%s)", c.detailsHint())
	}
	metadata := root.Metadata
	switch missing := missingDependencies(root); {
	case metadata.APIVersion != chartv2.APIVersionV1 && metadata.APIVersion != chartv2.APIVersionV2:
		return nil, c.problemAt(root, "apiVersion", "Helm does not install charts of this apiVersion; use v2")
	case metadata.Type == "library":
		return nil, c.problemAt(root, "type", "a library chart cannot be installed; use a chart that depends on it")
	case len(missing) > 0:
		return nil, c.problemAt(root, "dependencies", "depends on %s, which charts/ lacks, and nothing is downloaded; run `helm dependency build %s`",
			strings.Join(missing, ", "), c.folder)
	case metadata.KubeVersion != "" && !chartutil.IsCompatibleRange(metadata.KubeVersion, capabilities.KubeVersion.Version):
		return nil, c.problemAt(root, "kubeVersion", "kubeVersion leaves out Kubernetes %s, which the chart is judged for; widen it, or use `helm template --kube-version VERSION %s | usher check -`",
			capabilities.KubeVersion.Version, c.folder)
	case sortAndCount(root) > maxCharts:
		return nil, c.problemAt(root, "dependencies", "has more than %d subcharts, counting each alias; split it", maxCharts)
	}
	return root, nil
}

// problemAt returns a problem at a key of Chart.yaml.
func (c *Chart) problemAt(root *chartv2.Chart, key, format string, args ...any) *yamldoc.Problem {
	problem := c.problemf(format, args...)
	if node := c.document(root, chartFile)().Get(key); node.Exists() {
		problem.Location = node.Location()
	}
	return problem
}

func missingDependencies(root *chartv2.Chart) (missing []string) {
	for _, wanted := range root.Metadata.Dependencies {
		if !slices.ContainsFunc(root.Dependencies(), func(sub *chartv2.Chart) bool { return sub.Name() == wanted.Name }) {
			missing = append(missing, wanted.Name)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

// sortAndCount orders the subcharts, which Helm loads in a random order, and counts them up to just above maxCharts.
func sortAndCount(chart *chartv2.Chart) int {
	slices.SortFunc(chart.Dependencies(), func(a, b *chartv2.Chart) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Metadata.Version, b.Metadata.Version))
	})
	count := 1
	for _, sub := range chart.Dependencies() {
		uses := 0
		for _, wanted := range chart.Metadata.Dependencies {
			if wanted.Name == sub.Name() {
				uses++
			}
		}
		count = min(count+max(uses, 1)*sortAndCount(sub), maxCharts+1)
	}
	return count
}

func mergeValues(nodes []yamldoc.Node) (map[string]any, *yamldoc.Problem) {
	merged := map[string]any{}
	for _, node := range nodes {
		encoded, problem := node.JSON()
		if problem != nil {
			return nil, problem
		}
		var values map[string]any
		if json.Unmarshal(encoded, &values) != nil {
			return nil, yamldoc.Problemf(node.Location(), "a chart's values must be a mapping; write them as keys and values")
		}
		merged = loader.MergeMaps(merged, values)
	}
	return merged, nil
}

// capabilitiesOf lists what a cluster's discovery would. The default of `helm template` has no kinds,
// and has versions that were removed long ago, so charts would pick those.
func capabilitiesOf(release apiserver.Release) *common.Capabilities {
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = common.KubeVersion{Version: fmt.Sprintf("v1.%d.0", release.Minor()), Major: "1", Minor: strconv.Itoa(release.Minor())}
	var served []string
	for _, kind := range release.StableKinds() {
		version := kind.GroupVersion().String()
		served = append(served, version, version+"/"+kind.Kind)
	}
	slices.Sort(served)
	capabilities.APIVersions = slices.Compact(served)
	return capabilities
}
