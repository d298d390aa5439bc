package helm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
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
	Values []Values
	// ReplaceDefaults makes Values take the place of the chart's values.yaml.
	ReplaceDefaults bool
	// Set is applied after Values.
	Set []Setting
	// Kubernetes gives .Capabilities.
	Kubernetes apiserver.Release
	// APIVersions are added to .Capabilities, as group/version and group/version/Kind.
	APIVersions []string
	// SkipHooks leaves out tests too.
	SkipCRDs, SkipTests, SkipHooks, SkipSchemaValidation bool
	// At is the place that asks for the release. If it is set, what the chart refuses is denied, and a
	// finding that would point into an archive points here.
	At yamldoc.Location
}

// Values is a mapping of values.
type Values struct {
	yamldoc.Node
	// Locate, if set, finds where a value was written, for a mapping that was cut out of an object.
	Locate func(fieldpath.Path) (at yamldoc.Location, sourceLine string)
}

// Setting is a value as it is given on Helm's command line. Its text is never shown.
type Setting struct {
	// Assignment is as for --set.
	Assignment string
	// AsString is as for --set-string, and Literal as for --set-literal.
	AsString, Literal bool
	At                yamldoc.Location
}

// rendering is a chart with one of its releases.
type rendering struct {
	*Chart
	Release
}

// Render returns what `helm template --include-crds` would print, or why that cannot be known.
func (c *Chart) Render(ctx context.Context, release Release) *manifest.Input {
	dropHelmsLogs()
	r := &rendering{c, release}
	in := r.renderInTime(ctx)
	for _, entry := range in.Entries {
		if entry.Problem != nil {
			r.relocate(entry.Problem)
		} else {
			entry.Object.Location, _ = r.standIn(entry.Object.Location)
		}
	}
	return in
}

func (r *rendering) renderInTime(ctx context.Context) *manifest.Input {
	ctx, cancel := context.WithTimeout(ctx, maxDuration)
	defer cancel()
	done := make(chan *manifest.Input, 1)
	go func() {
		defer func() {
			if recover() != nil {
				done <- manifest.Failed(r.problemf("cannot be rendered; %s", r.detailsHint()))
			}
		}()
		done <- r.render(ctx)
	}()
	select {
	case in := <-done:
		if ctx.Err() == nil {
			return in
		}
	case <-ctx.Done():
	}
	return manifest.Failed(r.problemf("takes more than %s to render; simplify its templates or its schema", maxDuration))
}

func (r *rendering) render(ctx context.Context) *manifest.Input {
	capabilities := capabilitiesOf(r.Kubernetes)
	capabilities.APIVersions = append(capabilities.APIVersions, r.APIVersions...)
	root, problem := r.build(capabilities)
	if problem != nil {
		return manifest.Failed(problem)
	}
	overrides, problem := r.overrides(root)
	if problem != nil {
		return manifest.Failed(problem)
	}
	options := common.ReleaseOptions{Name: r.Name, Namespace: cmp.Or(r.Namespace, "default"), Revision: 1, IsInstall: true}
	var values common.Values
	err := chartutil.ProcessDependencies(root, overrides)
	if err == nil {
		// Helm's validation is skipped because it fetches what a schema refers to.
		values, err = commonutil.ToRenderValuesWithSchemaValidation(root, overrides, options, capabilities, true)
	}
	if err != nil {
		return manifest.Failed(r.refusal(cmp.Or(r.At, r.problemf("").Location), "the values of a subchart are not a mapping", "correct them"))
	}
	scopes := r.scopes(root, values["Values"].(common.Values), r.givenSources())
	in := &manifest.Input{}
	if !r.SkipSchemaValidation {
		in = r.validate(scopes)
	}
	if len(in.Entries) > 0 {
		return in
	}
	outputs, problem := r.execute(ctx, scopes, values)
	if problem != nil {
		return manifest.Failed(problem)
	}
	if !r.SkipCRDs {
		in.Entries = r.definitions(root)
	}
	in.Entries = append(in.Entries, r.objectsOf(outputs)...)
	return in
}

// build returns Helm's form of the chart. A rendering changes that, so each has its own.
func (r *rendering) build(capabilities *common.Capabilities) (*chartv2.Chart, *yamldoc.Problem) {
	root, err := r.parsed()
	if err != nil {
		// Only what Helm says of Chart.yaml is sure to quote no value.
		if cause := regexp.MustCompile(`validation: .{1,200}|Chart\.yaml file is missing`).FindString(err.Error()); cause != "" {
			return nil, r.problemf("Helm refuses the chart or a subchart (%s); correct its Chart.yaml", strings.TrimPrefix(cause, "validation: "))
		}
		return nil, r.problemf("Helm cannot load the chart or a subchart; correct its Chart.yaml or values.yaml (%s)", r.detailsHint())
	}
	root = copyOf(root)
	metadata := root.Metadata
	switch missing := missingDependencies(root); {
	case metadata.APIVersion != chartv2.APIVersionV1 && metadata.APIVersion != chartv2.APIVersionV2:
		return nil, r.problemAt("apiVersion", "Helm does not install charts of this apiVersion; use v2")
	case metadata.Type == "library":
		return nil, r.problemAt("type", "a library chart cannot be installed; use a chart that depends on it")
	case len(missing) > 0:
		return nil, r.problemAt("dependencies", "depends on %s, but no subchart has that name; correct it, or run `helm dependency build`", strings.Join(missing, ", "))
	case metadata.KubeVersion != "" && !chartutil.IsCompatibleRange(metadata.KubeVersion, capabilities.KubeVersion.Version):
		return nil, r.problemAt("kubeVersion", "kubeVersion leaves out Kubernetes %s, which the chart is judged for; widen it, or use `helm template --kube-version VERSION %s | usher check -`",
			capabilities.KubeVersion.Version, r.folder)
	case sortAndCount(root) > maxCharts:
		return nil, r.problemAt("dependencies", "has more than %d subcharts, counting each alias; split it", maxCharts)
	}
	return root, nil
}

// problemAt returns a problem at a key of Chart.yaml.
func (r *rendering) problemAt(key, format string, args ...any) *yamldoc.Problem {
	problem := r.problemf(format, args...)
	if node := r.parse(r.file(chartFile)).Get(key); node.Exists() {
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
