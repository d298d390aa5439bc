package rules_test

import "testing"

func TestPolicyExceptionRules(t *testing.T) {
	const future = "expiresAt: '2999-01-01T00:00:00Z', "
	exception := func(spec string) string { return usher("PolicyException", "e", "", spec) }
	stored := list(usher("Policy", "images", "", "validations: [{name: registry, expression: 'true'}]"))
	run(t, map[string]admission{
		"valid, and beyond every policy": {policies: list(refuseAll), stored: stored, object: exception(future + "policy: images, rules: [registry]")},
		"expired, with unknown rules": {
			stored: stored, object: exception("expiresAt: '1999-01-01T00:00:00Z', policy: images, rules: [registy, other]"),
			want: list(
				"warning spec.expiresAt is in the past, so this exception waives nothing",
				`warning spec.rules: Policy images has no rule named "registy"; did you mean "registry"?`,
				`warning spec.rules: Policy images has no rule named "other"`),
		},
		"an unknown policy": {object: exception(future + "policy: images, rules: [r]"), want: list(`warning spec.policy: there is no Policy "images"`)},
		"a misspelt one": {
			policies: list(refuseAll), object: exception(future + "policy: A"), want: list(`warning spec.policy: there is no Policy "A"; did you mean "a"?`),
		},
		"a policy that cannot be read": {
			failing: away("Policy"), object: exception(future + "policy: images"),
			want: list("undecided built-in rules for PolicyException: reading Policy images: the API server is away"),
		},
		"an exception that does not fit its kind": {
			object: exception("policy: [a]"), want: list("undecided built-in rules for PolicyException: the object does not fit its kind: unrecognized type: string"),
		},
	})
}
