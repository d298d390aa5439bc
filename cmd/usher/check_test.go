package main

import (
	"strings"
	"testing"
)

func TestCheckExitStatus(t *testing.T) {
	with := func(objects string) files { return files{"p.yaml": replicasPolicy, "-": objects} }
	runCheckCases(t, []checkCase{
		{name: "admitted", files: with(deployment("a", 3)), args: "-p p.yaml -", want: []string{"default/a: ok"}},
		{name: "denied", files: with(deployment("a", 4)), args: "-p p.yaml -", status: 1, want: []string{"default/a: Deny replicas/few@5"}},
		{
			name: "an undecided object outweighs a denied one", files: with(deployment("a", 4) + "---\n" + deployment("b", "$N")),
			args: "-p p.yaml -", status: 2, want: []string{"default/a: Deny replicas/few@5", "default/b: undecided"},
		},
		{
			name:  "an object that is both is denied",
			files: files{"p.yaml": replicasPolicy + policyFor("user", "deployments", rule("request.userInfo.username == 'ana'")), "-": deployment("a", 4)},
			args:  "-p p.yaml -", status: 1, want: []string{"default/a: Deny replicas/few@5, undecided"},
		},
		{
			name: "warnings and audits admit",
			files: files{"-": configMap("name: a", ""), "p.yaml": policyFor("audit", "configmaps", rule("false"), "validationActions: [Audit]") +
				policyFor("warn", "configmaps", rule("false"), "validationActions: [Warn]")},
			args: "-p p.yaml -", want: []string{"default/a: ok, Audit audit/rule@2, Warn warn/rule@2"},
		},
		{name: "no objects", files: files{"notes.txt": "hello"}, status: 2, says: []string{"found no Kubernetes objects"}},
		{name: "empty standard input", args: "-", status: 2, says: []string{"found no Kubernetes objects"}},
		{name: "a missing path", files: with(deployment("a", 1)), args: "- gone.yaml", status: 2, want: []string{"default/a: ok", "gone.yaml:0: undecided"}},
		{
			name: "policies that hold nothing", files: files{"p/values.yaml": "a: b", "-": deployment("a", 1)}, args: "-p p -",
			status: 2, want: []string{"default/a: undecided"}, says: []string{"p/values.yaml was skipped"},
		},
		{
			name: "policies that do not compile", files: files{"p.yaml": policyFor("bad", "deployments", rule("1 +")), "-": deployment("a", 1)}, args: "-p p.yaml -",
			status: 2, want: []string{"default/a: undecided"}, says: []string{"p.yaml:8:", "Syntax error"},
		},
	})
}

func TestCheckUsage(t *testing.T) {
	for args, message := range map[string]string{
		"":                              "name a file or a folder",
		"-o xml .":                      "use one of github, json, junit, markdown, sarif, text, yaml",
		"-n Team_A .":                   `--namespace "Team_A"`,
		"-p - -":                        "only once",
		"--as-group dev .":              "needs --as",
		"--context prod .":              "only with --cluster",
		"--cluster --kubeconfig gone .": "loading the kubeconfig",
		"--polices p .":                 "see usher check --help",
	} {
		t.Run(args, func(t *testing.T) { usher(t, nil, "check "+args).expect(t, exitUndecided, message) })
	}
}

func TestCheckTakesTheServersSteps(t *testing.T) {
	with := func(policy, objects string) files { return files{"p.yaml": policy, "-": objects} }
	proxy := func(spec string) string {
		return object("usher.dev/v1alpha1", "Proxy", "name: a", "spec: {mode: External, "+spec+"}")
	}
	const args, endpoint = "-p p.yaml -", "endpoint: {host: proxy.example}"
	runCheckCases(t, []checkCase{
		{
			name: "schema defaults come before mutation", args: args, want: []string{"default/a: ok"},
			files: with(policyFor("p", "proxies", "defaults: [{path: spec.port, value: 1}]", rule("object.spec.port == 3128")), proxy(endpoint)),
		},
		{
			name: "the schema judges what mutation sets", args: args, status: 1, want: []string{"default/a: Deny spec.endpoint.port@2"},
			files: with(policyFor("p", "proxies", "defaults: [{path: spec.endpoint.port, value: 70000}]", rule("false")), proxy(endpoint)),
		},
		{
			name: "built-in rules and policies are reported together", args: args, status: 1, want: []string{"default/a: Deny spec.endpoint@2, Deny p/rule@2"},
			files: with(policyFor("p", "proxies", rule("false")), proxy("")),
		},
		{
			name: "an unknown field", args: "-", status: 1, want: []string{"default/a: Deny spec.replica@5"}, says: []string{`"replicas"`},
			files: files{"-": strings.Replace(deployment("a", 1), "replicas", "replica", 1)},
		},
		{
			name: "the server's defaults", args: args, want: []string{"default/a: ok"},
			files: with(policyFor("p", "deployments", rule("object.spec.template.spec.containers[0].imagePullPolicy == 'Always'")), deployment("a", 1)),
		},
		{
			name: "an exempt namespace", args: "--exempt-namespaces infra " + args, want: []string{"kube-system/a: ok", "infra/a: ok"},
			files: with(policyFor("p", "configmaps", rule("false")), configMap("name: a, namespace: kube-system", "")+configMap("name: a, namespace: infra", "")),
		},
	})
}

func TestCheckUser(t *testing.T) {
	with := func(expression string) files {
		return files{"p.yaml": policyFor("p", "configmaps", rule(expression)), "-": configMap("name: a", "")}
	}
	group := with("'dev' in request.userInfo.groups")
	runCheckCases(t, []checkCase{
		{name: "unknown", files: group, args: "-p p.yaml -", status: 2, want: []string{"default/a: undecided"}, says: []string{"--as"}},
		{name: "outside the group", files: group, args: "--as ana -p p.yaml -", status: 1, want: []string{"default/a: Deny p/rule@2"}},
		{name: "in the group", files: group, args: "--as ana --as-group dev -p p.yaml -", want: []string{"default/a: ok"}},
		{name: "not needed", files: with("request.userInfo.username == 'ana' || request.name == 'a'"), args: "-p p.yaml -", want: []string{"default/a: ok"}},
		{
			name: "the authorizer", files: with("authorizer.path('/').check('get').allowed()"), args: "--as ana -p p.yaml -",
			status: 2, want: []string{"default/a: undecided"}, says: []string{"--cluster"},
		},
	})
}
