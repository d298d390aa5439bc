package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/report"
)

// reportFiles is the value of --report, with which one run serves a pipeline's several readers.
type reportFiles []reportFile

type reportFile struct{ format, path string }

// hasExplanations is true for yaml too, which comes with the text report.
func (f reportFile) hasExplanations() bool {
	return f.format == "text" || f.format == "json" || f.format == "yaml"
}

func (*reportFiles) Type() string { return "FORMAT=FILE" }

func (*reportFiles) String() string { return "" }

func (files *reportFiles) Set(value string) error {
	format, path, _ := strings.Cut(value, "=")
	switch {
	case path == "":
		return errors.New("give a format and a file, as in sarif=usher.sarif")
	case format == "yaml":
		return errors.New("yaml holds the objects and no report; use --output for it")
	}
	*files = append(*files, reportFile{format, path})
	return report.CheckFormat(format)
}

func (files *reportFiles) write(r *report.Report, options report.Options) error {
	for _, file := range *files {
		out, err := os.Create(file.path)
		if err == nil {
			err = errors.Join(report.Write(out, file.format, r, options), out.Close())
		}
		if err != nil {
			return fmt.Errorf("writing --report %s: %w", file.format, err)
		}
	}
	return nil
}
