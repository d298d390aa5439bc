package screen_test

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/test/screentest"
)

var (
	seed     = flag.Uint64("seed", 1, "of the generated policies and objects")
	policies = flag.Int("policies", 200, "how many to generate for each kind")
)

// grammar maps a sort of expression to its forms. The first few of each have no <sort> in them.
type grammar map[string][]string

// forms are those for every kind. <bool>, <int>, <text>, <list> and <map> are usually what they say, and <any> is anything.
var forms = grammar{
	"bool": {
		"true", "false", "oldObject == null", "request.dryRun", "has(request.namespace)", "has(oldObject.spec)",
		"(<bool> && <bool>)", "(<bool> || <bool>)", "(<bool> && <bool>)", "(<bool> || <bool>)", "!(<bool>)", "!(<bool>)", "(<bool> ? <bool> : <bool>)",
		"<any> == <any>", "<any> != <any>", "<text> == <text>", "<int> != <int>", "<int> < <int>", "<text> >= <text>", "<any> <= 1.5",
		"<any> in <list>", "<text> in <map>", "has(<map>.a)", "(has(<map>.?a.b))", "<map>[?<text>].hasValue()", "<map>.?a == <map>.?b", "<list>[?0] == <list>[?1]",
		"<list>.all(e, <bool>)", "<list>.exists(e, <bool>)", "<map>.all(e, <bool>)", "<list>.exists_one(e, <bool>)", "<list>.filter(e, <bool>).all(e, <bool>)",
		"size(<list>.filter(e, <bool>)) == 0", "<list>.filter(e, <bool>).size() > 0", "<text>.startsWith(<text>)", "<text>.contains(<text>)", "<text>.matches('^a')",
		"quantity(<text>).isLessThan(quantity('1Gi'))", "isQuantity(<text>)", "<map>.?a.optMap(e, <bool>).orValue(false)", "<any>",
		"(<bool> || namespaceObject.x)", "(<bool> || lookups.maps.list() == [])", "(lookups.maps.get('team', 'a').hasValue() || <bool>)", "(<bool> || isImage(<text>))",
	},
	"int":  {"0", "1", "-1", "size(<any>)", "(<int> + <int>)", "(<int> * <int>)", "(<int> / <int>)", "(<int> % <int>)", "-(<int>)", "<any>"},
	"text": {"'a'", "'b'", "''", "'1Mi'", "request.userInfo.username", "request.operation", "(<text> + <text>)", "string(<any>)", "<text>.upperAscii()", "<any>"},
	"list": {
		"[]", "['a', 'b']", "[0, 1]", "request.userInfo.groups", "(<list> + <list>)", "<list>.filter(e, <bool>)", "<map>.filter(e, <bool>)", "<list>.map(e, <any>)",
		"<list>.map(e, <bool>, <any>)", "[<any>]", "[?<map>.?a]", "<text>.split('a')", "<any>",
	},
	"map": {"{}", "{'a': 1}", "object", "oldObject", "{'a': <any>}", "<any>"},
	"any": {
		"dyn(null)", "dyn(<bool>)", "dyn(<int>)", "dyn(<text>)", "dyn(<list>)", "dyn(<map>)", "dyn(<map>).a", "dyn(<map>)[<text>]", "dyn(<list>)[<int>]",
		"dyn(<map>).?a.?b.orValue(<any>)", "dyn(<map>).?a.value()", "(<bool> ? <any> : <any>)",
	},
}

var podFields = grammar{
	"bool": {
		"object.spec.hostNetwork", "object.spec.?hostNetwork.orValue(false)", "has(object.metadata.labels)", "has(e.ports)", "has(e.securityContext)",
		"e.securityContext.privileged", "e.?securityContext.?privileged.orValue(false)", "e.?image.orValue('') != ''", "'a' in e.?args.orValue([])",
		"has(e.?securityContext.privileged)",
	},
	"int":  {"object.spec.priority", "object.spec.?priority.orValue(0)", "e.containerPort", "e.readinessProbe.tcpSocket.port"},
	"text": {"object.metadata.name", "e.name", "e.image", "e", "e.resources.limits['memory']", "object.metadata.labels.a", "oldObject.?metadata.?name.orValue('')"},
	"list": {"object.spec.containers", "object.spec.containers", "object.spec.?initContainers.orValue([])", "oldObject.spec.containers", "e.ports", "e.args"},
	"map":  {"object.metadata.labels", "object.metadata.?labels.orValue({})", "oldObject.metadata.labels", "object.spec", "e", "e.resources.limits"},
	"any":  {"object.spec.containers[0].args", "object.metadata.labels", "object.spec", "object.spec.containers", "object.metadata.creationTimestamp", "e"},
	"forEach": {
		"spec", "spec.containers[*]", "spec.containers[*]", "spec.initContainers[*]", "spec.containers[*].ports[*]", "spec.initContainers[*].ports[*]",
		"spec.containers[*].args[*]", "spec.containers[*].securityContext", "metadata.labels", "metadata.labels[*]", "spec.containers[0]",
	},
}

var widgetFields = func() grammar {
	fields := []string{"object.spec.a", "object.spec.b", "object.spec.a.b", "oldObject.spec.a", "object.spec", "e", "e", "e.a"}
	return grammar{
		"bool": {"has(object.spec.a)", "has(e.a)", "object.spec.?a.orValue(true)", "object.?spec.?a.?b.orValue('') != ''", "e != null"},
		"int":  fields[:2], "text": fields, "list": fields, "map": fields, "any": fields,
		"forEach": {"spec", "spec[*]", "spec.a", "spec.a[*]", "spec.b[*]", "spec.a.b[*]", "spec.a[*].b", "spec.b[*].b", "spec.a[*][*]"},
	}
}()

type generator struct {
	*rand.Rand
	fields grammar
	// variables are the sorts that the policy has a variable of so far.
	variables []string
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

var (
	hole         = regexp.MustCompile(`<(bool|int|text|list|map|any)>|\.\w+\(e, `)
	loopVariable = regexp.MustCompile(`\be\b`)
)

func (g *generator) expression(sort string, depth int, inLoop bool) string {
	if g.IntN(8) == 0 && slices.Contains(g.variables, sort) {
		if sort == "bool" && g.IntN(4) == 0 {
			return "has(variables.a_list)"
		}
		return "variables.a_" + sort
	}
	form := pick(g, forms[sort]...)
	for depth <= 0 && hole.MatchString(form) {
		form = pick(g, forms[sort]...)
	}
	if field := pick(g, g.fields[sort]...); g.IntN(3) >= depth && (inLoop || !loopVariable.MatchString(field)) {
		return field
	}
	return hole.ReplaceAllStringFunc(form, func(part string) string {
		if part[0] == '.' {
			inLoop = true
			return part
		}
		return "(" + g.expression(part[1:len(part)-1], depth-1, inLoop) + ")"
	})
}

func (g *generator) policy(t *testing.T, resource schema.GroupVersionResource) *v1alpha1.Policy {
	p := policyOn(t, resource, "")
	if g.IntN(4) == 0 {
		p.Spec.MatchConstraints.ResourceRules[0].Operations = []admissionregistrationv1.OperationType{"*"}
	}
	p.Spec.Lookups, g.variables = []v1alpha1.Lookup{{Name: "maps", APIVersion: "v1", Kind: "ConfigMap"}}, nil
	for _, sort := range []string{"list", "bool"} {
		p.Spec.Variables = append(p.Spec.Variables, v1alpha1.Variable{Name: "a_" + sort, Expression: g.expression(sort, 2, false)})
		g.variables = append(g.variables, sort)
	}
	if g.IntN(5) == 0 {
		p.Spec.MatchConditions = []v1alpha1.MatchCondition{{Name: "c", Expression: g.expression("bool", 2, false)}}
	}
	p.Spec.Validations = []v1alpha1.Validation{{Expression: g.expression("bool", 3+g.IntN(2), false)}}
	if g.IntN(3) == 0 {
		// The loops inside then hide item, as they may in a policy.
		rule := &p.Spec.Validations[0]
		rule.Expression = loopVariable.ReplaceAllString(g.expression("bool", 1+g.IntN(3), true), "item")
		for range 1 + g.IntN(3) {
			rule.ForEach = append(rule.ForEach, pick(g, g.fields["forEach"]...))
		}
	}
	return p
}

func (g *generator) json(depth int) any {
	switch n := g.IntN(5); {
	case depth > 0 && n < 2:
		return g.jsonObject(depth)
	case depth > 0 && n == 2:
		return []any{g.json(depth - 1), g.json(depth - 1)}[:g.IntN(3)]
	}
	return pick[any](g, nil, true, false, int64(0), int64(1), int64(-1<<63), 1.0, 2.5, "", "a", "b", "2Gi", "1e99999")
}

func (g *generator) jsonObject(depth int) map[string]any {
	fields := map[string]any{}
	for range 3 {
		fields[pick(g, "a", "b", "c")] = g.json(depth - 1)
	}
	return fields
}

func (g *generator) widget(*testing.T) runtime.Object {
	return &unstructured.Unstructured{Object: map[string]any{"kind": "Widget", "spec": pick(g, g.json(2), any(g.jsonObject(3)), any(g.jsonObject(3)))}}
}

// pod is a Go value, as in an API server from 1.37 on, or its fields, as in an older one.
func (g *generator) pod(t *testing.T) runtime.Object {
	containers := func(count int) (list []corev1.Container) {
		for range count {
			list = append(list, corev1.Container{
				Name: pick(g, "a", "b"), Image: pick(g, "", "a"), Args: pick(g, nil, []string{}, []string{"a", "b"}),
				Ports:           pick(g, nil, []corev1.ContainerPort{{ContainerPort: 1}}),
				SecurityContext: pick(g, nil, &corev1.SecurityContext{Privileged: pick(g, nil, new(true), new(false))}),
				Resources:       corev1.ResourceRequirements{Limits: pick(g, nil, corev1.ResourceList{"memory": resource.MustParse(pick(g, "1Ki", "1024", "2Gi", "1e99"))})},
				ReadinessProbe: pick(g, nil, &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
					TCPSocket: &corev1.TCPSocketAction{Port: intstr.Parse(pick(g, "1", "a"))},
				}}),
			})
		}
		return list
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		Containers: containers(1 + g.IntN(2)), InitContainers: containers(g.IntN(2)), HostNetwork: pick(g, true, false), Priority: pick(g, nil, new(int32(0)), new(int32(1))),
	}}
	pod.Name, pod.Labels = pick(g, "", "a"), pick(g, nil, map[string]string{}, map[string]string{"a": "a"}, map[string]string{"a": "", "b": "1Mi"})
	if g.IntN(3) > 0 {
		return pod
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		t.Fatal(err)
	}
	return &unstructured.Unstructured{Object: fields}
}

// Most generated rules fail on most objects, which is what a screen must survive.
func TestNoScreenFailsOrPassesWhatUsherWouldNot(t *testing.T) {
	for _, kind := range []struct {
		name     string
		resource schema.GroupVersionResource
		fields   grammar
		object   func(*generator, *testing.T) runtime.Object
	}{
		{"pods", pods, podFields, (*generator).pod},
		{"pods under a wildcard", corev1.SchemeGroupVersion.WithResource("*"), podFields, (*generator).pod},
		{"a custom kind", widgets, widgetFields, (*generator).widget},
	} {
		t.Run(kind.name, func(t *testing.T) {
			g := &generator{Rand: rand.New(rand.NewPCG(*seed, uint64(len(kind.name)))), fields: kind.fields}
			var screens, admitted, passed, refused int
			for range *policies {
				p := policy.Compile(g.policy(t, kind.resource))
				if p.Screens().Validations == nil {
					continue
				}
				screens++
				m := screentest.NewMatcher(t, p.Screens().Validations)
				for i := range 20 {
					w := screentest.Write{Resource: kind.resource, Object: kind.object(g, t), Old: pick(g, nil, kind.object(g, t)), Groups: pick(g, nil, []string{"a"})}
					if i%4 == 0 && p.Spec.MatchConstraints.ResourceRules[0].Operations[0] == "*" {
						w.Object, w.Old = nil, w.Object
					}
					switch isAdmitted, isPassed := m.Judge(t, p, w); {
					case isPassed:
						passed++
					case isAdmitted:
						admitted++
					default:
						refused++
					}
				}
			}
			t.Logf("%d screens passed %d writes; Usher got %d more that it admits, and %d that it does not", screens, passed, admitted, refused)
			if screens < *policies/3 || passed < 3*admitted || min(passed, refused) < screens {
				t.Error("too few were screened, passed or refused to show anything")
			}
		})
	}
}

// Rules on one list share a loop, which must keep each rule's guards and capture none of its variables.
func TestScreensTogetherPassWhatEachPasses(t *testing.T) {
	g := &generator{Rand: rand.New(rand.NewPCG(*seed, 0)), fields: podFields}
	seen, shared := map[bool]int{}, 0
	for range *policies / 10 {
		var screens []*screen.Screen
		var alone []screentest.Matcher
		loops := 0
		for len(screens) < 2 {
			rule := pick(g, "object.spec.containers.all(e, %s)", "!object.spec.containers.exists(e, %s)", "size(object.spec.containers.filter(e, %s)) == 0",
				"!has(object.spec.hostname) && object.spec.containers.all(e, %s)", "has(object.spec.initContainers) && object.spec.initContainers.all(e, %s)")
			p := policy.Compile(policyOn(t, pods, "", strings.Replace(rule, "%s", g.expression("bool", 2, true), 1)))
			if s := p.Screens().Validations; s != nil {
				m := screentest.NewMatcher(t, s)
				screens, alone, loops = append(screens, s), append(alone, m), loops+strings.Count(m.Condition, ".all(x, ")
			}
		}
		together := screentest.NewMatcher(t, screens...)
		if strings.Count(together.Condition, ".all(x, ") < loops {
			shared++
		}
		for range 20 {
			w := screentest.Write{Resource: pods, Object: g.pod(t), Old: pick(g, nil, g.pod(t))}
			want := alone[0].Passes(t, w) && alone[1].Passes(t, w)
			if seen[want]++; together.Passes(t, w) != want {
				t.Fatalf("each passes: %v, but not so\n%s\nobject: %v", want, together.Condition, w.Object)
			}
		}
	}
	if shared == 0 || len(seen) < 2 {
		t.Errorf("%d pairs share a loop, and the verdicts are %v, which shows nothing", shared, seen)
	}
}
