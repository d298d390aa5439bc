package main

import "testing"

func native(kind, resources, spec, binding string) string {
	const version = "admissionregistration.k8s.io/v1"
	policy := object(version, kind+"AdmissionPolicy", "name: native",
		`spec: {matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: [`+resources+`]}]}, `+spec+"}")
	if binding == "" {
		return policy
	}
	return policy + object(version, kind+"AdmissionPolicyBinding", "name: bound", "spec: {policyName: native, "+binding+"}")
}

func TestCheckRunsNativePolicies(t *testing.T) {
	const (
		refuse, deny = "validations: [{expression: 'false'}]", "validationActions: [Deny]"
		byParam      = "paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: object.metadata.name == params.data.name}]"
		paramRef     = ", paramRef: {name: wanted, namespace: default, parameterNotFoundAction: "
		denied       = "default/a: Deny native/validations[0]@2"
	)
	with := func(policies string) files { return files{"p.yaml": policies, "-": configMap("name: a", "")} }
	cases := []checkCase{
		{name: "Deny", files: with(native("Validating", "configmaps", refuse, deny)), status: 1, want: []string{denied}},
		{name: "Warn", files: with(native("Validating", "configmaps", refuse, "validationActions: [Warn]")), want: []string{"default/a: ok, Warn native/validations[0]@2"}},
		{name: "no binding", files: with(native("Validating", "configmaps", refuse, "")), status: 2, want: []string{"default/a: undecided"}, says: []string{"no binding names it"}},
		{
			name: "a binding narrows", want: []string{"default/a: ok"},
			files: with(native("Validating", "configmaps", refuse, deny+", matchResources: {objectSelector: {matchLabels: {a: b}}}")),
		},
		{
			name: "a parameter", status: 1, want: []string{denied},
			files: with(native("Validating", "configmaps", byParam, deny+paramRef+"Deny}") + configMap("name: wanted", "name: b")),
		},
		{name: "an optional parameter", files: with(native("Validating", "configmaps", byParam, deny+paramRef+"Allow}")), want: []string{"default/a: ok"}},
		{
			name: "a missing parameter refuses even under Warn", status: 1, want: []string{"default/a: Deny native@2"},
			files: with(native("Validating", "configmaps", byParam, "validationActions: [Warn]"+paramRef+"Deny}")),
		},
		{
			name: "kube-system is not exempt", status: 1, want: []string{"kube-system/a: Deny native/validations[0]@2"},
			files: files{"p.yaml": native("Validating", "configmaps", refuse, deny), "-": configMap("name: a, namespace: kube-system", "")},
		},
		{
			name: "a webhook configuration is not exempt", status: 1, want: []string{"a: Deny native/validations[0]@2"},
			files: files{"p.yaml": native("Validating", "'*'", refuse, deny), "-": object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "name: a", "")},
		},
		{
			name: "native policies are exempt", want: []string{"native: ok", "bound: ok"},
			files: files{"p.yaml": native("Validating", "'*'", refuse, deny), "-": native("Validating", "'*'", refuse, deny)},
		},
		{
			name: "only a Policy looks inside a Work", status: 1, want: []string{"default/w: Deny a/rule@3"},
			files: files{
				"p.yaml": native("Validating", "pods", refuse, deny) + policyFor("a", "pods", "podTemplates: Ignore", rule("false")) +
					object("usher.dev/v1alpha1", "MemberCluster", "name: east", "spec: {kubeconfigSecretRef: {name: east}, namespaceSelector: {}}"),
				"-": object("usher.dev/v1alpha1", "Work", "name: w", `spec: {cluster: east, manifests: [
  {apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}]}`),
			},
		},
		{
			name: "a native mutation comes before a Policy's default", want: []string{"default/a: ok"},
			files: with(native("Mutating", "configmaps", `reinvocationPolicy: Never,
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'by': 'native'}}"}}]`, "matchResources: {}") +
				policyFor("a", "configmaps", "defaults: [{path: data.copy, expression: object.data.by}]", rule("object.data.copy == 'native'"))),
		},
	}
	for i := range cases {
		cases[i].args = "-p p.yaml -"
	}
	runCheckCases(t, cases)
}
