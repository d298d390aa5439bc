package helm

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// isDeployed reports whether something asks for the release, whose values are then those that a cluster gets.
func (r *rendering) isDeployed() bool { return r.At.File != "" }

// standIn returns the place in the user's files that stands for one in an archive.
func (r *rendering) standIn(at yamldoc.Location) (yamldoc.Location, bool) {
	dependency, isPacked := r.packed[at.File]
	standIn := cmp.Or(r.At, dependency)
	if !isPacked || standIn.File == "" {
		return at, false
	}
	return standIn, true
}

// show returns where a finding points. If that is a stand-in, the line names the chart's file.
func (r *rendering) show(at yamldoc.Location, line string) (yamldoc.Location, string) {
	standIn, moved := r.standIn(at)
	if !moved {
		return at, line
	}
	return standIn, yamldoc.Printable([]byte(strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", at.File, at.Line, strings.TrimSpace(line)), ": ")))
}

// relocate moves a problem out of an archive.
func (r *rendering) relocate(problem *yamldoc.Problem) {
	if standIn, moved := r.standIn(problem.Location); moved {
		problem.Message = fmt.Sprintf("%s:%d: %s", problem.File, problem.Line, problem.Message)
		problem.Location = standIn
	}
}

// refusal returns a problem that the values cause. With a chart's defaults that is undecided, because it may be deployed with others.
func (r *rendering) refusal(at yamldoc.Location, cause, fix string) *yamldoc.Problem {
	if r.isDeployed() {
		return yamldoc.Denialf(at, "%s; %s", cause, fix)
	}
	return yamldoc.Problemf(at, "%s; %s, or %s", cause, fix, r.excludeHint())
}

func (r *rendering) detailsHint() string {
	if _, isPacked := r.packed[path.Join(r.folder, chartFile)]; isPacked || r.isDeployed() {
		return "`helm template` with the release's values prints the details"
	}
	return fmt.Sprintf("`helm template %s` prints the details", r.folder)
}
