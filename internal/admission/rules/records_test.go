package rules_test

import (
	"context"
	"testing"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/test/fixture"
)

// mayUpdateStatus grants that right in one namespace, or in all if that is empty.
func mayUpdateStatus(namespace string) authorizer.UnconditionalAuthorizer {
	return authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if a.GetVerb() == "update" && a.GetSubresource() == "status" && (namespace == "" || a.GetNamespace() == namespace) {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
}

var administrator, tenant = mayUpdateStatus(""), mayUpdateStatus("team")

func TestOnlyAnAdministratorRemovesAProxysFinalizer(t *testing.T) {
	with := func(finalizers, spec string) string {
		return usher("Proxy", "p", "finalizers: ["+finalizers+"]", "provider: pods"+spec)
	}
	const ours = "usher.dev/proxy-instance"
	old, refused := with(ours+", a.b/c", ""), list("Deny metadata.finalizers: only an administrator may remove "+ours+
		"; delete the Proxy, and Usher removes it once nothing is left to clean up")
	run(t, map[string]admission{
		"a tenant cannot":                 {access: tenant, old: old, object: with("a.b/c", ""), want: refused},
		"nor with all the others":         {access: tenant, old: old, object: proxy("provider: pods"), want: refused},
		"but can remove another":          {access: tenant, old: old, object: with(ours, "")},
		"an administrator, past a policy": {access: administrator, policies: list(refuseAll), old: old, object: with("", "")},
		"a tenant's replace keeps it": {
			access: tenant, stored: providers, old: old, object: proxy("provider: pods, port: 80"), mutated: with(ours, ", port: 80"),
			want: list("mutation: warning metadata.finalizers: " + ours + " is kept, since only an administrator may remove it"),
		},
		"and a later webhook cannot undo that": {access: tenant, stored: providers, old: old, object: with("", ", port: 80"), unmutated: true, want: refused},
		"rights that cannot be read": {
			failing: away(fixture.Rights), old: old, object: with("", ""), want: list("undecided the rights of alice: the API server is away"),
		},
		"offline it is left to the cluster": {old: old, object: with("", "")},
	})
}

func TestOnlyAnAdministratorWritesAnOrigin(t *testing.T) {
	with := func(uid string) string {
		return usher("Proxy", "p", annotations(`usher.dev/origin: '{"name": "p", "uids": ["`+uid+`"]}'`), "provider: pods")
	}
	dropped := usher("Proxy", "p", annotations(), "provider: pods")
	leftOut := list(`mutation: warning metadata.annotations['usher.dev/origin']: is left out, since only an administrator may restore it`)
	refused := list(`Deny metadata.annotations['usher.dev/origin']: is Usher's record for backups, which only an administrator may change; leave it out`)
	run(t, map[string]admission{
		"a restore keeps it":            {access: administrator, stored: providers, object: with("a")},
		"a tenant's copy loses it":      {access: tenant, stored: providers, object: with("a"), mutated: dropped, want: leftOut},
		"and so does a file offline":    {stored: providers, object: with("a"), mutated: dropped, want: leftOut},
		"a later webhook cannot add it": {access: tenant, stored: providers, object: with("a"), unmutated: true, want: refused},
		"a tenant cannot add it":        {access: tenant, old: proxy("provider: pods"), object: with("a"), want: refused},
		"nor change it":                 {access: tenant, old: with("a"), object: with("b"), want: refused},
		"a replace keeps it":            {access: tenant, old: with("a"), object: proxy("provider: pods"), mutated: with("a")},
		"no policy stands in Usher's way": {
			access: administrator, policies: list(refuseAll, "defaults: [{path: spec.size, value: large}]"), old: proxy("provider: pods"), object: with("a"),
		},
		"unless more is changed": {access: administrator, policies: list(refuseAll), stored: providers, old: proxy("provider: pods, port: 80"), object: with("a"), want: list(refusedByAll)},
	})
}

func TestARestoreMayComeInAnyOrder(t *testing.T) {
	const (
		finished = `usher.dev/origin: '{"name": "r", "uids": ["old"],
			"ending": {"type": "Failed", "status": "True", "reason": "NoRoom", "lastTransitionTime": "2026-01-01T00:00:00Z"}}'`
		template = "spec.podSets[0].podTemplateRef.name: PodTemplate \"t\" does not exist"
	)
	live := request(annotations(recordOf8), otherClass)
	run(t, map[string]admission{
		"a Proxy before its provider": {
			object: usher("Proxy", "p", "finalizers: [usher.dev/proxy-instance]", "provider: far"),
			want:   list(`warning spec.provider: ProxyProvider "far" does not exist yet; the restored Proxy waits for it`),
		},
		"a Work before its member": {
			object: usher("Work", "w", "finalizers: [usher.dev/work-objects]", "cluster: east"),
			want:   list(`warning spec.cluster: MemberCluster "east" does not exist yet; the restored Work waits for it`),
		},
		"a request before its template is charged": {
			access: administrator, budgets: oneBudget, object: live,
			mutated: request(annotations(recordOf8, `usher.dev/origin: '{"name":"r","awaitsTemplates":true}'`), otherClass),
			want:    list("warning "+template+" yet; the restored request waits for it", "warning not checked without the PodTemplates: the built-in rules on templates"),
			charges: list("commit write provisioningrequests team/r; resources nvidia.com/gpu=8 pods=2; templates t=" + digestOf4),
		},
		"a tenant's is refused": {access: tenant, object: live, want: list("Deny " + template + " in namespace team; apply it before the request")},
		"a finished request is charged nothing": {
			access: administrator, budgets: oneBudget, objection: "full", stored: fourGPUs, object: request(annotations(recordOf8, finished), otherClass),
		},
		"and needs no template": {
			access: administrator, budgets: oneBudget, object: request(annotations(recordOf8, finished), otherClass),
			want: list("warning not checked without the PodTemplates: the built-in rules on templates"),
		},
	})
}
