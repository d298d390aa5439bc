package check

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/report"
)

func (it *item) noteServer(result *report.Result, findings apiserver.Findings) {
	verdict := review.Verdict{Warnings: findings.Warnings, Undecided: findings.Undecided}
	if names := it.source.Unresolved; len(names) > 0 {
		verdict.Undecided = nil
		for _, reason := range findings.Undecided {
			verdict.Undecided = append(verdict.Undecided, strings.Replace(reason, apiserver.Unsubstituted, unresolvedReason(names), 1))
		}
	}
	verdict.Refuse(findings.Errors)
	it.note(result, verdict)
}

func (it *item) refuse(result *report.Result, errs field.ErrorList) {
	it.noteServer(result, apiserver.Findings{Errors: errs})
}

// Finding a line takes time that grows with the object, so a large one has fewer of its violations located.
const locatedBytes, minLocated = 8 << 20, 20

// note adds a verdict to a result, with each violation at its line. Those beyond the limit are at the object's.
func (it *item) note(result *report.Result, verdict review.Verdict) {
	it.noteAbout(nil, result, verdict)
}

// noteAbout is note for a verdict on judged, whose lists may have gained elements since the manifest.
func (it *item) noteAbout(judged map[string]any, result *report.Result, verdict review.Verdict) {
	located := 0
	written := sync.OnceValue(func() (object map[string]any) {
		_ = utiljson.Unmarshal(it.source.JSON, &object) // It has been decoded before.
		return object
	})
	result.Add(verdict, func(v *report.Violation) {
		if located++; located > max(minLocated, locatedBytes/(len(it.source.JSON)+1)) {
			v.Location = it.source.Location
			return
		}
		path, _ := fieldpath.Parse(v.FieldPath)
		if judged != nil && v.Policy != "" && strings.Contains(v.FieldPath, "[") {
			path = policy.Relocate(path, judged, written())
		}
		v.Location, v.Source = it.source.Locate(it.asWritten(path))
	})
}

// asWritten returns path or its synonym, whichever the manifest has more of.
func (it *item) asWritten(path fieldpath.Path) fieldpath.Path {
	synonym := it.kind.Synonym(path)
	var written map[string]any
	if synonym == nil || json.Unmarshal(it.source.JSON, &written) != nil {
		return path
	}
	for depth := len(synonym); depth > 0 && path[:depth].Get(written) == nil; depth-- {
		if synonym[:depth].Get(written) != nil {
			return synonym
		}
	}
	return path
}

func (it *item) warn(format string, args ...any) {
	it.note(it.result, review.Verdict{Warnings: []string{fmt.Sprintf(format, args...)}})
}

func (it *item) leaveUndecided(format string, args ...any) {
	it.note(it.result, review.Verdict{Undecided: []string{fmt.Sprintf(format, args...)}})
}
