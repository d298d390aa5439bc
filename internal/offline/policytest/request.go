package policytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// request is a test as package check takes it.
type request struct {
	// subject is the object that the request names.
	subject *manifest.Object
	options check.Options
}

// answer is what became of a request.
type answer struct {
	*report.Result
	// admitted is the object after mutation, with the values that Result.Object hides. It may be nil.
	admitted map[string]any
}

// request adds what the test says to the options of its suite.
func (t *testCase) request(objects *objectReader, options check.Options) (*request, error) {
	options.AsWritten = t.AsWritten
	r := &request{options: options}
	if err := r.setObjects(t, objects); err != nil {
		return nil, err
	}
	if t.User != nil {
		r.options.User = check.User(t.User.Username, t.User.Groups)
		r.options.User.UID, r.options.User.Extra = t.User.UID, t.User.Extra
	}
	if t.Authorizer != nil {
		r.options.Authorizer = authorizerOf(t.Authorizer, t.User.Username)
	}
	own, err := objects.all("context", t.Context...)
	if err != nil {
		return nil, err
	}
	r.options.Context = latest(slices.Concat(options.Context, own))
	if subject := (manifest.Entry{Object: r.subject}); r.subject.Kind == "Namespace" {
		// It is judged as the test writes it, and not merged into the context's.
		r.options.Context = slices.DeleteFunc(r.options.Context, func(e manifest.Entry) bool { return nameOf(e) == nameOf(subject) })
	}
	return r, nil
}

func (r *request) setObjects(t *testCase, objects *objectReader) (err error) {
	r.options.Subresource = t.Subresource
	if t.Parent != nil {
		if r.subject, err = objects.one("parent", t.Parent); err == nil {
			r.options.Body, err = t.body(objects)
		}
		return err
	}
	object, err := objects.one("object", t.Object)
	if err != nil {
		return err
	}
	old, err := objects.one("oldObject", t.OldObject)
	if r.subject, r.options.Delete = cmp.Or(object, old), object == nil; object != nil {
		r.options.Replaces = old
	}
	return err
}

// body returns the object of a test that has a parent. Written in place, it needs no apiVersion and kind.
func (t *testCase) body(objects *objectReader) ([]byte, error) {
	if t.Object == nil {
		return []byte("{}"), nil
	}
	if picked, err := t.Object.selector(); picked == nil && err == nil {
		return t.Object, nil
	}
	object, err := objects.one("object", t.Object)
	if err != nil {
		return nil, err
	}
	return object.JSON, nil
}

func (r *request) judge(ctx context.Context) (*answer, error) {
	a, options := &answer{}, r.options
	options.Admitted = func(object map[string]any) { a.admitted = object }
	found, err := check.Run(ctx, &manifest.Input{Entries: []manifest.Entry{{Object: r.subject}}}, options)
	if err != nil {
		return nil, err
	}
	if len(found.Errors) > 0 {
		return nil, errors.New(strings.Join(found.Errors, "; "))
	}
	a.Result = &found.Results[0]
	return a, nil
}

// compareObject returns how the admitted object differs from the expected one, once that has the server's defaults too.
func (r *request) compareObject(ctx context.Context, expected *manifest.Object, a *answer) ([]string, error) {
	options := r.options
	options.DefaultNamespace = a.Namespace
	want, err := check.Defaulted(ctx, expected, options)
	if err != nil {
		return nil, fmt.Errorf("expect.object: %w", err)
	}
	return diffObjects(withoutPodDefaults(r.subject.JSON, want), withoutPodDefaults(r.subject.JSON, a.admitted)), nil
}

// latest keeps the last object of each name, so that a test can replace what its suite has.
func latest(entries []manifest.Entry) []manifest.Entry {
	last := map[[3]string]int{}
	for i, entry := range entries {
		last[nameOf(entry)] = i
	}
	var kept []manifest.Entry
	for i, entry := range entries {
		if entry.Object == nil || entry.Object.Name == "" || last[nameOf(entry)] == i {
			kept = append(kept, entry)
		}
	}
	return kept
}

func nameOf(entry manifest.Entry) [3]string {
	o := entry.Object
	if o == nil {
		return [3]string{}
	}
	return [3]string{o.GroupKind().String(), cmp.Or(o.Namespace, metav1.NamespaceDefault), o.Name}
}
