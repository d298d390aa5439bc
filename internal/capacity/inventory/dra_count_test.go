package inventory

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// cluster has objects in YAML. Those that are not given have a default.
type cluster struct {
	classes, deviceClasses, nodes, pods, slices, claims, taintRules []string
}

func decodeAll[T any](t *testing.T, texts []string, defaults ...string) (objects []*T) {
	t.Helper()
	if texts == nil {
		texts = defaults
	}
	for _, text := range texts {
		object := new(T)
		if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		objects = append(objects, object)
	}
	return objects
}

func trimAll[O, T any](objects []*O, trim func(*O) *T) (records []*T) {
	for _, object := range objects {
		if r := trim(object); r != nil {
			records = append(records, r)
		}
	}
	return records
}

func (c cluster) count(t *testing.T) []Counts {
	t.Helper()
	var classes []v1alpha1.GPUClass
	for _, class := range decodeAll[v1alpha1.GPUClass](t, c.classes, gpuClassYAML("h100", "example.com/gpu", "model: h100")) {
		classes = append(classes, *class)
	}
	serving := deviceClassesOf(classes, trimAll(decodeAll[resourcev1.DeviceClass](t, c.deviceClasses, deviceClassYAML("gpu", 2030, "true")), deviceClassRecord))
	selected := newSelection(serving, nil)
	dra := newPublished(serving,
		trimAll(decodeAll[resourcev1.ResourceSlice](t, c.slices), func(s *resourcev1.ResourceSlice) *sliceRecord { return newSliceRecord(s, selected) }),
		trimAll(decodeAll[resourcev1.ResourceClaim](t, c.claims), newClaimRecord),
		trimAll(decodeAll[resourcev1.DeviceTaintRule](t, c.taintRules), taintRuleRecord))
	nodes := trimAll(decodeAll[corev1.Node](t, c.nodes, nodeYAML("a", "h100", 0), nodeYAML("b", "h100", 0), nodeYAML("c", "a100", 0)), nodeRecord)
	dra.locate(nodes)
	return count(classes, nodes, trimAll(decodeAll[corev1.Pod](t, c.pods), podRecord), dra)
}

func gpuClassYAML(name, resource, nodeSelector string) string {
	return fmt.Sprintf(`{metadata: {name: %s}, spec: {resourceName: %s, nodeSelector: {%s}}}`, name, resource, nodeSelector)
}

func deviceClassYAML(name string, year int, expression string) string {
	return fmt.Sprintf(`{metadata: {name: %s, creationTimestamp: "%d-01-01T00:00:00Z"}, spec: {extendedResourceName: example.com/gpu,
  selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}, {cel: {expression: %q}}]}}`, name, year, expression)
}

func nodeYAML(name, model string, allocatable int) string {
	return fmt.Sprintf(`{metadata: {name: %s, labels: {model: %s}},
  status: {allocatable: {example.com/gpu: %d}, conditions: [{type: Ready, status: "True"}]}}`, name, model, allocatable)
}

func podYAML(status string) string {
	return fmt.Sprintf(`{spec: {nodeName: a, containers: [{resources: {requests: {example.com/gpu: 1}}}]}, status: {%s}}`, status)
}

// sliceYAML is one of the slices of a pool's generation.
func sliceYAML(pool string, generation, of int, spec string) string {
	return fmt.Sprintf(`{spec: {driver: gpu.example.com, pool: {name: %s, generation: %d, resourceSliceCount: %d}, %s}}`, pool, generation, of, spec)
}

// onNode is a whole pool, named after its node.
func onNode(node, devices string) string {
	return sliceYAML(node, 1, 1, "nodeName: "+node+", devices: ["+devices+"]")
}

func claimYAML(results ...string) string {
	return `{status: {allocation: {devices: {results: [{driver: gpu.example.com, ` + strings.Join(results, "}, {driver: gpu.example.com, ") + `}]}}}}`
}

func TestCountingDRADevices(t *testing.T) {
	const (
		two         = "{name: g0}, {name: g1}"
		three       = two + ", {name: g2}"
		sized       = "{name: g0, capacity: {memory: {value: 40Gi}}}, {name: g1, capacity: {memory: {value: 80Gi}}}, {name: g2, capacity: {memory: {value: 80Gi}}}"
		large       = "device.capacity['gpu.example.com'].memory.isGreaterThan(quantity('50Gi'))"
		claimed     = "extendedResourceClaimStatus: {requestMappings: [{resourceName: example.com/gpu}]}"
		modelIsA100 = "nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: model, operator: In, values: [a100]}]}]}"
		notNodeA    = "nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: NotIn, values: [a]}]}]}"
	)
	partition := func(name string, size int) string {
		return fmt.Sprintf("{name: %s, attributes: {size: {int: %[2]d}}, consumesCounters: [{counterSet: g0, counters: {slots: {value: %[2]d}}}]}", name, size)
	}
	partitioned := []string{
		sliceYAML("a", 1, 2, "nodeName: a, sharedCounters: [{name: g0, counters: {slots: {value: 4}}}]"),
		sliceYAML("a", 1, 2, "nodeName: a, devices: ["+strings.Join([]string{partition("whole", 4), partition("h0", 2), partition("h1", 2), partition("h2", 2)}, ", ")+"]"),
	}
	ofSize := func(size int) []string {
		return []string{deviceClassYAML("gpu", 2030, fmt.Sprint("device.attributes['gpu.example.com'].size == ", size))}
	}
	plugin := []string{nodeYAML("a", "h100", 3), nodeYAML("b", "h100", 0)}
	for name, tt := range map[string]struct {
		cluster
		// want is total, free and maxFreePerNode.
		want [3]int64
	}{
		"the class's nodes": {cluster{slices: []string{onNode("a", two), onNode("b", three), onNode("c", three), onNode("gone", two)}}, [3]int64{5, 5, 3}},
		"no DeviceClass":    {cluster{deviceClasses: []string{}, slices: []string{onNode("a", two)}}, [3]int64{}},
		"another driver":    {cluster{slices: []string{strings.Replace(onNode("a", two), "gpu.example", "nic.example", 1)}}, [3]int64{}},
		"every selector":    {cluster{deviceClasses: []string{deviceClassYAML("gpu", 2030, large)}, slices: []string{onNode("a", sized)}}, [3]int64{2, 2, 2}},
		"the newest DeviceClass serves the resource": {cluster{
			deviceClasses: []string{deviceClassYAML("old", 2029, "true"), deviceClassYAML("new", 2031, large), deviceClassYAML("older", 2028, "true")},
			slices:        []string{onNode("a", sized)},
		}, [3]int64{2, 2, 2}},
		"an older DeviceClass by its own name": {cluster{
			classes:       []string{gpuClassYAML("h100", "deviceclass.resource.kubernetes.io/old", "")},
			deviceClasses: []string{deviceClassYAML("new", 2031, large), deviceClassYAML("old", 2029, "true")},
			slices:        []string{onNode("a", sized)},
		}, [3]int64{3, 3, 3}},

		"claims": {cluster{
			slices: []string{onNode("a", two), onNode("b", three)},
			claims: []string{claimYAML("pool: b, device: g0", "pool: b, device: g1"), claimYAML("pool: b, device: gone"), "{}"},
		}, [3]int64{5, 3, 2}},
		"admin access": {cluster{slices: []string{onNode("a", two)}, claims: []string{claimYAML("pool: a, device: g0, adminAccess: true")}}, [3]int64{2, 2, 2}},
		"two shares of a device": {cluster{
			slices: []string{onNode("a", two)},
			claims: []string{claimYAML("pool: a, device: g0, shareID: one"), claimYAML("pool: a, device: g0, shareID: two")},
		}, [3]int64{2, 1, 1}},
		"a request and its claim": {cluster{
			slices: []string{onNode("a", three)}, pods: []string{podYAML(claimed)}, claims: []string{claimYAML("pool: a, device: g0")},
		}, [3]int64{3, 2, 2}},

		"the newest generation": {cluster{slices: []string{
			sliceYAML("a", 1, 1, "nodeName: a, devices: [{name: old}]"), sliceYAML("a", 3, 2, "nodeName: a, devices: ["+two+"]"),
			sliceYAML("a", 2, 1, "nodeName: a, devices: [{name: g0}]"), sliceYAML("a", 3, 2, "nodeName: a, devices: [{name: g2}]"),
		}}, [3]int64{3, 3, 3}},
		"an incomplete pool": {cluster{slices: []string{onNode("a", three), sliceYAML("a", 2, 2, "nodeName: a, devices: ["+two+"]")}}, [3]int64{}},
		"a device twice":     {cluster{slices: slices.Repeat([]string{sliceYAML("a", 1, 2, "nodeName: a, devices: ["+two+"]")}, 2)}, [3]int64{}},

		"all nodes": {cluster{slices: []string{sliceYAML("net", 1, 1, "allNodes: true, devices: ["+three+"]"), onNode("a", two), onNode("b", two)}}, [3]int64{7, 7, 5}},
		"node selectors": {cluster{slices: []string{
			sliceYAML("p", 1, 1, modelIsA100+", devices: ["+three+"]"), sliceYAML("q", 1, 1, notNodeA+", devices: ["+three+"]"), onNode("a", two),
		}}, [3]int64{5, 5, 3}},
		"nodes for each device": {cluster{slices: []string{sliceYAML("p", 1, 1, "perDeviceNodeSelection: true, devices: [{name: g0, nodeName: a}, "+
			"{name: g1, nodeName: b}, {name: g2, nodeName: c}, {name: g3, allNodes: true}, {name: g4, "+modelIsA100+"}, {name: g5, "+notNodeA+"}]")}}, [3]int64{4, 4, 3}},

		"taints": {cluster{slices: []string{
			onNode("a", "{name: g0, taints: [{effect: NoSchedule}]}, {name: g1, taints: [{effect: NoExecute}]}, {name: g2, taints: [{effect: None}]}"),
		}}, [3]int64{1, 1, 1}},
		"taint rules": {cluster{slices: []string{onNode("a", three), onNode("b", two)}, taintRules: []string{
			"{spec: {taint: {effect: NoSchedule}, deviceSelector: {pool: a, device: g0}}}",
			"{spec: {taint: {effect: NoSchedule}, deviceSelector: {driver: nic.example.com}}}",
			"{spec: {taint: {effect: None}, deviceSelector: {}}}", "{spec: {taint: {effect: NoExecute}}}",
		}}, [3]int64{4, 4, 2}},

		"partitions that fit side by side": {cluster{deviceClasses: ofSize(2), slices: partitioned}, [3]int64{2, 2, 2}},
		"a claimed partition":              {cluster{deviceClasses: ofSize(2), slices: partitioned, claims: []string{claimYAML("pool: a, device: h2")}}, [3]int64{2, 1, 1}},
		"the whole of a partitioned GPU":   {cluster{deviceClasses: ofSize(4), slices: partitioned, claims: []string{claimYAML("pool: a, device: h2")}}, [3]int64{1, 0, 0}},
		"partitions of mixed sizes":        {cluster{slices: partitioned, claims: []string{claimYAML("pool: a, device: h2")}}, [3]int64{2, 1, 1}},

		"a plugin and a driver on one node": {cluster{nodes: plugin, slices: []string{onNode("a", three), onNode("b", two)}}, [3]int64{5, 5, 3}},
		"a pod and a claim on that node": {cluster{
			nodes: plugin, slices: []string{onNode("a", three)}, pods: []string{podYAML("")}, claims: []string{claimYAML("pool: a, device: g0")},
		}, [3]int64{3, 1, 1}},
		"a request and its claim on that node": {cluster{
			nodes: plugin, slices: []string{onNode("a", three)}, pods: []string{podYAML(claimed)}, claims: []string{claimYAML("pool: a, device: g0")},
		}, [3]int64{3, 2, 2}},
		"a request whose driver has left that node": {cluster{
			nodes: plugin, pods: []string{podYAML(claimed)}, claims: []string{claimYAML("pool: a, device: g0")},
		}, [3]int64{3, 2, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			c := tt.count(t)[0]
			if got := [3]int64{c.Total, c.Free, c.MaxFreePerNode}; got != tt.want || c.Failure != "" {
				t.Errorf("total, free and maxFreePerNode are %v with the failure %q, want %v", got, c.Failure, tt.want)
			}
		})
	}
}

func TestClassesThatShareDRADevicesOverlap(t *testing.T) {
	var got []string
	for _, c := range (cluster{
		classes: []string{
			gpuClassYAML("h100", "example.com/gpu", "model: h100"), gpuClassYAML("a100", "example.com/gpu", "model: a100"),
			gpuClassYAML("by-name", "deviceclass.resource.kubernetes.io/gpu", "model: h100"),
		},
		slices: []string{onNode("a", "{name: g0}"), onNode("c", "{name: g0}")},
	}).count(t) {
		got = append(got, strings.Join(sets.List(c.SharedWith), ","))
	}
	if diff := cmp.Diff([]string{"by-name", "", "h100"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestASelectorThatFailsIsReported(t *testing.T) {
	const model = "device.attributes['gpu.example.com'].model == 'h100'"
	for name, tt := range map[string]struct {
		expression, node string
		total            int64
		want             string
	}{
		"a missing attribute":     {model, "a", 1, "DeviceClass gpu fails on devices of the driver gpu.example.com, which are not counted: spec.selectors[1]: no such key: model"},
		"an unknown function":     {"device.isFromTheFuture()", "a", 0, "spec.selectors[1]: compilation failed"},
		"on another class's node": {model, "c", 0, ""},
	} {
		c := cluster{
			deviceClasses: []string{deviceClassYAML("gpu", 2030, tt.expression)},
			slices:        []string{onNode(tt.node, "{name: g0}, {name: g1, attributes: {model: {string: h100}}}")},
		}.count(t)[0]
		if c.Total != tt.total || !strings.Contains(c.Failure, tt.want) || (c.Failure == "") != (tt.want == "") {
			t.Errorf("%s: %d devices and %q, want %d and %q", name, c.Total, c.Failure, tt.total, tt.want)
		}
	}
}
