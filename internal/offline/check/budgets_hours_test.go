package check

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// oneFile is a change to an input that has no folders.
type oneFile struct{ Files }

func (oneFile) Has(string) bool     { return true }
func (oneFile) Differs(string) bool { return true }

// hoursStory tells which objects are denied, and what the JSON output says of each limit on hours.
func hoursStory(t *testing.T, context, base, input string) (story []string) {
	t.Helper()
	read := func(text string) *manifest.Input {
		input, err := manifest.Read(t.Context(), []string{"-"}, manifest.Options{Stdin: strings.NewReader(text)})
		if err != nil {
			t.Fatal(err)
		}
		return input
	}
	options := func() Options {
		return Options{Settings: review.Settings{Kinds: rules.List(rules.Options{Features: rules.AllFeatures})}, Context: read(budgetContext + context).Entries}
	}
	result, err := Run(t.Context(), read(input), options())
	if base != "" {
		result, err = RunChange(t.Context(), read(input), options(), &Base{Input: read(base), Options: options(), Files: oneFile{}})
	}
	if err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	var document report.JSON
	if err := report.Write(&output, "json", result, report.Options{}); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(output.String()), &document); err != nil {
		t.Fatal(err)
	}
	for _, r := range document.Results {
		for _, v := range r.Violations {
			story = append(story, fmt.Sprintf("%s: %s by %s", r.Name, v.Action, v.Budget))
		}
		story = append(story, r.Undecided...)
	}
	for _, h := range document.BudgetHours {
		story = append(story, fmt.Sprintf("%s to %s of %s a %s, and %s an hour", h.Before, h.After, h.Limit, h.Period, h.PerHour))
	}
	return append(story, document.Errors...)
}

// farFromMidnight returns a zone in which it is between 10 and 11 in the morning, so that no period ends during a test.
func farFromMidnight() *time.Location {
	offset := (10-time.Now().UTC().Hour()+36)%24 - 12
	zone, _ := budget.LoadZone(fmt.Sprintf("Etc/GMT%+d", -offset))
	return zone
}

func TestWhatTheInputWouldSpend(t *testing.T) {
	const gpu = "nvidia.com/gpu"
	zone := farFromMidnight()
	allowance := func(period, limits string) string {
		return budgetYAML("a", fmt.Sprintf("hours: {%s timeZone: %s, limits: {%s}}", period, zone, limits))
	}
	month := allowance("", gpu+": 5k")
	spent := func(hours string, at time.Time) string {
		since, until := budget.PeriodAt(v1alpha1.PeriodDay, at.In(zone))
		return strings.TrimSuffix(allowance("period: Day,", gpu+": 100"), "}\n") +
			fmt.Sprintf(", status: {hours: {since: %q, until: %q, used: {%s: %s}}}}\n", since.Format(time.RFC3339), until.Format(time.RFC3339), gpu, hours)
	}
	deployment := func(replicas int, limits string) string {
		return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: serve}, spec: {replicas: %d, selector: {matchLabels: {a: b}},
 template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a, resources: {limits: {%s}}}]}}}}
`, replicas, limits)
	}
	serve := func(replicas int) string { return deployment(replicas, gpu+": 1") }
	job := func(spec string) string {
		return `---
{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {parallelism: 2, ` + spec + `
 template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 4}}}]}}}}
`
	}
	twoHours := job("activeDeadlineSeconds: 7200,")
	const proxy = "---\n{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: p}}\n"

	for name, test := range map[string]struct{ context, base, input, want string }{
		"what lasts counts for a whole period": {month, "", serve(2), "0 to 1460 of 5k a Month, and 0 an hour"},
		"a week":                               {allowance("period: Week,", gpu+": 5k"), "", serve(2), "0 to 336 of 5k a Week, and 0 an hour"},
		"a proxy lasts":                        {allowance("", "usher.dev/proxies: 1k"), "", proxy, "0 to 730 of 1k a Month, and 0 an hour"},
		"a stated length":                      {month, "", twoHours, "0 to 16 of 5k a Month, and 0 an hour"},
		"no stated length":                     {month, "", job(""), "0 to 0 of 5k a Month, and 8 an hour"},
		"a suspended Job":                      {month, "", job("suspend: true,"), "0 to 0 of 5k a Month, and 0 an hour"},
		"a Job that cannot finish":             {allowance("", gpu+": 15"), "", twoHours, "train: Deny by a; 0 to 0 of 15 a Month, and 0 an hour"},
		"a fraction gains no hour":             {allowance("", "cpu: 1k"), "", deployment(11, "cpu: 100m"), "0 to 803 of 1k a Month, and 0 an hour"},
		"memory":                               {allowance("", "memory: 1Ti"), "", deployment(1, "memory: 1Gi"), "0 to 730Gi of 1Ti a Month, and 0 an hour"},

		"a status is the start":           {spent("40", time.Now()), "", twoHours, "40 to 56 of 100 a Day, and 0 an hour"},
		"a status leaves the day's rest":  {spent("40", time.Now()), "", serve(1), "40 to 54 of 100 a Day, and 0 an hour"},
		"a status of another period":      {spent("100", time.Now().AddDate(0, 0, -1)), "", twoHours, "0 to 16 of 100 a Day, and 0 an hour"},
		"a status with no hours left":     {spent("100", time.Now()), "", serve(1), "serve: Deny by a; 100 to 100 of 100 a Day, and 0 an hour"},
		"nearly spent is not shown spent": {spent("99500m", time.Now()), "", twoHours, "train: Deny by a; 99 to 99 of 100 a Day, and 0 an hour"},

		"the input lowers the allowance": {month, "", allowance("period: Month,", gpu+": 15") + twoHours, "train: Deny by a; 0 to 0 of 15 a Month, and 0 an hour"},
		"the input cannot raise it":      {allowance("", gpu+": 15"), "", month + twoHours, "train: Deny by a; 0 to 0 of 15 a Month, and 0 an hour"},

		"a change that scales up":           {month, serve(2), serve(3), "1460 to 2190 of 5k a Month, and 0 an hour"},
		"a change that scales down":         {month, serve(2), serve(1), "1460 to 730 of 5k a Month, and 0 an hour"},
		"a change that adds a Job":          {month, serve(2), serve(2) + twoHours, "1460 to 1476 of 5k a Month, and 0 an hour"},
		"a change that leaves a Job":        {month, twoHours, twoHours + serve(1), "16 to 746 of 5k a Month, and 0 an hour"},
		"a change that adds the allowance":  {"", serve(2), month + serve(2), "0 to 1460 of 5k a Month, and 0 an hour"},
		"a change keeps what runs if spent": {spent("100", time.Now()), serve(1), strings.Replace(serve(1), "image: a", "image: b", 1), "114 to 114 of 100 a Day, and 0 an hour"},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, strings.Join(hoursStory(t, test.context, test.base, test.input), "; ")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
