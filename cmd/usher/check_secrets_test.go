package main

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/offline/report"
)

func TestCheckPrintsNoSecretValue(t *testing.T) {
	const value = "correct-horse"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	secret := func(rest string) string { return object("v1", "Secret", "name: login", rest) }
	plain := secret("stringData: {password: " + value + "}")
	quoting := func(resources, expression string, more ...string) string {
		return policyFor("nosy", resources, append(more, `validations: [{expression: "false", fieldPath: data, messageExpression: "`+expression+`"}]`)...)
	}
	recorded := object("v1", "Secret",
		`name: login, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"stringData": {"password": "`+value+`"}}'}`, "")
	for name, c := range map[string]struct {
		input  string
		status int
	}{
		"admitted":              {plain, 0},
		"in a source line":      {plain + policyFor("nosy", "secrets", rule("false")), 1},
		"quoted by a policy":    {plain + quoting("secrets", "'it is ' + object.data.password"), 1},
		"in an error":           {plain + policyFor("nosy", "secrets", rule("{'a': true}[object.data.password]")), 1},
		"in a skipped rule":     {plain + policyFor("nosy", "secrets", rule("{'a': true}[object.data.password]"), "failurePolicy: Ignore"), 0},
		"not base64":            {secret("data: {password: " + value + "}"), 1},
		"in a misspelt field":   {secret("stringdata: {password: " + value + "}"), 1},
		"of the wrong type":     {secret("stringData: " + value), 1},
		"in a broken document":  {secret("stringData: {password: " + value), 2},
		"in kubectl's record":   {recorded + quoting("secrets", "object.metadata.annotations.map(k, object.metadata.annotations[k])[0]"), 1},
		"inside another object": {object("example.com/v1", "Bundle", "name: a", "manifests: ["+strings.TrimSpace(plain[4:])+"]") + policyFor("nosy", "bundles", rule("false")), 1},
		"in a Work": {object("usher.dev/v1alpha1", "Work", "name: a", "spec: {cluster: east, manifests: ["+strings.TrimSpace(plain[4:])+"]}") +
			quoting("secrets", "'it is ' + object.data.password"), 1},
		"as a parameter": {plain + configMap("name: a", "") +
			quoting("configmaps", "params.data.password", "paramKind: {apiVersion: v1, kind: Secret}", "paramRef: {name: login, parameterNotFoundAction: Deny}"), 1},
	} {
		for _, format := range report.FormatNames() {
			t.Run(name+"/"+format, func(t *testing.T) {
				o := usher(t, files{"a.yaml": c.input}, "check a.yaml -o "+format)
				if o.expect(t, c.status); format == "text" && strings.Contains(c.input, "nosy") {
					o.expect(t, c.status, "policy nosy")
				}
				if output := o.stdout + o.stderr; strings.Contains(output, value) || strings.Contains(output, encoded) {
					t.Errorf("the value is in:\n%s", output)
				}
			})
		}
	}
}

// Masking a common word there would garble the message, and tell its reader the Secret's value.
func TestCheckLeavesAloneMessagesThatCannotQuoteASecret(t *testing.T) {
	all := files{"a.yaml": object("v1", "Secret", "name: login", "stringData: {username: postgres}") + configMap("name: postgres", "") +
		policyFor("p", "configmaps", `validations: [{expression: "false", messageExpression: "object.metadata.name + ' is wrong'"}]`)}
	usher(t, all, "check a.yaml").expect(t, 1, "postgres is wrong")
}

func TestCheckJudgesTheMetadataOfAnEncryptedSecret(t *testing.T) {
	const ciphertext = `"ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]"`
	with := func(expression string) files {
		return files{
			"p.yaml": policyFor("p", "secrets", rule(expression)),
			"-":      object("v1", "Secret", "name: login", "data: {password: "+ciphertext+"}, sops: {version: 3.9.0, mac: "+ciphertext+"}"),
		}
	}
	const args = "-p p.yaml -"
	runCheckCases(t, []checkCase{
		{name: "admitted", files: with("object.metadata.name == 'login' && 'password' in object.data"), args: args, want: []string{"default/login: ok"}},
		{name: "denied", files: with("has(object.metadata.labels)"), args: args, status: 1, want: []string{"default/login: Deny p/rule@2"}},
		{name: "a rule on a value", files: with("size(object.data.password) > 8"), args: args, status: 2, want: []string{"default/login: undecided"}, says: []string{"SOPS"}},
	})
}
