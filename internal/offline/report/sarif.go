package report

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/text/clip"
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
		FullDescription  sarifText `json:"fullDescription"`
		Help             sarifText `json:"help"`
		HelpURI          string    `json:"helpUri"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifResult struct {
		RuleID       string            `json:"ruleId"`
		Level        string            `json:"level"`
		Message      sarifText         `json:"message"`
		Locations    []sarifLocation   `json:"locations"`
		Fingerprints sarifFingerprints `json:"partialFingerprints"`
	}
	sarifFingerprints struct {
		// Primary is the only one that GitHub reads.
		Primary string `json:"primaryLocationLineHash"`
	}
	sarifLocation struct {
		Physical sarifPhysicalLocation `json:"physicalLocation"`
		Logical  []sarifName           `json:"logicalLocations,omitempty"`
	}
	sarifPhysicalLocation struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region sarifRegion `json:"region"`
	}
	sarifRegion struct {
		StartLine   int `json:"startLine"`
		StartColumn int `json:"startColumn,omitempty"`
	}
	sarifName struct {
		Name string `json:"fullyQualifiedName"`
	}
)

// GitHub refuses a whole file that has more than 25,000 results, or 10 MB after gzip.
const (
	sarifMaxResults = 25_000
	// sarifMaxText bounds the results' own text, before gzip. What is the same in each result takes next to nothing after it.
	sarifMaxText          = 8 << 20
	sarifMaxMessage       = 1_000
	sarifMaxNotifications = 1_000
)

var sarifLevels = map[level]string{
	levelDenied: "error", levelUndecided: "error", levelWarning: "warning", levelAudit: "note", levelWaived: "note", levelNote: "note",
	levelLifted: "warning", levelRules: "warning",
}

var sarifLink = regexp.MustCompile(`(\\*)\]\(`)

// sarifMessage keeps users' text from being read as an embedded link.
func sarifMessage(text string) sarifText {
	return sarifText{sarifLink.ReplaceAllString(clip.Middle(sarifMaxMessage, text), `$1$1\](`)}
}

func writeSARIF(w io.Writer, r *Report, o Options) error {
	run := sarifRun{ColumnKind: "unicodeCodePoints", Results: []sarifResult{}}
	run.Tool.Driver = sarifDriver{Name: "usher", Version: o.Version, InformationURI: homePage, Rules: []sarifRule{}}
	notifications := []sarifNotification{{"note", sarifMessage(r.summary())}}
	var alerts []finding
	for _, f := range bySeverity(r.findings()) {
		switch f.level {
		case levelNote:
			notifications = append(notifications, sarifNotification{"note", sarifMessage(f.message)})
		case levelWaived:
			// GitHub ignores a result's suppressions, and would raise an alert.
			notifications = append(notifications, sarifNotification{"note", sarifMessage(Position(f.Location) + ": waived: " + f.text())})
		default:
			f.Location = r.placeOf(&f)
			f.File = o.repositoryPath(f.File)
			alerts = append(alerts, f)
		}
	}
	for _, skip := range r.Skipped {
		notifications = append(notifications, sarifNotification{"note", sarifMessage(skip.File + ": skipped: " + skip.Reason)})
	}
	run.addResults(alerts)
	kept := min(len(notifications), sarifMaxNotifications)
	if len(run.Results) < len(alerts) || kept < len(notifications) {
		message := fmt.Sprintf("%d results and %d notifications are left out to fit GitHub's limits; -o json has them all",
			len(alerts)-len(run.Results), len(notifications)-kept)
		notifications = append(notifications[:kept], sarifNotification{"warning", sarifMessage(message)})
	}
	// GitHub refuses a run that says it failed. What kept this one from a verdict is among the results.
	run.Invocations = []sarifInvocation{{Successful: true, Notifications: notifications}}
	return encodeJSON(w, sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}})
}

// addResults adds findings, with their rules, for as long as they fit.
func (run *sarifRun) addResults(alerts []finding) {
	listed, repeats, size := map[string]bool{}, map[string]int{}, 0
	for _, f := range alerts[:min(len(alerts), sarifMaxResults)] {
		identity := fingerprint(&f)
		repeats[identity]++
		result := sarifResult{
			RuleID: sarifRuleID(f.rule), Level: sarifLevels[f.level], Message: sarifMessage(cmp.Or(f.text(), f.rule)),
			Locations: sarifLocations(&f), Fingerprints: sarifFingerprints{fmt.Sprintf("%s:%d", identity, repeats[identity])},
		}
		if size += len(result.RuleID) + len(result.Message.Text) + len(f.File) + len(f.subject) + len(identity); size > sarifMaxText {
			return
		}
		run.Results = append(run.Results, result)
		if !listed[f.rule] {
			listed[f.rule], run.Tool.Driver.Rules = true, append(run.Tool.Driver.Rules, sarifRuleOf(result.RuleID))
		}
	}
}

var digits = regexp.MustCompile(`\d+`)

// fingerprint identifies a finding by what stays when lines move, an amount changes or a target is added.
func fingerprint(f *finding) string {
	subject := f.subject
	if _, name, namespaced := strings.Cut(subject, "/"); namespaced && len(f.targets) > 0 {
		subject = f.kind + " " + name
	}
	what := f.field
	if what == "" {
		what = digits.ReplaceAllString(f.message, "")
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{f.rule, f.File, subject, what})))
}

var leadingPosition = regexp.MustCompile(`^(.+?):(\d+):(\d+): `)

// placeOf gives a finding a file, as GitHub refuses a whole log over one result without. An error of the
// run goes to the position that it starts with, or else to the first file.
func (r *Report) placeOf(f *finding) yamldoc.Location {
	if f.File != "" {
		return f.Location
	}
	if f.subject == "" {
		if match := leadingPosition.FindStringSubmatch(f.message); match != nil {
			// A number that is out of range comes back as the nearest.
			line, _ := strconv.ParseInt(match[2], 10, 32)
			column, _ := strconv.ParseInt(match[3], 10, 32)
			return yamldoc.Location{File: match[1], Line: int(line), Column: int(column)}
		}
		if len(r.Results) > 0 && r.Results[0].File != "" {
			return yamldoc.Location{File: r.Results[0].File}
		}
		return yamldoc.Location{File: "usher"}
	}
	return yamldoc.Location{File: "cluster"}
}

func sarifLocations(f *finding) []sarifLocation {
	uri := url.URL{Path: f.File}
	if filepath.IsAbs(f.File) {
		uri = url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(f.File, "/")}
	}
	var location sarifLocation
	location.Physical.Artifact.URI = uri.String()
	location.Physical.Region = sarifRegion{max(f.Line, 1), f.Column}
	if f.subject != "" {
		location.Logical = []sarifName{{clip.To(sarifMaxMessage, f.subject)}}
	}
	return []sarifLocation{location}
}
