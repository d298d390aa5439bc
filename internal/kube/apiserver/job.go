package apiserver

import (
	"reflect"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/apis/batch"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

var (
	ownLabels      = fieldpath.MustParse("metadata.labels")
	templateLabels = fieldpath.MustParse("spec.template.metadata.labels")
)

// recordSharedLabels carries a quirk from Decode to Prepare. In the API server a Job with no labels
// gets the very map of its template, and so the generated labels too, unless a patch parts them.
func recordSharedLabels(typed runtime.Object, object map[string]any) {
	job, ok := typed.(*batchv1.Job)
	if metadata, _ := object["metadata"].(map[string]any); ok && sameMap(job.Labels, job.Spec.Template.Labels) {
		metadata["labels"] = templateLabels.Get(object)
	}
}

func restoreSharedLabels(typed runtime.Object, object map[string]any) {
	if job, ok := typed.(*batchv1.Job); ok && sameMap(ownLabels.Get(object), templateLabels.Get(object)) {
		job.Labels = job.Spec.Template.Labels
	}
}

func sameMap(a, b any) bool {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	return x.Kind() == reflect.Map && y.Kind() == reflect.Map && x.Len() > 0 && x.Pointer() == y.Pointer()
}

// keepGeneratedSelector keeps the selector and the labels that the server gave a Job. No manifest
// states them, and applying one leaves them alone.
func keepGeneratedSelector(job, old *batch.Job) {
	if job.Spec.Selector != nil || ptr.Deref(old.Spec.ManualSelector, false) {
		return
	}
	job.Spec.Selector = old.Spec.Selector
	for _, key := range []string{batch.JobNameLabel, batch.LegacyJobNameLabel, batch.ControllerUidLabel, batch.LegacyControllerUidLabel} {
		if value, ok := old.Spec.Template.Labels[key]; ok && job.Spec.Template.Labels[key] == "" {
			if job.Spec.Template.Labels == nil {
				job.Spec.Template.Labels = map[string]string{}
			}
			job.Spec.Template.Labels[key] = value
		}
	}
}
