package provider

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestSpecNeverPrintsItsPassword(t *testing.T) {
	spec := Spec{Credentials: Credentials{Username: "me", Password: "hunter2"}}
	encoded, err := json.Marshal(spec)
	if err != nil {
		t.Fatal(err)
	}
	if text := fmt.Sprintf("%v %+v %#v %s", spec, spec, spec, encoded); strings.Contains(text, "hunter2") {
		t.Errorf("the password shows in %s", text)
	}
}
