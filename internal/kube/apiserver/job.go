package apiserver

import (
	"reflect"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

func generateJobSelector(job *batchv1.Job) {
	if ptr.Deref(job.Spec.ManualSelector, false) {
		return
	}
	labels := &job.Spec.Template.Labels
	fillKey(labels, batchv1.JobNameLabel, job.Name)
	fillKey(labels, "job-name", job.Name)
	fillKey(labels, batchv1.ControllerUidLabel, string(job.UID))
	fillKey(labels, "controller-uid", string(job.UID))
	fillPointer(&job.Spec.Selector, metav1.LabelSelector{})
	fillKey(&job.Spec.Selector.MatchLabels, batchv1.ControllerUidLabel, string(job.UID))
}

var (
	ownLabels      = fieldpath.MustParse("metadata.labels")
	templateLabels = fieldpath.MustParse("spec.template.metadata.labels")
)

// recordSharedLabels carries a quirk from Decode to Prepare. In the API server a Job with no labels
// gets the very map of its template, and so the generated labels too, unless a patch parts them.
func recordSharedLabels(typed metav1.Object, object map[string]any) {
	job, ok := typed.(*batchv1.Job)
	if metadata, _ := object["metadata"].(map[string]any); ok && sameMap(job.Labels, job.Spec.Template.Labels) {
		metadata["labels"] = templateLabels.Get(object)
	}
}

func restoreSharedLabels(typed metav1.Object, object map[string]any) {
	if job, ok := typed.(*batchv1.Job); ok && sameMap(ownLabels.Get(object), templateLabels.Get(object)) {
		job.Labels = job.Spec.Template.Labels
	}
}

func sameMap(a, b any) bool {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	return x.Kind() == reflect.Map && y.Kind() == reflect.Map && x.Len() > 0 && x.Pointer() == y.Pointer()
}
