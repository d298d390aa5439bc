package view_test

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestRememberRepeatsEachAnswer(t *testing.T) {
	configMap := func(metadata string) string { return "{apiVersion: v1, kind: ConfigMap, metadata: {" + metadata + "}}" }
	cluster := fixture.NewView(t, configMap("name: a, labels: {a: b}"), configMap("name: b"), configMap("name: c, namespace: ops"))
	remembered := view.Remember(cluster)
	readAll := func() (answers []string) {
		for _, object := range []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}} {
			err := remembered.Get(t.Context(), client.ObjectKey{Namespace: "team", Name: "a"}, object)
			if answer := object.GetName(); err == nil {
				answers = append(answers, answer)
			} else {
				answers = append(answers, err.Error())
			}
		}
		for _, option := range []client.ListOption{client.InNamespace("team"), client.InNamespace("ops"), client.MatchingLabels{"a": "b"}, client.InNamespace("")} {
			var list corev1.ConfigMapList
			if err := remembered.List(t.Context(), &list, option); err != nil {
				t.Fatal(err)
			}
			names := ""
			for _, item := range list.Items {
				names += item.Name
			}
			answers = append(answers, names)
		}
		return answers
	}
	want := []string{"a", `secrets "a" not found`, "ab", "c", "a", "cab"}
	for _, when := range []string{"at first", "after a change"} {
		if diff := cmp.Diff(want, readAll()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", when, diff)
		}
		cluster.Reader = fixture.Store(t, "{apiVersion: v1, kind: Secret, metadata: {name: a}}")
	}
}

func TestRememberKeepsNoAnswerThatCameTooLate(t *testing.T) {
	cluster := fixture.NewView(t)
	remembered, key := view.Remember(cluster), client.ObjectKey{Name: "team"}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	cluster.Errors = map[string]error{"Namespace": ended.Err()}
	if err := remembered.Get(ended, key, &corev1.Namespace{}); err == nil {
		t.Fatal("the first read did not fail")
	}
	cluster.Errors = nil
	if err := remembered.Get(t.Context(), key, &corev1.Namespace{}); err != nil {
		t.Errorf("the next caller got %v", err)
	}
}
