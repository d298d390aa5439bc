package policytest

import (
	"context"
	"errors"
	"strings"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Trial runs tests that are not yet in a file, for whoever writes one.
type Trial struct{ options check.Options }

// NewTrial takes what a test file would have under policies and context. The policies must be valid.
func NewTrial(settings review.Settings, shared []manifest.Entry) *Trial {
	return &Trial{check.Options{Settings: settings, Context: latest(shared), Compiled: &check.Compiled{}}}
}

// Observation is what a test came to.
type Observation struct {
	// Verdict is as a test expects it.
	Verdict    string
	Violations []report.Violation
	Undecided  []string
	// ObjectDiff is how the admitted object differs from expect.object, or "".
	ObjectDiff string
}

// Observe runs one entry of tests, given in JSON. Of its expectations, only the object is compared.
func (t *Trial) Observe(ctx context.Context, data []byte) (*Observation, error) {
	test, objects := &testCase{}, newObjectReader("")
	if err := decodeStrictly(data, test); err != nil {
		return nil, err
	}
	if err := test.validateObjects(); err != nil {
		return nil, err
	}
	request, requestErr := test.request(objects, t.options)
	expected, expectedErr := objects.one("expect.object", test.Expect.Object)
	if err := errors.Join(requestErr, expectedErr); err != nil {
		return nil, err
	}
	answer, err := request.judge(ctx)
	if err != nil {
		return nil, err
	}
	var diff []string
	if expected != nil {
		diff, err = request.compareObject(ctx, expected, answer)
	}
	return &Observation{verdictOf(answer.Result), answer.Violations, answer.Undecided, strings.Join(diff, ", ")}, err
}
