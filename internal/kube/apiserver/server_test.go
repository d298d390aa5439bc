package apiserver_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/test/controlplane"
)

func gvk(text string) schema.GroupVersionKind {
	version, kind, _ := strings.Cut(text, " ")
	return schema.FromAPIVersionAndKind(version, kind)
}

func crd(group, kind, plural, root string) []byte {
	return must(json.Marshal(parse[object](fmt.Sprintf(`{spec: {group: %s, scope: Cluster, names: {kind: %s, plural: %s},
		conversion: {strategy: Webhook}, versions: [{name: v1, served: true, schema: {openAPIV3Schema: %s}}, {name: v2, served: true}]}}`,
		group, kind, plural, root))))
}

func TestKind(t *testing.T) {
	s := newServer()
	for written, want := range map[string]string{
		"apps/v1 Deploymnet":         `apps/v1 has no kind "Deploymnet"; did you mean "Deployment"?`,
		"v1 pod":                     `v1 has no kind "pod"; did you mean "Pod"?`,
		"v1 Scale":                   `v1 has no kind "Scale"; correct apiVersion or kind (kubectl api-resources lists them)`,
		"v1 Deployment":              "Deployment is not served as v1; use apiVersion: apps/v1",
		"app/v1 Deployment":          "Deployment is not served as app/v1; use apiVersion: apps/v1",
		"extensions/v1beta1 Ingress": "Ingress is not served as extensions/v1beta1; use apiVersion: networking.k8s.io/v1",
		"batch/v1beta1 CronJob":      "CronJob is not served as batch/v1beta1; use apiVersion: batch/v1",
		"autoscaling/v2beta2 HorizontalPodAutoscaler": "HorizontalPodAutoscaler is not served as autoscaling/v2beta2; use apiVersion: autoscaling/v2",
		"node.k8s.io/v1alpha1 RuntimeClass":           "RuntimeClass is not served as node.k8s.io/v1alpha1; use apiVersion: node.k8s.io/v1",
		"policy/v1beta1 PodSecurityPolicy":            "PodSecurityPolicy was removed in Kubernetes 1.25; use Pod Security Admission or a Policy",
		"usher.dev/v1 Proxy":                          "Proxy is not served as usher.dev/v1; use apiVersion: usher.dev/v1alpha1",
		"usher.dev/v1alpha1 Proxie":                   `usher.dev/v1alpha1 has no kind "Proxie"; did you mean "Proxy"?`,
		"example.com/v1alpha1 Widget":                 "Widget is not served as example.com/v1alpha1; use apiVersion: example.com/v1",
		"example.com/v1 Widgte":                       `example.com/v1 has no kind "Widgte"; did you mean "Widget"?`,
		"example.com/v1 Gadget":                       "gadgets known=false",
		"gateway.networking.k8s.io/v1 Gateway":        "gateways known=false",
		"serving.knative.dev/v1 Service":              "services known=false",
		"resource.k8s.io/v1beta2 ResourceClaim":       "resourceclaims known=true",
	} {
		kind, err := s.Kind(gvk(written))
		got := fmt.Sprint(kind.Resource.Resource, " known=", kind.Known)
		if err != nil {
			got = err.Error()
		}
		expect(t, want, got)
	}
}

func TestSourcesOfCRDs(t *testing.T) {
	var fetched atomic.Int32
	s := apiserver.New(apiserver.Options{
		CRDs: [][]byte{
			crd("a.io", "Given", "earlier", "{type: object}"), crd("a.io", "Given", "later", "{type: object}"),
			crd("a.io", "Broken", "broken", "{type: object, properties: {a: {}}}"), []byte("not JSON"),
		},
		Fetch: func(kind schema.GroupKind) ([]byte, error) {
			fetched.Add(1)
			switch kind.Kind {
			case "Proxy":
				return crd("usher.dev", "Proxy", "fetched", "{type: object}"), nil
			case "Forbidden":
				return nil, os.ErrPermission
			}
			return nil, nil
		},
	})
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for written, want := range map[string]string{
				"a.io/v1 Given": "later", "usher.dev/v1 Proxy": "fetched", "usher.dev/v1alpha1 Policy": "policies", "v1 Pod": "pods",
			} {
				expect(t, want, must(s.Kind(gvk(written))).Resource.Resource)
			}
		})
	}
	group.Wait()
	expect(t, int32(2), fetched.Load())

	if _, err := s.Kind(gvk("a.io/v1 Broken")); !strings.Contains(fmt.Sprint(err), "properties[a].type") {
		t.Errorf("a broken CRD gave %v", err)
	}
	_, err := s.Kind(gvk("b.io/v1 Forbidden"))
	if _, ok := errors.AsType[*apiserver.FetchError](err); !ok || !errors.Is(err, os.ErrPermission) {
		t.Errorf("a failed fetch gave %v", err)
	}
}

func TestEmbeddedCRDsAreCurrent(t *testing.T) {
	s := apiserver.New(apiserver.Options{})
	files := must(filepath.Glob(filepath.Join(controlplane.Root(), "config", "crd", "*_*.yaml")))
	if len(files) == 0 {
		t.Fatal("found no CRDs")
	}
	for _, file := range files {
		source := read[object](file)
		kind := gvk(fmt.Sprint(get(source, "spec.group"), "/", get(source, "spec.versions[0].name"), " ", get(source, "spec.names.kind")))
		given := apiserver.New(apiserver.Options{CRDs: [][]byte{must(json.Marshal(source))}})
		fields := func(s *apiserver.Server) []string {
			published := must(s.Schema(kind))
			if published == nil {
				t.Fatalf("%s is not embedded; run make generate", kind.Kind)
			}
			spec, _ := published.Root().Field("spec")
			return sorted(spec.Fields())
		}
		expect(t, fields(given), fields(s))
	}
}

func TestRESTMapper(t *testing.T) {
	mapper := newServer().RESTMapper()
	expect(t, "v2", must(mapper.RESTMapping(gvk("autoscaling/v1 HorizontalPodAutoscaler").GroupKind())).Resource.Version)
	expect(t, gvk("example.com/v1 Widget"), must(mapper.KindFor(schema.GroupVersionResource{Group: "example.com", Resource: "widgets"})))
	expect(t, "pods", must(mapper.ResourceFor(schema.GroupVersionResource{Resource: "pod"})).Resource)
	expect(t, "proxy", must(mapper.ResourceSingularizer("proxies")))
	if _, err := mapper.RESTMapping(gvk("a.io/v1 Absent").GroupKind()); !meta.IsNoMatchError(err) {
		t.Errorf("an unknown kind gave %v", err)
	}
}

func TestConvertible(t *testing.T) {
	s := apiserver.New(apiserver.Options{CRDs: [][]byte{crd("a.io", "Hooked", "hooked", "{type: object}")}})
	for question, want := range map[string][2]bool{
		"autoscaling.x-k8s.io/v1 provisioningrequests v1beta1": {true, true},
		"autoscaling/v1 horizontalpodautoscalers v2":           {true, false},
		"a.io/v1 hooked v2":           {true, false},
		"apps/v1 deployments v1beta1": {false, false},
		"a.io/v1 absent v2":           {false, false},
	} {
		words := strings.Fields(question)
		served, sameShape := s.Convertible(must(schema.ParseGroupVersion(words[0])).WithResource(words[1]), words[2])
		if got := [2]bool{served, sameShape}; got != want {
			t.Errorf("%s: got %v, want %v", question, got, want)
		}
	}
}

func TestSchema(t *testing.T) {
	s := newServer()
	merged := must(must(s.Schema(gvk("v1 Pod"))).Merge(
		parse[object](`{spec: {future: 1, containers: [{name: a, ports: [{containerPort: 80}]}, {name: b}]}}`),
		parse[object](`{spec: {containers: [{name: a, ports: [{containerPort: 80, protocol: TCP, name: web}]}]}}`)))
	expect(t, parse[object](`{spec: {future: 1, containers: [{name: a, ports: [{containerPort: 80, protocol: TCP, name: web}]}, {name: b}]}}`), merged)

	widget := must(s.Schema(gvk("example.com/v1 Widget")))
	merged = must(widget.Merge(
		parse[object](`{kind: Widget, metadata: {finalizers: [a]}, spec: {port: 1, parts: [{name: a}], child: {kind: A, x: 1}}}`),
		parse[object](`{metadata: {finalizers: [b]}, spec: {port: web, parts: [{name: b}]}}`)))
	expect(t, parse[object](`{kind: Widget, metadata: {finalizers: [a, b]}, spec: {port: web, parts: [{name: a}, {name: b}], child: {kind: A, x: 1}}}`), merged)
	if _, err := widget.Merge(object{}, parse[object](`{metadata: {lables: {}}}`)); err == nil {
		t.Error("an unknown field of metadata was merged")
	}

	for _, written := range read[[]object]("testdata/accepted.yaml") {
		kind := kindOf(s, written).GVK
		if published := must(s.Schema(kind)); (published == nil) != (kind.Kind == "APIService") {
			t.Errorf("the schema of %s is %v", kind, published)
		}
	}
	if published := must(s.Schema(gvk("a.io/v1 Absent"))); published != nil {
		t.Error("an unknown kind has a schema")
	}
}
