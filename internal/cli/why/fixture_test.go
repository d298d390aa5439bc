package why_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/usher-k8s/usher/internal/cli/why"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/test/fixture"
)

// cluster is a client.Reader of documents. It forbids the reads in denied, such as "list Node" or "list Pod in all".
type cluster struct {
	objects []*unstructured.Unstructured
	denied  []string
	failing string
}

var clusterScoped = []string{"Budget", "Namespace", "Node", "WorkloadKind"}

// newCluster gives each object its name as its UID, and the namespace team unless it has another.
func newCluster(t *testing.T, documents ...string) *cluster {
	t.Helper()
	c := &cluster{}
	for _, document := range append(slices.Clip(documents), "{apiVersion: v1, kind: Namespace, metadata: {name: team}}", "{apiVersion: v1, kind: Namespace, metadata: {name: other}}") {
		object := &unstructured.Unstructured{Object: fixture.Object(t, document)}
		encoded, _ := object.MarshalJSON()
		if err := object.UnmarshalJSON(encoded); err != nil { // That makes whole numbers integers.
			t.Fatal(err)
		}
		if object.SetUID(types.UID(object.GetName())); object.GetNamespace() == "" && !slices.Contains(clusterScoped, object.GetKind()) {
			object.SetNamespace("team")
		}
		c.objects = append(c.objects, object)
	}
	return c
}

func (c *cluster) read(verb, namespace string, into runtime.Object) (found []*unstructured.Unstructured, _ error) {
	gvk, err := apiutil.GVKForObject(into, kinds.Scheme())
	kind := strings.TrimSuffix(gvk.Kind, "List")
	call := verb + " " + kind
	if slices.Contains(c.denied, call) || namespace == "" && slices.Contains(c.denied, call+" in all") {
		return nil, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(call))
	} else if call == c.failing {
		return nil, fixture.ErrAway
	}
	for _, object := range c.objects {
		if object.GetKind() == kind && (namespace == "" || object.GetNamespace() == namespace) {
			found = append(found, object.DeepCopy())
		}
	}
	return found, err
}

func (c *cluster) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	found, err := c.read("get", key.Namespace, into)
	if i := slices.IndexFunc(found, func(o *unstructured.Unstructured) bool { return o.GetName() == key.Name }); i >= 0 {
		return fill(into, found[i].Object)
	} else if err != nil {
		return err
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func (c *cluster) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	found, err := c.read("list", new(client.ListOptions).ApplyOptions(options).Namespace, into)
	if err != nil {
		return err
	}
	var items []any
	for _, object := range found {
		items = append(items, object.Object)
	}
	return fill(into, map[string]any{"items": items})
}

func fill(into runtime.Object, content map[string]any) error {
	if plain, ok := into.(runtime.Unstructured); ok {
		plain.SetUnstructuredContent(content)
		return nil
	}
	return quantity.FromUnstructured(content, into)
}

// explain asks about the first document.
func (c *cluster) explain(t *testing.T) (*why.Answer, error) {
	t.Helper()
	var versions []schema.GroupVersion
	for _, object := range c.objects {
		versions = append(versions, object.GroupVersionKind().GroupVersion())
	}
	mapper := meta.NewDefaultRESTMapper(versions)
	for _, object := range c.objects {
		mapper.Add(object.GroupVersionKind(), meta.RESTScopeNamespace)
	}
	subject := c.objects[0]
	return why.Explain(t.Context(), why.Cluster{Reader: c, Mapper: mapper, ExemptNamespaces: []string{"usher-reservations"}},
		why.Subject{Kind: subject.GroupVersionKind(), Resource: strings.ToLower(subject.GetKind()) + "s", Key: client.ObjectKeyFromObject(subject)})
}

func object(kind, metadata string, rest ...string) string {
	version, kind, _ := strings.Cut(kind, " ")
	return fixture.Mapping(append([]string{"apiVersion: " + version, "kind: " + kind, "metadata: {" + metadata + "}"}, rest...)...)
}

func ownedBy(kind, name string) string {
	return fmt.Sprintf(", ownerReferences: [{apiVersion: v1, kind: %s, name: %[2]s, uid: %[2]s, controller: true}]", kind, name)
}

func podSpec(gpus int, more string) string {
	return fmt.Sprintf("spec: %s", fixture.Mapping(more, "restartPolicy: Never",
		fmt.Sprintf("containers: [{name: main, resources: {requests: {nvidia.com/gpu: %[1]d}, limits: {nvidia.com/gpu: %[1]d}}}]", gpus)))
}

func pod(metadata string, gpus int, spec string, rest ...string) string {
	return object("v1 Pod", metadata, append(rest, podSpec(gpus, spec))...)
}

func job(metadata, spec string, rest ...string) string {
	return object("batch/v1 Job", "name: train"+metadata, append(rest, "spec: "+fixture.Mapping(spec, "parallelism: 2, completions: 2, template: {"+podSpec(8, "")+"}"))...)
}

func gates(names ...string) string {
	return "schedulingGates: [{name: " + strings.Join(names, "}, {name: ") + "}]"
}

func status(conditionType, value, reason, message string, more ...string) string {
	return "status: " + fixture.Mapping(append(more, fmt.Sprintf("conditions: [{type: %s, status: %q, reason: %s, message: %q}]", conditionType, value, reason, message))...)
}

func request(metadata string, rest ...string) string {
	return object("autoscaling.x-k8s.io/v1 ProvisioningRequest", metadata,
		append(rest, "spec: {provisioningClassName: reserve.usher.dev, podSets: [{podTemplateRef: {name: worker}, count: 2}]}")...)
}

func event(about, reason, message string, minute int) string {
	reporter := "usher.dev/gang"
	if reason == "FailedCreate" {
		reporter = "job-controller"
	}
	return object("v1 Event", fmt.Sprintf("name: e%d", minute), fmt.Sprintf(
		"involvedObject: {uid: %s}, reason: %s, message: %q, reportingComponent: %s, lastTimestamp: '2026-01-01T00:%02d:00Z'", about, reason, message, reporter, minute))
}

func node(name, pool string) string {
	return object("v1 Node", "name: "+name+", labels: {pool: "+pool+"}", "status: {allocatable: {nvidia.com/gpu: 8}}")
}
