package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const gpu corev1.ResourceName = "nvidia.com/gpu"

func gpus(n int64) corev1.ResourceList {
	return corev1.ResourceList{gpu: *resource.NewQuantity(n, resource.DecimalSI)}
}

// budgetOf selects every namespace, and has counted those up to version 2.
func budgetOf(name string, limit int64) *v1alpha1.Budget {
	return &v1alpha1.Budget{
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"},
		Spec:       v1alpha1.BudgetSpec{Limits: gpus(limit)},
		Status:     v1alpha1.BudgetStatus{CountedVersions: map[string]v1alpha1.ResourceVersion{Namespaces: "2"}},
	}
}

// budgetWith is budgetOf for limits that are given in YAML.
func budgetWith(t *testing.T, limits string) *v1alpha1.Budget {
	t.Helper()
	b := budgetOf("a", 0)
	b.Spec.Limits = nil
	if err := yaml.Unmarshal([]byte("{"+limits+"}"), &b.Spec.Limits); err != nil {
		t.Fatal(err)
	}
	return b
}

func namespaceOf(name, version string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version, Labels: map[string]string{"team": name}}}
}

// listedUsage has listed every resource at version 2. It has the namespaces a and b, and some holders.
func listedUsage(holders ...Holder) *Usage {
	u := NewUsage("exempt")
	for _, kind := range Watched {
		u.Replace(kind.Resource, nil, "2", time.Time{})
	}
	for _, name := range []string{"a", "b", "exempt"} {
		h, _ := NamespaceKind.HolderOf(context.Background(), namespaceOf(name, "2"))
		u.Put(h)
	}
	for _, h := range holders {
		u.Put(h)
	}
	return u
}

// pendingPod is for the create of a pod with one GPU in namespace a.
func pendingPod(name, uid string) v1alpha1.PendingCharge {
	return v1alpha1.PendingCharge{ID: uid, Resource: Pods, Namespace: "a", Name: name, UID: types.UID(uid), Resources: gpus(1)}
}

// holderFrom reads the fields of an object in YAML. It is in namespace a, and has its name as its UID.
func holderFrom(kind Kind, name, fields string) Holder {
	object := kind.New()
	err := yaml.Unmarshal([]byte("{"+fields+"}"), object)
	object.SetName(name)
	object.SetUID(types.UID(name))
	object.SetResourceVersion("3")
	if !kind.ClusterScoped && object.GetNamespace() == "" {
		object.SetNamespace("a")
	}
	h, chargeErr := kind.HolderOf(context.Background(), object)
	if err := errors.Join(err, chargeErr); err != nil {
		panic(fmt.Sprintf("%s %s: %v", kind.Kind, name, err))
	}
	return h
}

// podOf asks for some GPUs. more has fields of its spec, or, after "metadata: " or "status: ", those.
func podOf(name string, n int, more ...string) Holder {
	spec, fields := []string{fmt.Sprintf("containers: [{resources: {requests: {nvidia.com/gpu: %d}}}]", n)}, []string{}
	for _, field := range more {
		switch {
		case strings.HasPrefix(field, "metadata: "), strings.HasPrefix(field, "status: "):
			fields = append(fields, field)
		case strings.HasPrefix(field, "containers: "):
			spec[0] = field
		default:
			spec = append(spec, field)
		}
	}
	return holderFrom(PodKind, name, strings.Join(append(fields, "spec: {"+strings.Join(spec, ", ")+"}"), ", "))
}

const (
	consumesJob = "metadata: {annotations: {autoscaling.x-k8s.io/consume-provisioning-request: job}}"
	queued      = "schedulingGates: [{name: kueue.x-k8s.io/admission}]"
	ofShared    = "resourceClaims: [{name: c, resourceClaimName: shared}]"
	ofTemplate  = "resourceClaims: [{name: c, resourceClaimTemplateName: each}]"
)

func requestOf(name string, n int64) Holder {
	return Holder{Key: Key{Requests, "a", name}, UID: types.UID(name), Version: "3", Charge: Charge{Resources: gpus(n)}}
}

// devices is the spec of a claim for the DeviceClass gpu.
func devices(how string) string {
	return "spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu, " + how + "}}]}}"
}

func claimOf(name string, n int, more ...string) Holder {
	return holderFrom(ClaimKind, name, strings.Join(append(more, devices(fmt.Sprint("count: ", n))), ", "))
}

func claimTemplateOf(n int) Holder {
	return holderFrom(ClaimTemplateKind, "each", "spec: {"+devices(fmt.Sprint("count: ", n))+"}")
}

func generatedFor(pod string) string {
	return "metadata: {annotations: {resource.kubernetes.io/pod-claim-name: c}, ownerReferences: [{uid: " + pod + ", controller: true}]}"
}

// catalog has the GPUClasses a100 and h100 with a node each, and the DeviceClass gpu.
func catalog() []Holder {
	all := []Holder{holderFrom(DeviceClassKind, "gpu", "spec: {extendedResourceName: nvidia.com/gpu}")}
	for _, model := range []string{"a100", "h100"} {
		all = append(all,
			holderFrom(GPUClassKind, model, "spec: {resourceName: nvidia.com/gpu, nodeSelector: {model: "+model+"}}"),
			holderFrom(NodeKind, model+"-1", "metadata: {labels: {model: "+model+"}}"))
	}
	return all
}

// writeOf is the create of a holder.
func writeOf(h Holder) Write {
	return Write{ID: "write-" + h.Name, Key: h.Key, UID: "new-" + h.UID, Charge: h.Charge, Commit: true}
}

// show writes the positive part of a list as "cpu=1 gpu=2", without the domains of its names.
func show(list corev1.ResourceList) string {
	var all []string
	for name, quantity := range list {
		if isPositive(quantity) {
			all = append(all, string(name[strings.Index(string(name), "/")+1:])+"="+quantity.String())
		}
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func messagesOf(objections []Objection) string {
	var all []string
	for _, o := range objections {
		all = append(all, map[bool]string{true: "", false: "warning: "}[o.Refuses()]+o.Message)
	}
	return strings.Join(all, "\n")
}

func pendingIDs(b *v1alpha1.Budget) (ids []string) {
	for i := range b.Status.PendingCharges {
		ids = append(ids, b.Status.PendingCharges[i].ID)
	}
	slices.Sort(ids)
	return ids
}
