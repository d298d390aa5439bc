package importer

import (
	"strings"
	"testing"
)

const noHostPID = "validate: {pattern: {spec: {X(hostPID): null}}}"

func exception(ruleNames, rest string) string {
	return object("kyverno.io/v2", "PolicyException", "name: e, namespace: a", "spec: {exceptions: [{policyName: p, ruleNames: "+ruleNames+"}], "+rest+"}")
}

// matching is a ClusterPolicy that refuses whatever it matches.
func matching(blocks string) []string {
	return list(clusterPolicy("", "{name: r, "+blocks+", validate: {cel: {expressions: [{expression: 'false'}]}}}"))
}

func TestKyvernoMatches(t *testing.T) {
	t.Parallel()
	secret, labelled := object("v1", "Secret", "", ""), configMap("labels: {skip: 'true'}")
	overridden := func(own string) []string {
		return list(clusterPolicy("validationFailureActionOverrides: [{action: Audit, namespaces: [a]}]",
			"{name: r, match: {resources: {kinds: [ConfigMap]}}, validate: {message: 'in {{request.namespace}}', deny: {}, "+own+"}}"))
	}
	checkMeanings(t, map[string]meaning{
		"any": {
			source: matching("match: {any: [{resources: {kinds: [ConfigMap], names: [a*]}}, {resources: {kinds: [v1/Secret], operations: [DELETE]}}]}"),
			passes: list(configMap(""), secret), breaks: list(configMap("name: ab"), deletion(secret)),
		},
		"all": {
			source: matching("match: {all: [{resources: {kinds: [ConfigMap, Namespace]}}, {resources: {namespaces: [team-*]}}]}"),
			passes: list(configMap(""), namespace("")), breaks: list(configMap("namespace: team-a"), namespace("name: team-a")),
		},
		"no update opts out": {
			source: matching("match: {resources: {kinds: [ConfigMap]}}, exclude: {resources: {kinds: [ConfigMap], selector: {matchLabels: {sk*: '?*'}}}}"),
			passes: list(labelled), breaks: list(configMap(""), update(configMap(""), labelled)),
		},
		"a namespace's labels": {
			source:  matching("match: {resources: {kinds: [ConfigMap]}}, exclude: {any: [{resources: {namespaceSelector: {matchLabels: {a: b, c: d}}}}, {resources: {namespaces: [c]}}]}"),
			context: list(namespace("name: a, labels: {a: b, c: d}"), namespace("name: b, labels: {a: b}")),
			passes:  list(configMap("namespace: a"), configMap("namespace: c")), breaks: list(configMap("namespace: b")),
		},
		"a namespaceSelector selects no Namespace": {
			source:  matching("match: {resources: {kinds: [ConfigMap, Namespace], namespaceSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}}}"),
			context: list(namespace("name: b")),
			passes:  list(namespace("")), breaks: list(configMap("namespace: b")), says: list("selects no Namespace"),
		},
		"subjects and roles": {
			source: matching("match: {resources: {kinds: [ConfigMap]}}, exclude: {any: [{subjects: [{kind: ServiceAccount, namespace: a, name: '*'}]}, {clusterRoles: [admin]}]}"),
			context: list(object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: Group, name: ops}]"),
				object("rbac.authorization.k8s.io/v1", "RoleBinding", "", "roleRef: {kind: Role, name: admin}, subjects: [{kind: User, name: bo}]")),
			passes: list(by("username: 'system:serviceaccount:a:b'", configMap("")), by("username: al, groups: [ops]", configMap(""))),
			breaks: list(by("username: bo", configMap(""))),
		},
		"a subresource": {
			source: matching("match: {resources: {kinds: [Pod/exec]}}"), passes: list(pod("", "")),
			breaks: list("{subresource: exec, parent: " + pod("", "") + ", object: {command: [sh]}}"), says: list("operations: [CONNECT]"),
		},
		"a kind with a CRD": {
			source: append(matching("match: {resources: {kinds: [Mouse]}}"), object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: mice.example.com",
				"spec: {group: example.com, scope: Namespaced, names: {kind: Mouse, plural: mice}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}")),
			says: list("resources: [mice]"),
		},
		"a kind without": {source: matching("match: {resources: {kinds: [Mouse]}}"), says: list(`resource name "mouses"`)},
		"a namespaced policy": {
			source: list(object("kyverno.io/v1", "Policy", "name: p, namespace: a", "spec: {rules: [{name: r, match: {resources: {kinds: ['*']}}, validate: {deny: {}}}]}")),
			passes: list(configMap(""), namespace("name: a")), breaks: list(configMap("namespace: a")), says: list("name: a-p", "Audit: "),
		},
		"overrides": {
			source: list(clusterPolicy("validationFailureActionOverrides: [{action: Enforce, namespaces: [dev-1]}, {action: Audit, namespaces: [dev-*]}]", "{name: r, match: {resources: {kinds: [ConfigMap]}}, validate: {message: 'in {{request.namespace}}', deny: {}}}")),
			breaks: list(configMap("namespace: dev-1"), configMap("namespace: dev-2"), configMap("")), says: list("Deny: in dev-1", "Audit: in dev-2", "Deny: in default"),
		},
		"a rule's action comes before the policy's overrides": {
			source: overridden("failureAction: Enforce"), breaks: list(configMap("namespace: a")), says: list("Deny: in a"),
		},
		"a rule's overrides add to the policy's": {
			source: overridden("failureActionOverrides: [{action: Audit, namespaces: [b]}]"),
			breaks: list(configMap("namespace: a"), configMap("namespace: b"), configMap("")), says: list("Audit: in a", "Audit: in b", "Deny: in default"),
		},
	})
}

func TestKyvernoWorkloadsAndExceptions(t *testing.T) {
	t.Parallel()
	const bad = "hostPID: true"
	const celRule = "validations: [{expression: '!has(object.spec.hostPID)'}]"
	const owned = "name: old-1, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: old, uid: u, controller: true}]"
	const kubelet = "username: 'system:node:a', groups: ['system:nodes']"
	replicaSet := func(metadata string) string {
		return strings.Replace(deployment(metadata, bad), "Deployment", "ReplicaSet", 1)
	}
	annotated := func(controllers string) []string {
		return list(strings.Replace(ruleOn("Pod", noHostPID)[0], "name: p", "name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: "+controllers+"}", 1))
	}
	celException := func(spec string) string {
		return object("policies.kyverno.io/v1", "PolicyException", "name: e", "spec: {policyRefs: [{kind: ValidatingPolicy, name: p}], matchConditions: [{name: c, expression: \"object.metadata.name == 'old'\"}], "+spec+"}")
	}
	checkMeanings(t, map[string]meaning{
		"all by default": {source: ruleOn("Pod", noHostPID), breaks: list(pod("", bad), deployment("", bad), cronJob("", bad))},
		"none":           {source: annotated("none"), passes: list(deployment("", bad)), breaks: list(pod("", bad))},
		"some":           {source: annotated("Deployment"), passes: list(cronJob("", bad)), breaks: list(deployment("", bad))},
		"none by name":   {source: ruleOn("Pod", "exclude: {resources: {names: [z]}}, "+noHostPID), passes: list(deployment("", bad))},
		"some, and one by its kind": {
			source: list(strings.Replace(clusterPolicy("", "{name: r, match: {any: [{resources: {kinds: [Pod]}}, {resources: {kinds: [Deployment]}}]}, validate: {pattern: {metadata: {name: z}}}}"),
				"name: p", "name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: Job}", 1)),
			passes: list(cronJob("", "")), breaks: list(deployment("", "")),
		},
		"a rule that is only named as a generated one": {
			source: list(strings.Replace(ruleOn("Pod", noHostPID)[0], "name: r", "name: autogen-r", 1)), passes: list(deployment("", bad)), breaks: list(pod("", bad)),
		},
		"celPreconditions are only for CEL": {source: ruleOn("Pod", "celPreconditions: [{name: c, expression: 'false'}], "+noHostPID), breaks: list(pod("", bad))},
		"a workload's author": {
			source: list(clusterPolicy("", "{name: r, match: {resources: {kinds: [Pod]}, subjects: [{kind: User, name: al}]}, "+noHostPID+"}")),
			passes: list(by("username: bo", deployment("", bad))), breaks: list(by("username: al", deployment("", bad)), by("username: al", cronJob("", bad))),
		},
		"an exception for one rule": {
			source: append(ruleOn("Pod", noHostPID), exception("[r]", "match: {resources: {kinds: [Pod, Deployment], names: [old*]}}")),
			passes: list(pod("name: old", bad)), breaks: list(pod("", bad), deployment("name: old", bad)), says: list("never expires"),
		},
		"an excepted Deployment gets its ReplicaSet": {
			source: append(ruleOn("Pod", noHostPID), exception("[r, autogen-r]", "match: {resources: {kinds: [Pod, Deployment], names: [old*]}}")),
			passes: list(deployment("name: old", bad), replicaSet(owned)), breaks: list(replicaSet("name: old-1"), cronJob(owned, bad)),
		},
		"an excepted Deployment's ReplicaSet can be deleted": {
			source: append(ruleOn("Pod", "validate: {deny: {}}"), exception("[r, autogen-r]", "match: {resources: {kinds: [Pod, Deployment], names: [old*]}}")),
			passes: list(deletion(replicaSet(owned))), breaks: list(deletion(replicaSet(""))),
		},
		"a kubelet finishes a deletion": {
			source: ruleOn("Pod", "validate: {deny: {}}"),
			passes: list("{user: {" + kubelet + "}, oldObject: " + pod("", "") + "}"),
			breaks: list("{user: {username: al}, oldObject: "+pod("", "")+"}", by(kubelet, pod("", "")), pod("", "")),
		},
		"an exception with conditions": {
			source: append(ruleOn("Pod", noHostPID), exception("['*']", `match: {resources: {namespaces: [a]}}, conditions: {any: [{key: "{{request.object.metadata.labels.old || ''}}", operator: Equals, value: 'yes'}]}`)),
			passes: list(cronJob("namespace: a, labels: {old: 'yes'}", bad)), breaks: list(cronJob("namespace: a", bad)),
		},
		"in CEL":             {source: list(celPolicy("ValidatingPolicy", "pods", celRule)), breaks: list(deployment("", bad), update(pod("", bad), pod("labels: {a: b}", bad))), says: list("existingViolations: Deny")},
		"in CEL, turned off": {source: list(celPolicy("ValidatingPolicy", "pods", "autogen: {podControllers: {controllers: []}}, "+celRule)), passes: list(deployment("", bad))},
		"in CEL, namespaced": {source: list(celPolicy("NamespacedValidatingPolicy", "pods", celRule)), passes: list(pod("", bad)), breaks: list(pod("namespace: a", bad))},
		"in CEL, an exception": {
			source: list(celPolicy("ValidatingPolicy", "pods", celRule), celException("")), passes: list(deployment("name: old", bad), replicaSet(owned)), breaks: list(deployment("", bad), replicaSet("")),
		},
		"in CEL, excepted images": {
			source: list(celPolicy("ValidatingPolicy", "pods", "validations: [{expression: 'object.spec.containers.all(c, c.image in exceptions.allowedImages)'}]"), celException("images: ['nginx:1']")),
			passes: list(pod("name: old", "")), breaks: list(pod("", ""), pod("name: old", "containers: [{name: a, image: a}]")),
		},
		"look-ups": {
			source: list(celPolicy("ValidatingPolicy", "services", `validations: [{expression: "resource.Get('v1', 'configmaps', 'a', 'x').metadata.name == object.metadata.name"},
{expression: "size(resource.List('v1', 'configmaps', object.metadata.namespace, {'k': 'v'}).items) == 1"}]`)),
			context: list(configMap("namespace: a, labels: {k: v}"), configMap("namespace: b")),
			passes:  list(object("v1", "Service", "namespace: a", "spec: {ports: [{port: 1}]}")),
			breaks:  list(object("v1", "Service", "name: z, namespace: a", "spec: {ports: [{port: 1}]}"), object("v1", "Service", "namespace: b", "spec: {ports: [{port: 1}]}")),
		},
		"orValue of old": {
			source: list(celPolicy("ValidatingPolicy", "pods", "validations: [{expression: '!object.spec.hostPID.orValue(false)'}]")), passes: list(pod("", "")), breaks: list(pod("", bad)),
		},
		"a mutation": {
			source: list(celPolicy("MutatingPolicy", "pods", `mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{hostname: 'h'}}"}}]`)),
			passes: list("{object: " + pod("", "") + ", expect: {object: " + pod("", "hostname: h") + "}}"), says: list("Kyverno also changed the templates"),
		},
	})
}

func TestGatekeeper(t *testing.T) {
	t.Parallel()
	needs := func(spec string, more ...string) []string {
		return append(more, template(needsLabel), constraint(spec))
	}
	const pods = "match: {kinds: [{apiGroups: [''], kinds: [Pod]}]}"
	checkMeanings(t, map[string]meaning{
		"a default parameter": {source: needs(pods), passes: list(pod("labels: {owner: a}", ""), deployment("", "")), breaks: list(pod("", "")), says: list("Deny: ", "description: Needs a label.")},
		"mixed parameters":    {source: needs("parameters: {label: a, list: [1, b, {c: 1.5}]}, enforcementAction: warn"), passes: list(configMap("labels: {a: b}")), breaks: list(configMap("labels: {owner: b}")), says: list("Warn: ")},
		"namespaces": {
			source: needs("match: {namespaces: [team-*], excludedNamespaces: ['*-dev'], name: '*x'}"), passes: list(configMap(""), configMap("namespace: team-dev"), configMap("name: z, namespace: team-a"), namespace("")),
			breaks: list(configMap("namespace: team-a"), namespace("name: team-x"), object("storage.k8s.io/v1", "StorageClass", "", "provisioner: a")),
		},
		"a scope":   {source: needs("match: {scope: Cluster}"), passes: list(configMap("")), breaks: list(namespace(""))},
		"scoped":    {source: needs("enforcementAction: scoped, scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: audit.gatekeeper.sh}]}, {action: warn, enforcementPoints: [{name: '*'}]}]"), breaks: list(configMap("")), says: list("Warn: ")},
		"expansion": {source: needs(pods, object("expansion.gatekeeper.sh/v1beta1", "ExpansionTemplate", "", "")), breaks: list(deployment("", ""))},
		"an expansion that warns": {
			source: needs(pods, object("expansion.gatekeeper.sh/v1beta1", "ExpansionTemplate", "", "spec: {enforcementAction: warn}")), says: list("podTemplates: Warn"),
		},
		"a subresource's kind": {source: needs("match: {kinds: [{apiGroups: [autoscaling], kinds: [Scale]}]}"), says: list("deployments/scale")},
		"a custom kind of such a name": {
			source: needs("match: {kinds: [{apiGroups: [rabbitmq.com], kinds: [Binding]}]}"), breaks: list(object("rabbitmq.com/v1beta1", "Binding", "", "")),
		},
		"the Config": {
			source: needs(pods, object("config.gatekeeper.sh/v1alpha1", "Config", "", "spec: {match: [{excludedNamespaces: [a], processes: [webhook]}, {excludedNamespaces: [b], processes: [audit]}]}")),
			passes: list(pod("namespace: a", "")), breaks: list(pod("namespace: b", "")),
		},
		"deletions": {source: list(template("operations: [DELETE], "+needsLabel), constraint("")), passes: list(configMap("")), breaks: list(deletion(configMap("")))},
	})
}

func TestNativePolicies(t *testing.T) {
	t.Parallel()
	refuses := nativePolicy("matchConstraints: {" + onResource("", "pods, configmaps") + ", objectSelector: {matchLabels: {a: b}}}, validations: [{expression: 'false'}]")
	const both = "labels: {a: b, c: d}"
	checkMeanings(t, map[string]meaning{
		"the binding narrows": {
			source: list(refuses, nativeBinding("b", "validationActions: [Deny], matchResources: {"+onResource("*", "configmaps, secrets")+", objectSelector: {matchLabels: {c: d}}}")),
			passes: list(pod(both, ""), object("v1", "Secret", both, ""), configMap("labels: {a: b}"), configMap("labels: {c: d}")), breaks: list(configMap(both)), says: list("name: v\n"),
		},
		"two bindings": {
			source: list(refuses, nativeBinding("b1", "validationActions: [Warn]"), nativeBinding("b2", "validationActions: [Deny]")),
			passes: list(deployment(both, "")), breaks: list(pod(both, "")), says: list("name: b1", "name: b2", "Warn: ", "Deny: "),
		},
	})
}

func TestWhatIsLeftOut(t *testing.T) {
	t.Parallel()
	const fine = "{name: fine, match: {resources: {kinds: [Pod]}}, " + noHostPID + "}"
	beside := func(rule string) []string {
		return list(clusterPolicy("", fine, "{name: r, match: {resources: {kinds: [Pod]}}, "+rule+"}"))
	}
	validates := func(expression string) []string {
		return list(celPolicy("ValidatingPolicy", "pods", `validations: [{expression: "`+expression+`"}]`))
	}
	for reason, source := range map[string][]string{
		`"spec.rules[1].exclud"`:              beside("exclud: {}, " + noHostPID),
		`"spec.rules[1].validate.assert"`:     beside("validate: {assert: {}}"),
		`"all[0].negate"`:                     beside("preconditions: {all: [{negate: true}]}, " + noHostPID),
		"only rules that validate":            beside("mutate: {patchesJson6902: a}"),
		"nothing to validate":                 beside("validate: {message: a}"),
		"outside the request":                 beside("context: [{name: a, apiCall: {}}], " + noHostPID),
		"a variable inside":                   beside(`context: [{name: a, variable: {jmesPath: "request.object.spec.containers[?name == '{{request.name}}']"}}], ` + noHostPID),
		"other values than booleans":          beside("validate: {foreach: [{list: request.object.spec.containers, deny: {conditions: [{key: '{{element.name && element.image}}', operator: Equals, value: a}]}}]}"),
		"only for mutations":                  beside("validate: {pattern: {+(a): b}}"),
		"another part of the rule":            beside("validate: {pattern: {a: $(./../b)}}"),
		"nests deeper":                        beside("validate: {pattern: " + strings.Repeat("{a: ", 50) + "b" + strings.Repeat("}", 51)),
		"would be longer":                     beside("validate: {pattern: " + strings.Repeat("{=(b): 1, c: 1, (z): 1, m: ", 30) + "{(a): b}" + strings.Repeat("}", 30) + ", anyPattern: []}, preconditions: [{key: '{{ request.object.a" + strings.Repeat(" || request.object.a", 30) + " }}', operator: Equals, value: a}]"),
		`the control "Nothing"`:               beside("validate: {podSecurity: {level: baseline, exclude: [{controlName: Nothing}]}}"),
		`"time_now()"`:                        denies("Pod", "time_now(@.request.name)", "Equals", "a"),
		`"roles"`:                             denies("Pod", "request.roles", "AnyIn", "[a]"),
		`operator "Near"`:                     denies("Pod", "request.name", "Near", "a"),
		"takes no wildcards":                  denies("Pod", "request.object.spec.containers[].image", "NotIn", "[a/*]"),
		"never holds":                         denies("Pod", "request.name", "NotIn", "a"),
		"first rule that applies":             list(clusterPolicy("applyRules: One", fine, fine)),
		"it matches nodes":                    ruleOn("Pod, Node", noHostPID),
		"the namespace kube-system":           matching("match: {resources: {kinds: [Pod], namespaces: [a, kube-system]}}"),
		"its PolicyException e":               append(ruleOn("Pod", noHostPID), exception("[r]", "until: tomorrow")),
		"no policy that it names":             list(exception("[r]", "")),
		"reads a registry":                    validates("image.GetMetadata('a').os == 'linux'"),
		"constant apiVersion":                 validates("resource.Get(object.apiVersion, 'a', 'b', 'c') != null"),
		"reads Secrets":                       validates("has(resource.Get('v1', 'secrets', 'b', 'c').data)"),
		"does not compile":                    validates("time.now() != null"),
		"already stored":                      list(celPolicy("MutatingPolicy", "pods", "evaluation: {mutateExisting: {enabled: true}}, mutations: [{}]")),
		"again each time":                     list(celPolicy("MutatingPolicy", "pods", `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/containers/0/image', value: 'a/' + object.spec.containers[0].image}]"}}]`)),
		"its kind is misspelt":                list(object("kyverno.io/v1", "Clusterpolicy", "", "")),
		"its API group":                       list(object("json.kyverno.io/v1alpha1", "ValidatingPolicy", "", "")),
		"does not generate":                   list(celPolicy("GeneratingPolicy", "pods", "")),
		"only Rego":                           list(template("rego: package a"), constraint("")),
		"ConstraintTemplate is not in the in": list(constraint("")),
		"without a constraint":                list(template(needsLabel)),
		`action is "block"`:                   list(template(needsLabel), constraint("enforcementAction: block")),
		"without a binding":                   list(nativePolicy("")),
		"would be refused":                    list(nativePolicy("matchConstraints: {"+onResource("", "Pods")+"}, validations: [{expression: 'true'}]"), nativeBinding("b", "validationActions: [Deny]")),
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			result := importText(t, source...)
			if len(result.Policies) != 1 || len(result.Kept()) > 0 || !strings.Contains(result.Policies[0].Err.Error(), reason) {
				t.Errorf("want one policy left out; got %d, and the first has the error %v", len(result.Policies), result.Policies[0].Err)
			}
		})
	}
}
