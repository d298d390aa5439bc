package report

import (
	"encoding/json"
	"io"
	"slices"
)

// JSON is the json format. Programs are written against it: add to it, but change nothing.
type JSON struct {
	Version     int               `json:"version"`
	Results     []JSONResult      `json:"results"`
	Skipped     []JSONSkip        `json:"skipped"`
	Budgets     []JSONBudget      `json:"budgets,omitempty"`
	BudgetHours []JSONBudgetHours `json:"budgetHours,omitempty"`
	Errors      []string          `json:"errors,omitempty"`
	Notes       []string          `json:"notes,omitempty"`
	Summary     JSONSummary       `json:"summary"`
	// Base is present with a base revision, and Policies with explanations.
	Base     *JSONChange    `json:"base,omitempty"`
	Policies []ListedPolicy `json:"policies,omitempty"`
}

// JSONSummary has the totals of a run. Objects is the sum of Admitted, Denied and Undecided.
type JSONSummary struct {
	Objects    int `json:"objects"`
	Admitted   int `json:"admitted"`
	Denied     int `json:"denied"`
	Undecided  int `json:"undecided"`
	Warnings   int `json:"warnings"`
	Waivers    int `json:"waivers"`
	ReadErrors int `json:"readErrors"`
	Skipped    int `json:"skipped"`
	Targets    int `json:"targets"`
	Policies   int `json:"policies"`
}

// JSONResult is a Result.
type JSONResult struct {
	File       string          `json:"file"`
	Line       int             `json:"line"`
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Namespace  string          `json:"namespace"`
	Name       string          `json:"name"`
	Allowed    bool            `json:"allowed"`
	Warnings   []string        `json:"warnings"`
	Undecided  []string        `json:"undecided"`
	Violations []JSONViolation `json:"violations"`
	Target     string          `json:"target"`
	Waived     []JSONWaiver    `json:"waived"`

	Change      ObjectChange `json:"change,omitempty"`
	OldFindings int          `json:"oldFindings,omitempty"`
	Explanation *Explanation `json:"explanation,omitempty"`
}

// JSONWaiver is a Waiver.
type JSONWaiver struct {
	Exception string `json:"exception"`
	Policy    string `json:"policy"`
	Rule      string `json:"rule"`
}

// JSONViolation is a Violation. A budget's has Budget in place of Policy.
type JSONViolation struct {
	Policy    *string `json:"policy,omitempty"`
	Budget    string  `json:"budget,omitempty"`
	Rule      string  `json:"rule"`
	Action    string  `json:"action"`
	Message   string  `json:"message"`
	FieldPath string  `json:"fieldPath"`
	// File is set when it is not the result's, as for a field that a Kustomize patch sets.
	File string `json:"file,omitempty"`
	Line int    `json:"line"`
}

// JSONBudget is one limit of a budget, before and after the input. Amounts are Kubernetes quantities.
type JSONBudget struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	Before   string `json:"before"`
	After    string `json:"after"`
	Refused  string `json:"refused"`
	Limit    string `json:"limit"`
	Target   string `json:"target,omitempty"`
}

// JSONBudgetHours is one limit on hours, and what the input would spend of it in a period.
type JSONBudgetHours struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	Period   string `json:"period"`
	Before   string `json:"before"`
	After    string `json:"after"`
	PerHour  string `json:"perHour"`
	Limit    string `json:"limit"`
	Target   string `json:"target,omitempty"`
}

// JSONSkip is a path that was left out.
type JSONSkip struct {
	File   string `json:"file"`
	Reason string `json:"reason"`
}

func writeJSON(w io.Writer, r *Report, _ Options) error {
	document := JSON{Version: 1, Results: []JSONResult{}, Skipped: []JSONSkip{}, Errors: r.Errors, Notes: r.Notes, Summary: r.totals()}
	document.Base, document.Policies = r.jsonChange(), r.Policies
	for i := range r.Results {
		document.Results = append(document.Results, r.jsonResult(&r.Results[i]))
	}
	for _, skip := range r.Skipped {
		document.Skipped = append(document.Skipped, JSONSkip{File: skip.File, Reason: skip.Reason})
	}
	for _, l := range r.Budgets {
		if l.Period != "" {
			document.BudgetHours = append(document.BudgetHours,
				JSONBudgetHours{l.Budget, string(l.Resource), string(l.Period), l.Before.String(), l.After.String(), l.PerHour.String(), l.Limit.String(), l.Target})
			continue
		}
		document.Budgets = append(document.Budgets,
			JSONBudget{l.Budget, string(l.Resource), l.Before.String(), l.After.String(), l.Refused.String(), l.Limit.String(), l.Target})
	}
	return encodeJSON(w, document)
}

func (r *Report) jsonResult(result *Result) JSONResult {
	waived := make([]JSONWaiver, len(result.Waived))
	for i, waiver := range result.Waived {
		waived[i] = JSONWaiver(waiver)
	}
	return JSONResult{
		File: result.File, Line: result.Line,
		APIVersion: result.APIVersion, Kind: result.Kind, Namespace: result.Namespace, Name: result.Name,
		Allowed:    r.OutcomeOf(result) == Admitted,
		Warnings:   append([]string{}, result.Warnings...),
		Undecided:  append([]string{}, slices.Concat(result.Undecided, r.Errors)...),
		Violations: jsonViolations(result),
		Target:     result.Target, Waived: waived,
		Change: result.Change, OldFindings: result.Old, Explanation: result.Explanation,
	}
}

func jsonViolations(result *Result) []JSONViolation {
	violations := make([]JSONViolation, len(result.Violations))
	for i, v := range result.Violations {
		violations[i] = JSONViolation{
			Budget: v.Budget, Rule: v.Rule, Action: string(v.Action), Message: v.Message, FieldPath: v.FieldPath, Line: v.Line,
		}
		if v.Budget == "" {
			violations[i].Policy = &v.Policy
		}
		if v.File != result.File {
			violations[i].File = v.File
		}
	}
	return violations
}

func encodeJSON(w io.Writer, document any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}
