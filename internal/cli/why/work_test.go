package why

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestWhatAWorkWaitsFor(t *testing.T) {
	for status, want := range map[string]string{
		"": "it has no member yet [Usher ]",
		"conditions: [{type: Ready, status: 'False', reason: NotPlaced}]":                                         "it has no member yet [Placement ]",
		"cluster: east, health: Unhealthy, conditions: [{type: Ready, status: 'False', reason: Refused}]":         "it is Unhealthy on east [Member east]",
		"cluster: east, health: Progressing, conditions: [{type: Ready, status: 'False', reason: Progressing}]":   "it is Progressing on east [Member east]",
		"cluster: east, health: Failed, conditions: [{type: Ready, status: 'False', reason: Failed, message: m}]": "it is Failed on east: m []",
	} {
		var w v1alpha1.Work
		if err := yaml.UnmarshalStrict([]byte("status: {"+status+"}"), &w); err != nil {
			t.Fatal(err)
		}
		q := &inquiry{answer: &Answer{}}
		q.explainWork(&w)
		var waits []string
		for _, wait := range q.answer.Waits {
			waits = append(waits, string(wait.For)+" "+wait.Name)
		}
		if got := fmt.Sprint(q.answer.Summary, " ", waits); got != want {
			t.Errorf("%s: got %q, want %q", status, got, want)
		}
	}
}

func TestAProgressingWorkIsNotSaidToWaitForItsMember(t *testing.T) {
	var w v1alpha1.Work
	if err := yaml.UnmarshalStrict([]byte("status: {cluster: east, conditions: [{type: Ready, status: 'False', reason: Progressing, message: 2 of 2 pods run}]}"), &w); err != nil {
		t.Fatal(err)
	}
	q := &inquiry{answer: &Answer{}}
	if q.explainWork(&w); len(q.answer.Waits) != 1 || q.answer.Waits[0].Message != "its objects are still progressing: 2 of 2 pods run" {
		t.Errorf("got %+v", q.answer.Waits)
	}
}
