package policytest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// source is what a test file has in the place of an object: the object, a path, or a selector.
type source json.RawMessage

// UnmarshalJSON leaves the source unset for null.
func (s *source) UnmarshalJSON(data []byte) error {
	if string(data) != "null" {
		*s = bytes.Clone(data)
	}
	return nil
}

// selector picks objects out of a file.
type selector struct {
	File      string `json:"file"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Index counts from 0, among the objects that the other fields select.
	Index *int `json:"index"`
}

// selector returns nil for an object that is written in place.
func (s source) selector() (*selector, error) {
	picked := &selector{}
	if json.Unmarshal(s, &picked.File) == nil {
		return picked, nil
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(s, &fields) != nil || fields["file"] == nil || fields["apiVersion"] != nil {
		return nil, nil
	}
	if err := decodeStrictly(s, picked); err != nil {
		return nil, fmt.Errorf("file takes only kind, namespace, name and index beside it: %w", err)
	}
	return picked, nil
}

func (s *selector) selects(o *manifest.Object) bool {
	namespace := cmp.Or(o.Namespace, metav1.NamespaceDefault)
	return cmp.Or(s.Kind, o.Kind) == o.Kind && cmp.Or(s.Namespace, namespace) == namespace &&
		(s.Name == "" || s.Name == cmp.Or(o.Name, o.GenerateName))
}

// objectReader finds the objects of one test file. It reads each other file once.
type objectReader struct {
	folder string
	files  map[string][]manifest.Entry
}

func newObjectReader(testFile string) *objectReader {
	return &objectReader{filepath.Dir(testFile), map[string][]manifest.Entry{}}
}

// path returns where a path of the test file leads.
func (r *objectReader) path(written string) string {
	if filepath.IsAbs(written) {
		return written
	}
	// A lone dash would stand for standard input.
	if path := filepath.Join(r.folder, written); path != "-" {
		return path
	}
	return "./-"
}

// one returns the object of a field, or nil if the field is not set.
func (r *objectReader) one(field string, s source) (*manifest.Object, error) {
	if s == nil {
		return nil, nil
	}
	found, err := r.all(field, s)
	picked, _ := s.selector()
	switch {
	case err != nil:
		return nil, err
	case len(found) == 1:
		return found[0].Object, nil
	case picked == nil:
		return nil, fmt.Errorf("%s takes one Kubernetes object", field)
	}
	return nil, fmt.Errorf("%s: %d objects of %s fit (%s); choose one with kind, namespace, name or index", field, len(found), picked.File, describe(found))
}

// all returns the objects of some sources.
func (r *objectReader) all(field string, sources ...source) (objects []manifest.Entry, err error) {
	for _, s := range sources {
		if s == nil {
			continue
		}
		picked, err := s.selector()
		var found []manifest.Entry
		if picked != nil {
			found, err = r.pick(picked)
		} else if err == nil {
			found = manifest.Parse(field, s).Entries
		}
		for _, entry := range found {
			if entry.Problem != nil {
				err = cmp.Or(err, errors.New(entry.Problem.Message))
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// pick fails if it finds nothing. A document that cannot be read is in the way of all but a choice by name.
func (r *objectReader) pick(s *selector) (found []manifest.Entry, err error) {
	if s.File == "" {
		return nil, errors.New("the path is empty; name a file")
	}
	entries := r.read(r.path(s.File))
	for _, entry := range entries {
		if problem := entry.Problem; problem != nil {
			err = cmp.Or(err, fmt.Errorf("%s: %s", report.Position(problem.Location), problem.Message))
		} else if s.selects(entry.Object) {
			found = append(found, entry)
		}
	}
	switch {
	case err != nil && (s.Name == "" || s.Index != nil || len(found) == 0):
		return nil, err
	case len(entries) == 0:
		return nil, fmt.Errorf("%s has no objects", s.File)
	case len(found) == 0:
		return nil, fmt.Errorf("%s has no such object; it has %s", s.File, describe(entries))
	case s.Index == nil:
		return found, nil
	case *s.Index < 0 || *s.Index >= len(found):
		return nil, fmt.Errorf("index is %d; for %s it goes from 0 to %d", *s.Index, s.File, len(found)-1)
	}
	return found[*s.Index : *s.Index+1], nil
}

func (r *objectReader) read(path string) []manifest.Entry {
	entries, known := r.files[path]
	if !known {
		if data, err := manifest.Named(path).Read(); err != nil {
			entries = manifest.Failed(manifest.Unreadable(path, err)).Entries
		} else {
			entries = manifest.Parse(path, data).Entries
		}
		r.files[path] = entries
	}
	return entries
}

// describe names the first few of some objects.
func describe(entries []manifest.Entry) string {
	const most = 5
	var names []string
	for _, entry := range entries[:min(len(entries), most)] {
		o := entry.Object
		names = append(names, o.Kind+" "+strings.TrimPrefix(o.Namespace+"/", "/")+cmp.Or(o.Name, o.GenerateName))
	}
	if len(entries) > most {
		names = append(names, fmt.Sprintf("and %d more", len(entries)-most))
	}
	return strings.Join(names, ", ")
}
