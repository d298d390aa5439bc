package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/usher-k8s/usher/internal/text/terminal"
)

var (
	githubLevels = map[level]string{
		levelDenied: "error", levelUndecided: "error", levelWarning: "warning", levelAudit: "notice", levelWaived: "notice", levelNote: "notice",
		levelLifted: "warning", levelRules: "warning",
	}
	// Without these and terminal.Printable, text from a pull request could forge a workflow command.
	githubData     = strings.NewReplacer("%", "%25")
	githubProperty = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	// The runner also looks for its older form of command, anywhere in a line.
	githubLog = strings.NewReplacer("##[", "## [")
)

// writeGitHub writes the workflow commands that GitHub Actions shows as annotations.
func writeGitHub(w io.Writer, r *Report, o Options) error {
	out := bufio.NewWriter(w)
	for _, f := range r.findings() {
		place := ""
		if f.File != "" && f.File != stdinName {
			place = "file=" + githubProperty.Replace(o.repositoryPath(f.File)) + ","
			if f.Line > 0 {
				place += fmt.Sprintf("line=%d,col=%d,", f.Line, max(f.Column, 1))
			}
		}
		title := githubProperty.Replace(levelLabels[f.level].text + " (" + f.rule + ")")
		fmt.Fprintln(out, terminal.Printable(fmt.Sprintf("::%s %stitle=%s::%s", githubLevels[f.level], place, title, githubData.Replace(f.text()))))
	}
	// These are for the log. As annotations they would mark every values file in every pull request.
	for _, skip := range r.Skipped {
		fmt.Fprintln(out, githubLog.Replace(terminal.Printable("skipped: "+skip.File+": "+skip.Reason)))
	}
	fmt.Fprintln(out, r.summary())
	return out.Flush()
}
