package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/report"
)

const maxConfigBytes = 64 << 10

// setting is one key of the configuration file.
type setting struct {
	key string
	at  yamldoc.Location
	// value is as from JSON, with a number as a json.Number.
	value any
}

// readSettings returns a file's keys in their order. It reads what a manifest may be written in.
func readSettings(path string) ([]setting, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: no such file; check --config", path)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxConfigBytes:
		return nil, fmt.Errorf("%s: the configuration must be a regular file of at most %d KiB", path, maxConfigBytes>>10)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var root yamldoc.Node
	for _, document := range yamldoc.Split(path, data) {
		node, surplus, problem := document.Parse()
		switch {
		case problem != nil:
			return nil, problemError(problem)
		case !node.Exists() || node.IsNull():
			continue
		case root.Exists() || surplus:
			return nil, problemError(yamldoc.Problemf(node.Location(), "the file has more than one document; put all keys in one, indented alike"))
		case !node.IsMapping():
			return nil, problemError(yamldoc.Problemf(node.Location(), "the file must map flags to values, as in `policies: [policies]`"))
		}
		root = node
	}
	if !root.Exists() {
		return nil, nil
	}
	return settingsOf(root)
}

func settingsOf(root yamldoc.Node) ([]setting, error) {
	encoded, problem := root.JSON()
	if problem != nil {
		return nil, problemError(problem)
	}
	var values map[string]any
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if err := decoder.Decode(&values); err != nil {
		return nil, err
	}
	var settings []setting
	for key, value := range values {
		settings = append(settings, setting{key, root.Get(key).Location(), value})
	}
	slices.SortFunc(settings, func(a, b setting) int {
		return cmp.Or(cmp.Compare(a.at.Line, b.at.Line), cmp.Compare(a.at.Column, b.at.Column))
	})
	return settings, nil
}

func problemError(p *yamldoc.Problem) error {
	return fmt.Errorf("%s: %s", report.Position(p.Location), p.Message)
}

func (s setting) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", report.Position(s.at), fmt.Errorf(format, args...))
}

// values returns the setting as arguments of its flag. One value will do for a list, and an empty one is left out.
func (s setting) values(isList, isText bool) ([]string, error) {
	elements, listed := s.value.([]any)
	if !listed {
		elements = []any{s.value}
	} else if !isList {
		return nil, fmt.Errorf("%s takes one value, not a list", s.key)
	}
	var values []string
	for _, element := range elements {
		switch element := element.(type) {
		case nil:
		case string:
			if element != "" {
				values = append(values, element)
			}
		case bool, json.Number:
			// YAML has already made false of no, and 8 of 010.
			if isText {
				return nil, fmt.Errorf("%s takes text, and YAML reads this as %v; put it in quotes", s.key, element)
			}
			values = append(values, fmt.Sprint(element))
		default:
			return nil, fmt.Errorf("%s takes plain values, as on the command line; put one that has a colon or brackets in quotes", s.key)
		}
	}
	return values, nil
}
