package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

// evaluate gives the string that an expression gives, or its error.
func evaluate(t *testing.T, expression string) string {
	t.Helper()
	p := fixture.Policy(t, "p", fmt.Sprintf(`{variables: [{name: v, expression: %q}], validations: [{expression: "variables.v == ''", messageExpression: variables.v}]}`, expression))
	return strings.Join(findings(p.Validate(t.Context(), input(fixture.Request(t, aPod, ""), nil))), "")
}

func TestImageReferences(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a1", 32)
	for reference, want := range map[string]string{
		"nginx":                              "index.docker.io|library/nginx|latest|latest||false",
		"docker.io/nginx:1.27":               "index.docker.io|library/nginx|1.27|1.27||false",
		"index.docker.io/bitnami/redis":      "index.docker.io|bitnami/redis|latest|latest||false",
		"registry.example.com:5000":          "index.docker.io|library/registry.example.com|5000|5000||false",
		"registry.example.com:5000/team/app": "registry.example.com:5000|team/app|latest|latest||false",
		"localhost/app:v1":                   "localhost|app|v1|v1||false",
		"[2001:db8::1]:5000/app":             "[2001:db8::1]:5000|app|latest|latest||false",
		"ghcr.io/a/b@" + digest:              "ghcr.io|a/b|" + digest + "||" + digest + "|true",
		"ghcr.io/a/b:latest@" + digest:       "ghcr.io|a/b|" + digest + "||" + digest + "|true",
	} {
		for _, parser := range []string{"image", "parseImageReference"} {
			expression := fmt.Sprintf("[%s('%s')].map(i, [i.registry(), i.repository(), i.identifier(), i.tag(), i.digest(), string(i.containsDigest())].join('|'))[0]", parser, reference)
			if got := evaluate(t, expression); got != want {
				t.Errorf("%s(%s): got %s, want %s", parser, reference, got, want)
			}
		}
	}
	for _, reference := range []string{"", "Nginx", "nginx:", "nginx@sha256:abc", "https://ghcr.io/a", " nginx", strings.Repeat("a", 2000)} {
		if is, tag := evaluate(t, "string(isImage('"+reference+"'))"), evaluate(t, "image('"+reference+"').tag()"); is != "false" || !strings.Contains(tag, "image reference") {
			t.Errorf("%.20q: isImage gives %s, and image %s; want false and an error", reference, is, tag)
		}
	}
}

func TestOtherFunctions(t *testing.T) {
	for expression, want := range map[string]string{
		"string(isImage('nginx') && image('nginx') == image('docker.io/library/nginx:latest'))":                    "true",
		"[parseServiceAccount('system:serviceaccount:ops:deployer')].map(a, a.Namespace + '/' + a.Name)[0]":        "ops/deployer",
		"[parseServiceAccount(request.userInfo.username)].map(a, a.Namespace + '/' + a.Name)[0]":                   "/",
		"dyn(parseServiceAccount('system:serviceaccount:ops:deployer')).Name + dyn(image('ghcr.io/a')).registry()": "deployerghcr.io",
	} {
		if got := evaluate(t, expression); got != want {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
	for _, expression := range []string{"image(dyn(1)).tag()", "dyn('nginx').tag()", "parseServiceAccount(object.metadata).Name"} {
		if got := evaluate(t, expression); !strings.Contains(got, "no such overload") {
			t.Errorf("%s: got %s, want an error about the type", expression, got)
		}
	}
}
