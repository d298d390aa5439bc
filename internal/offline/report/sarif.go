package report

import (
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

// The part of SARIF 2.1.0 that code scanning services read.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
		ColumnKind  string            `json:"columnKind"`
		Results     []sarifResult     `json:"results"`
	}
	sarifInvocation struct {
		Successful    bool                `json:"executionSuccessful"`
		Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
	}
	sarifNotification struct {
		Level   string    `json:"level"`
		Message sarifText `json:"message"`
	}
	sarifDriver struct {
		Name           string      `json:"name"`
		Version        string      `json:"version"`
		InformationURI string      `json:"informationUri"`
		Rules          []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID               string    `json:"id"`
		ShortDescription sarifText `json:"shortDescription"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifResult struct {
		RuleID    string          `json:"ruleId"`
		Level     string          `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations"`
	}
	sarifLocation struct {
		Physical sarifPhysicalLocation `json:"physicalLocation,omitzero"`
		Logical  []sarifName           `json:"logicalLocations,omitempty"`
	}
	sarifPhysicalLocation struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region sarifRegion `json:"region,omitzero"`
	}
	sarifRegion struct {
		StartLine   int `json:"startLine"`
		StartColumn int `json:"startColumn,omitempty"`
	}
	sarifName struct {
		Name string `json:"fullyQualifiedName"`
	}
)

var sarifLevels = map[level]string{levelDenied: "error", levelUndecided: "error", levelWarning: "warning", levelAudit: "note", levelNote: "note"}

var sarifLink = regexp.MustCompile(`(\\*)\]\(`)

// sarifMessage keeps users' text from being read as an embedded link.
func sarifMessage(text string) sarifText {
	return sarifText{sarifLink.ReplaceAllString(text, `$1$1\](`)}
}

func writeSARIF(w io.Writer, r *Report, o Options) error {
	run := sarifRun{ColumnKind: "unicodeCodePoints", Results: []sarifResult{}}
	driver := &run.Tool.Driver
	*driver = sarifDriver{Name: "usher", Version: o.Version, InformationURI: "https://github.com/usher-k8s/usher", Rules: []sarifRule{}}
	listed := map[string]bool{}
	invocation := sarifInvocation{Successful: len(r.Errors) == 0}
	for _, f := range r.findings() {
		// Code scanning refuses a whole file over one result that has no location.
		if f.File == "" && f.subject == "" {
			invocation.Notifications = append(invocation.Notifications, sarifNotification{sarifLevels[f.level], sarifMessage(f.message)})
			continue
		}
		if !listed[f.rule] {
			listed[f.rule], driver.Rules = true, append(driver.Rules, sarifRule{f.rule, sarifText{f.rule}})
		}
		run.Results = append(run.Results, sarifResult{f.rule, sarifLevels[f.level], sarifMessage(f.text()), sarifLocations(&f)})
	}
	for _, skip := range r.Skipped {
		invocation.Notifications = append(invocation.Notifications, sarifNotification{"note", sarifMessage(skip.File + ": skipped: " + skip.Reason)})
	}
	run.Invocations = []sarifInvocation{invocation}
	return encodeJSON(w, sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}})
}

func sarifLocations(f *finding) []sarifLocation {
	var location sarifLocation
	if f.File != "" {
		uri := url.URL{Path: f.File}
		if filepath.IsAbs(f.File) {
			uri = url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(f.File, "/")}
		}
		location.Physical.Artifact.URI = uri.String()
		location.Physical.Region = sarifRegion{f.Line, f.Column}
	}
	if f.subject != "" {
		location.Logical = []sarifName{{f.subject}}
	}
	return []sarifLocation{location}
}
