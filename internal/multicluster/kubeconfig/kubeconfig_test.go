package kubeconfig

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// secret is valid base64 too. No error may quote it.
const secret = "hunter22"

func file(cluster, user string) string {
	return strings.ReplaceAll(fmt.Sprintf(`
current-context: main
contexts: [{name: main, context: {cluster: main, user: main}}]
clusters: [{name: main, cluster: {%s}}]
users:
- {name: main, user: {%s}}
`, cluster, user), "$", secret)
}

const server, token = "server: 'https://127.0.0.1:6443', ", "token: $, "

func TestInlineDataIsAccepted(t *testing.T) {
	s := &corev1.Secret{Data: map[string][]byte{"kubeconfig": []byte(file(server+"tls-server-name: member", `token: "$\n"`))}}
	config, err := FromSecret(s, v1alpha1.KubeconfigReference{})
	if err != nil || config.Host != "https://127.0.0.1:6443" || config.BearerToken != secret || config.ServerName != "member" {
		t.Errorf("got %v and %v", config, err)
	}
	if _, err := FromSecret(s, v1alpha1.KubeconfigReference{Key: "value"}); err == nil || !strings.Contains(err.Error(), `one of ["kubeconfig"]`) {
		t.Errorf("with the wrong key: %v", err)
	}
}

func TestAnythingElseIsRefused(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{file(server, "exec: {command: $}"), "sets exec"},
		{file(server, token) + "- {name: unused, user: {exec: {command: x}}}", "sets exec"},
		{file(server, "auth-provider: {name: oidc, config: {id-token: $}}"), "sets auth-provider"},
		{file(server, "tokenFile: /$"), "sets tokenFile"},
		{file(server, "client-certificate: /$, client-key: /$"), "client-certificate-data), and sets client-key"},
		{file(server, "username: admin, password: $"), "sets username or password"},
		{file(server, token+"as: admin"), "sets as,"},
		{file(server, token+"as-uid: '1'"), "sets as,"},
		{file(server, token+"as-groups: [admins]"), "sets as,"},
		{file(server, token+"as-user-extra: {a: [b]}"), "sets as,"},
		{file(server+"certificate-authority: /$", token), "sets certificate-authority"},
		{file(server+"proxy-url: 'http://me:$@127.0.0.1'", token), "sets proxy-url"},
		{file(server+"insecure-skip-tls-verify: true", token), "sets insecure-skip-tls-verify"},
		{file("server: 'http://127.0.0.1'", token), "needs a server"},
		{file("server: 'https://me:$@127.0.0.1'", token), "needs a server"},
		{file("server: 'https://127.0.0.1?token=$'", token), "needs a server"},
		{file(server+"certificate-authority-data: $", token), "no certificate in"},
		{file(server, "client-key-data: $"), "not a pair"},
		{file(server, `token: "$\r\nImpersonate-User: admin"`), "line break"},
		{file(server, ""), "no credentials"},
		{strings.Replace(file(server, token), "user: main", "user: other", 1), "lacks the cluster or the user"},
		{"", "no current context"},
		{"users: " + secret, "does not parse"},
		{file(server, token) + "- {name: main, user: {token: " + secret + "}}", "does not parse"},
	} {
		if _, err := Parse([]byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q and no secret, for:%s", err, c.want, c.text)
		}
	}
}
