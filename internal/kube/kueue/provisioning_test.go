package kueue_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/kueue"
)

const objects = `{kind: ProvisioningRequestConfig, metadata: {name: gpus}, spec: {provisioningClassName: ours, managedResources: [nvidia.com/gpu]}}
{kind: ProvisioningRequestConfig, metadata: {name: all}, spec: {provisioningClassName: theirs}}
{kind: AdmissionCheck, metadata: {name: ours}, spec: {parameters: {kind: ProvisioningRequestConfig, name: gpus}}}
{kind: AdmissionCheck, metadata: {name: theirs}, spec: {parameters: {kind: ProvisioningRequestConfig, name: all}}}
{kind: AdmissionCheck, metadata: {name: multi}, spec: {parameters: {kind: MultiKueueConfig, name: gpus}}}
{kind: ClusterQueue, metadata: {name: both}, spec: {admissionChecksStrategy: {admissionChecks: [{name: theirs}, {name: ours}]}}}
{kind: ClusterQueue, metadata: {name: older}, spec: {admissionChecks: [ours]}}
{kind: ClusterQueue, metadata: {name: others}, spec: {admissionChecks: [theirs, multi]}}
{kind: ClusterQueue, metadata: {name: plain}}
{kind: LocalQueue, metadata: {namespace: team, name: both}, spec: {clusterQueue: both}}
{kind: LocalQueue, metadata: {namespace: team, name: older}, spec: {clusterQueue: older}}
{kind: LocalQueue, metadata: {namespace: team, name: others}, spec: {clusterQueue: others}}
{kind: LocalQueue, metadata: {namespace: team, name: plain}, spec: {clusterQueue: plain}}
{kind: LocalQueue, metadata: {namespace: team, name: early}, spec: {clusterQueue: absent}}`

func TestMayRequest(t *testing.T) {
	version := schema.GroupVersion{Group: kueue.Group, Version: "v1beta1"}
	mapper, builder := meta.NewDefaultRESTMapper([]schema.GroupVersion{version}), fake.NewClientBuilder().WithScheme(runtime.NewScheme())
	for document := range strings.Lines(objects) {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(document), object); err != nil {
			t.Fatal(err)
		}
		object.SetAPIVersion(version.String())
		mapper.Add(object.GroupVersionKind(), meta.RESTScopeRoot)
		builder.WithObjects(object)
	}
	reader := kueue.Reader{Client: builder.Build(), Mapper: mapper}
	for name, c := range map[string]struct {
		class, queue string
		resource     corev1.ResourceName
		want         bool
	}{
		"a queue with the class":        {"ours", "both", "nvidia.com/gpu", true},
		"in the older field":            {"ours", "older", "nvidia.com/gpu", true},
		"a config for every resource":   {"theirs", "both", "cpu", true},
		"no queue named yet":            {"ours", "", "nvidia.com/gpu", true},
		"a LocalQueue that is to come":  {"ours", "absent", "nvidia.com/gpu", true},
		"a ClusterQueue that is too":    {"ours", "early", "nvidia.com/gpu", true},
		"not for an unmanaged resource": {"ours", "both", "cpu", false},
		"nor with other checks":         {"ours", "others", "nvidia.com/gpu", false},
		"nor with none":                 {"ours", "plain", "nvidia.com/gpu", false},
		"nor a class that none has":     {"unused", "absent", "nvidia.com/gpu", false},
	} {
		pod := &corev1.PodSpec{InitContainers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{c.resource: {}}}}}}
		if got, err := reader.MayRequest(t.Context(), c.class, client.ObjectKey{Namespace: "team", Name: c.queue}, pod); got != c.want || err != nil {
			t.Errorf("%s: got %t and %v, want %t", name, got, err, c.want)
		}
	}
	reader.Mapper = meta.NewDefaultRESTMapper(nil)
	if got, err := reader.MayRequest(t.Context(), "ours", client.ObjectKey{}, &corev1.PodSpec{}); got || err != nil {
		t.Errorf("without Kueue, got %t and %v", got, err)
	}
}
