package policytest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report/junit"
)

// Options configures a run.
type Options struct {
	Settings review.Settings
	// Renderers build the folders that a test lists under policies.
	Renderers []manifest.Renderer
	// Only, if set, selects tests by their names. The Outcome then lists no rule as untested.
	Only *regexp.Regexp
}

type runner struct {
	Options
	Outcome
	// broken says for each rule whether a test broke it.
	broken map[string]bool
}

// Run runs the tests in files, and in the test files under folders.
func Run(ctx context.Context, paths []string, o Options) (*Outcome, error) {
	files, err := findFiles(paths)
	if err != nil {
		return nil, err
	}
	r := &runner{Options: o, broken: map[string]bool{}}
	for _, file := range files {
		if err := r.runFile(ctx, file); err != nil {
			r.Errors = append(r.Errors, fmt.Sprintf("%s: %v", file, err))
			r.cases = append(r.cases, junit.Case{Name: "read", Class: file, File: file, Error: &junit.Message{Summary: "could not be used", Text: err.Error()}})
		}
	}
	if o.Only == nil {
		maps.DeleteFunc(r.broken, func(_ string, broken bool) bool { return broken })
		r.Untested = slices.Sorted(maps.Keys(r.broken))
	} else if len(r.cases) == 0 {
		return nil, fmt.Errorf("no test's name matches %q; correct --run, which is a regular expression", o.Only)
	}
	return &r.Outcome, ctx.Err()
}

// loadedSuite is what the tests of one file share.
type loadedSuite struct {
	objects  *objectReader
	options  check.Options
	policies *policy.Set
}

func (r *runner) runFile(ctx context.Context, file string) error {
	s, err := readSuite(file)
	if err != nil {
		return err
	}
	tests := slices.DeleteFunc(s.Tests, func(t testCase) bool { return r.Only != nil && !r.Only.MatchString(t.Name) })
	if len(tests) == 0 {
		return nil
	}
	loaded, err := r.load(ctx, file, s)
	if err != nil {
		return err
	}
	for i := range tests {
		diff, err := r.runTest(ctx, &tests[i], loaded)
		if err != nil {
			return fmt.Errorf("test %q: %w", tests[i].Name, err)
		}
		r.add(file, tests[i].Name, diff)
	}
	return nil
}

func (r *runner) load(ctx context.Context, file string, s *suite) (*loadedSuite, error) {
	objects := newObjectReader(file)
	shared, err := s.context(ctx, file, objects, r.Renderers)
	if err != nil {
		return nil, err
	}
	options := check.Options{Settings: r.Settings, Context: latest(shared), Compiled: &check.Compiled{}, KeepObjects: true, NothingElseExists: true}
	policies, err := check.Policies(ctx, options)
	if err != nil {
		return nil, err
	}
	if len(policies.All()) == 0 && !slices.ContainsFunc(shared, isBudget) {
		return nil, errors.New("tests no policy; list the files that hold them under policies")
	}
	for _, p := range policies.All() {
		for _, rule := range p.Rules() {
			if id := p.Name + "/" + rule; !r.broken[id] {
				r.broken[id] = false
			}
		}
	}
	return &loadedSuite{objects, options, policies}, nil
}

func isBudget(entry manifest.Entry) bool {
	return entry.Object != nil && entry.Object.APIVersion == v1alpha1.GroupVersion.String() && entry.Object.Kind == "Budget"
}

// runTest returns the lines of a Failure's diff, or none if the test passes.
func (r *runner) runTest(ctx context.Context, test *testCase, s *loadedSuite) ([]string, error) {
	request, err := test.request(s.objects, s.options)
	if err != nil {
		return nil, err
	}
	expected, err := s.objects.one("expect.object", test.Expect.Object)
	if err != nil {
		return nil, err
	}
	answer, err := request.judge(ctx)
	if err != nil {
		return nil, err
	}
	for _, v := range answer.Violations {
		if !v.Failed {
			r.broken[v.Policy+"/"+v.Rule] = true
		}
	}
	annotationDiff, err := test.Expect.compareAnnotations(answer.Annotations, s.policies)
	if err != nil {
		return nil, err
	}
	var objectDiff []string
	if expected != nil {
		if objectDiff, err = request.compareObject(ctx, expected, answer); err != nil {
			return nil, err
		}
	}
	diff := slices.Concat(test.Expect.compare(request.subject.JSON, answer.Result), annotationDiff, objectDiff)
	if len(diff) == 0 {
		return nil, nil
	}
	return append(diff, explain(answer.Result)...), nil
}
