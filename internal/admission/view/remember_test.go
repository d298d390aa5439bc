package view_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

// largeObjects answers every Get with 1 MiB, and counts them.
type largeObjects struct {
	view.View
	data  string
	reads int
}

func (v *largeObjects) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	v.reads++
	into.(*unstructured.Unstructured).Object["data"] = v.data
	return nil
}

func TestRememberIsBoundedByBytes(t *testing.T) {
	cluster := &largeObjects{data: strings.Repeat("x", 1<<20)}
	remembered := view.Remember(cluster)
	read := func(n int) (wasRemembered bool) {
		before := cluster.reads
		if err := remembered.Get(t.Context(), client.ObjectKey{Name: strconv.Itoa(n)}, &unstructured.Unstructured{Object: map[string]any{}}); err != nil {
			t.Fatal(err)
		}
		return cluster.reads == before
	}
	for n := range 100 {
		read(n)
	}
	if last, first := read(99), read(0); !last || first {
		t.Errorf("it remembers the last: %t, and the first: %t", last, first)
	}
}
