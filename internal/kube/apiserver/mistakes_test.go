package apiserver_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// mistake is a row of testdata/mistakes.yaml.
type mistake struct {
	At        string `json:"at"`
	Server    string `json:"server"`
	Container object `json:"container"`
	Pod       object `json:"pod"`
	Object    object `json:"object"`
	Set       object `json:"set"`
}

// written returns the row's object, and the path that its fields start from.
func (m mistake) written(name string) (_ object, prefix string) {
	o := m.Object
	if o == nil {
		o = parse[object](`{apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {app: a}},
			template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}}}`)
		prefix = "spec.template.spec."
		maps.Copy(get(o, "spec.template.spec").(object), m.Pod)
		maps.Copy(get(o, prefix+"containers[0]").(object), m.Container)
		if m.Container != nil {
			prefix += "containers[0]."
		}
	}
	if u := (unstructured.Unstructured{Object: o}); u.GetName() == "" {
		u.SetName(name)
	}
	return o, prefix
}

// testMistakes holds our errors to the server's: the same words, at the same field or inside it.
func (p pair) testMistakes(t *testing.T) {
	for i, m := range read[[]mistake]("testdata/mistakes.yaml") {
		written, prefix := m.written(fmt.Sprint("mistake-", i))
		t.Run(fmt.Sprint(written["kind"], "/", m.At), func(t *testing.T) {
			var stored object
			var err error
			if m.Set == nil {
				_, err = p.create(t, written, metav1.DryRunAll)
			} else {
				stored = must(p.create(t, written))
				written = stored
				for path, value := range m.Set {
					written = must(fieldpath.MustParse(path).Set(written, value))
				}
				_, err = p.resource(written).Update(t.Context(), &unstructured.Unstructured{Object: written}, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
			}
			status, _ := errors.AsType[*apierrors.StatusError](err)
			if !apierrors.IsInvalid(err) {
				t.Fatalf("the server says: %v", err)
			}
			causes := status.Status().Details.Causes
			_, ours := admit(t, p.ours, written, stored)

			if !slices.ContainsFunc(ours.Errors, func(line string) bool { return strings.HasPrefix(line, prefix+m.At+": ") }) {
				t.Errorf("no error is at %s: %+v", prefix+m.At, ours)
			}
			if !slices.ContainsFunc(causes, func(c metav1.StatusCause) bool {
				return isWithin(prefix+m.At, c.Field) || m.Server != "" && isWithin(c.Field, prefix+m.Server)
			}) {
				t.Errorf("the server names another field than %s: %v", prefix+cmp.Or(m.Server, m.At), err)
			}
			for _, cause := range causes {
				if !slices.ContainsFunc(ours.Errors, func(line string) bool { return saysTheSame(line, cause) }) {
					t.Errorf("only the server says %q; we say %q", cause.Message, ours.Errors)
				}
			}
			for _, line := range ours.Errors {
				if !slices.ContainsFunc(causes, func(c metav1.StatusCause) bool { return saysTheSame(line, c) }) {
					t.Errorf("only we say %q; the server says: %v", line, err)
				}
			}
		})
	}
}

// isWithin compares paths however they quote their keys, and whether or not they name a template's metadata.
func isWithin(path, parent string) bool {
	bare := strings.NewReplacer("metadata", "", ".", "", "[", "", "]", "", "'", "")
	return strings.HasPrefix(bare.Replace(path), bare.Replace(parent))
}

// saysTheSame allows for a long value and a diff that we leave out.
func saysTheSame(line string, cause metav1.StatusCause) bool {
	_, ours, _ := strings.Cut(line, ": ")
	theirs, _, _ := strings.Cut(cause.Message, "\n")
	errorType, detail, _ := strings.Cut(ours, ": ")
	return strings.HasPrefix(theirs, errorType) && strings.HasSuffix(theirs, detail)
}
