package policytest

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Outcome is the result of running test files.
type Outcome struct {
	Passed   int
	Failures []Failure
	// Errors are about files that could not be used.
	Errors []string
	// Untested are the rules, as policy/rule, that no test breaks.
	Untested []string
}

// Failure is a test whose result was not the expected one.
type Failure struct {
	File, Name string
	// Diff has lines that start with "- " for what was expected, "+ " for what came instead,
	// or two spaces for what explains it.
	Diff []string
}

type runner struct {
	Outcome
	settings  review.Settings
	renderers []manifest.Renderer
	// broken says for each rule whether a test broke it.
	broken map[string]bool
}

// Run runs the tests in files, and in the test files under folders. The renderers build the
// folders that a test lists under policies.
func Run(ctx context.Context, paths []string, settings review.Settings, renderers ...manifest.Renderer) (*Outcome, error) {
	files, err := findFiles(paths)
	if err != nil {
		return nil, err
	}
	r := &runner{settings: settings, renderers: renderers, broken: map[string]bool{}}
	for _, file := range files {
		if err := r.runFile(ctx, file); err != nil {
			r.Errors = append(r.Errors, fmt.Sprintf("%s: %v", file, err))
		}
	}
	maps.DeleteFunc(r.broken, func(_ string, broken bool) bool { return broken })
	r.Untested = slices.Sorted(maps.Keys(r.broken))
	return &r.Outcome, ctx.Err()
}

func (r *runner) runFile(ctx context.Context, file string) error {
	s, err := readSuite(file)
	if err != nil {
		return err
	}
	shared, err := s.context(ctx, file, r.renderers)
	if err != nil {
		return err
	}
	options := check.Options{Settings: r.settings, Context: latest(shared), Compiled: &check.Compiled{}, KeepObjects: true}
	policies, err := check.Policies(ctx, options)
	if err != nil {
		return err
	}
	if len(policies.All()) == 0 && !slices.ContainsFunc(shared, isBudget) {
		return errors.New("tests no policy; list the files that hold them under policies")
	}
	for _, p := range policies.All() {
		for _, rule := range p.Rules() {
			if id := p.Name + "/" + rule; !r.broken[id] {
				r.broken[id] = false
			}
		}
	}
	for i := range s.Tests {
		test := &s.Tests[i]
		result, err := r.judge(ctx, test, options)
		if err != nil {
			return fmt.Errorf("test %q: %w", test.Name, err)
		}
		if diff := test.Expect.compare(test.Object, result); len(diff) > 0 {
			r.Failures = append(r.Failures, Failure{file, test.Name, diff})
		} else {
			r.Passed++
		}
	}
	return nil
}

// latest keeps the last object of each name, so that a test can replace what its suite has.
func latest(entries []manifest.Entry) []manifest.Entry {
	last := map[[3]string]manifest.Entry{}
	for _, entry := range entries {
		last[nameOf(entry)] = entry
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e manifest.Entry) bool { return e.Object != nil && e.Object.Name != "" && last[nameOf(e)] != e })
}

func nameOf(entry manifest.Entry) [3]string {
	o := entry.Object
	if o == nil {
		return [3]string{}
	}
	return [3]string{schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind().String(), cmp.Or(o.Namespace, metav1.NamespaceDefault), o.Name}
}

func isBudget(entry manifest.Entry) bool {
	return entry.Object != nil && entry.Object.APIVersion == v1alpha1.GroupVersion.String() && entry.Object.Kind == "Budget"
}

func (r *runner) judge(ctx context.Context, test *testCase, options check.Options) (*report.Result, error) {
	if test.User != nil {
		options.User = check.User(test.User.Username, test.User.Groups)
	}
	entries := parse("object", test.Object, test.OldObject)
	for _, entry := range entries {
		if entry.Problem != nil {
			return nil, errors.New(entry.Problem.Message)
		}
	}
	switch both := test.Object != nil && test.OldObject != nil; {
	case both && len(entries) == 2:
		options.Replaces = entries[1].Object
	case both || len(entries) != 1:
		return nil, errors.New("object and oldObject each take one Kubernetes object")
	}
	options.Delete = test.Object == nil
	options.Context = latest(slices.Concat(options.Context, parse("context", test.Context...)))
	if entries[0].Object.Kind == "Namespace" {
		// It is judged as the test writes it, and not merged into the context's.
		options.Context = slices.DeleteFunc(options.Context, func(e manifest.Entry) bool { return nameOf(e) == nameOf(entries[0]) })
	}

	found, err := check.Run(ctx, &manifest.Input{Entries: entries[:1]}, options)
	if err != nil {
		return nil, err
	}
	if len(found.Errors) > 0 {
		return nil, errors.New(strings.Join(found.Errors, "; "))
	}
	result := &found.Results[0]
	for _, v := range result.Violations {
		if !v.Failed {
			r.broken[v.Policy+"/"+v.Rule] = true
		}
	}
	return result, nil
}

// Write prints the outcome for people.
func (o *Outcome) Write(w io.Writer, paint terminal.Painter) error {
	out := bufio.NewWriter(w)
	colors := map[byte]terminal.Color{'-': terminal.Green, '+': terminal.Red, ' ': terminal.Faint}
	for _, failure := range o.Failures {
		fmt.Fprintf(out, "%s %s\n", paint.In(terminal.Red, "FAIL"), terminal.Printable(failure.File+": "+failure.Name+" (-expected +got)"))
		for _, line := range failure.Diff {
			fmt.Fprintln(out, "    "+paint.In(colors[line[0]], terminal.Printable(line)))
		}
	}
	for _, message := range o.Errors {
		fmt.Fprintln(out, paint.In(terminal.Red, "ERROR"), terminal.Printable(message))
	}
	if len(o.Untested) > 0 {
		fmt.Fprintln(out, paint.In(terminal.Yellow, "Rules that no test breaks:"))
		for _, rule := range o.Untested {
			fmt.Fprintln(out, "    "+rule)
		}
	}
	fmt.Fprintf(out, "%s: %d passed, %d failed", terminal.Count(o.Passed+len(o.Failures), "test"), o.Passed, len(o.Failures))
	if len(o.Errors) > 0 {
		fmt.Fprintf(out, "; %s could not be used", terminal.Count(len(o.Errors), "file"))
	}
	fmt.Fprintln(out)
	return out.Flush()
}
