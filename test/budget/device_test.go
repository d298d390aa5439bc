package budget

import (
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/test/harness"
)

// addClass creates a GPUClass of the nodes with a model label, and returns its name in a budget.
func (tm *team) addClass(name string, resource corev1.ResourceName, model string) corev1.ResourceName {
	tm.Helper()
	tm.run(&v1alpha1.GPUClass{ObjectMeta: named(name), Spec: v1alpha1.GPUClassSpec{ResourceName: resource, NodeSelector: map[string]string{"model": model}}})
	return device.OfGPUClass(name)
}

func modelAffinity(operator corev1.NodeSelectorOperator, models ...string) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "model", Operator: operator, Values: models}}}},
	}}}
}

func TestNoPlacementGetsRoundAClass(t *testing.T) {
	t.Parallel()
	const mig = "nvidia.com/mig-1g.10gb"
	tm := newTeam(t, sharedFleet(t))
	fast, slow := tm.addNode("h100", gpus(2), map[string]string{"model": "h100"}), tm.addNode("a100", gpus(8), map[string]string{"model": "a100"})
	h100, a100, slice := tm.addClass("h100", gpu, "h100"), tm.addClass("a100", gpu, "a100"), tm.addClass("a100-slice", mig, "a100")
	limits := amount(h100, 4)
	maps.Copy(limits, amount(a100, 8))
	maps.Copy(limits, amount(slice, 2))
	b := tm.limitAlone(limits)

	for name, test := range map[string]struct {
		placement corev1.PodSpec
		class     string
		refused   bool
	}{
		"anywhere":             {refused: true},
		"the class":            {class: "h100", refused: true},
		"a selector":           {placement: corev1.PodSpec{NodeSelector: map[string]string{"model": "h100"}}, refused: true},
		"a host name":          {placement: corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelHostname: fast}}, refused: true},
		"affinity for both":    {placement: corev1.PodSpec{Affinity: modelAffinity(corev1.NodeSelectorOpIn, "a100", "h100")}, refused: true},
		"all but the other":    {placement: corev1.PodSpec{Affinity: modelAffinity(corev1.NodeSelectorOpNotIn, "a100")}, refused: true},
		"its node":             {placement: corev1.PodSpec{NodeName: fast}, refused: true},
		"its node, disguised":  {placement: corev1.PodSpec{NodeName: fast, NodeSelector: map[string]string{"model": "a100"}}, refused: true},
		"a node yet to come":   {placement: corev1.PodSpec{NodeName: "later"}, refused: true},
		"the other class":      {class: "a100"},
		"the other's selector": {placement: corev1.PodSpec{NodeSelector: map[string]string{"model": "a100"}}},
		"affinity against it":  {placement: corev1.PodSpec{Affinity: modelAffinity(corev1.NodeSelectorOpNotIn, "h100")}},
		"the other's node":     {placement: corev1.PodSpec{NodeName: slow}},
	} {
		pod := podOf("train", test.placement)
		if pod.Spec.Containers = podSpec(5).Containers; test.class != "" {
			pod.Labels = map[string]string{v1alpha1.LabelGPUClass: test.class}
		}
		t.Run(name, func(t *testing.T) {
			if err := tm.try(pod, client.DryRunAll); test.refused {
				tm.in(t).refused(err, "5 of 4 "+string(h100))
			} else if err != nil {
				t.Error(err)
			}
		})
	}

	// Only the a100 node has room for it, once that is no longer cordoned.
	cordon := func(on bool) {
		tm.must(tm.patch(&corev1.Node{ObjectMeta: named(slow)}, `{"spec": {"unschedulable": %t}}`, on))
	}
	cordon(true)
	tm.create(podOf("either", tm.scheduled(podSpec(3))))
	b.settlesWith(h100, 3)
	b.settlesWith(a100, 3)
	tm.refused(tm.try(gpuPod("next", 2)), "5 of 4 "+string(h100), "choose one with the pod label "+v1alpha1.LabelGPUClass)
	cordon(false)
	b.settlesWith(h100, 0)

	tm.create(podOf("sliced", specWith(amount(mig, 2))))
	tm.refused(tm.try(podOf("more", specWith(amount(mig, 1)))), "3 of 2 "+string(slice))
	b.settlesWith(slice, 2)
	b.settlesWith(a100, 3)
}

// devices asks for a count of the team's DeviceClass, or with zero for all.
func (tm *team) devices(count int64) resourcev1.ResourceClaimSpec {
	exact := &resourcev1.ExactDeviceRequest{DeviceClassName: tm.namespace, Count: count}
	if count == 0 {
		exact.AllocationMode = resourcev1.DeviceAllocationModeAll
	}
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "device", Exactly: exact}}}}
}

func (tm *team) claim(name string, count int64) *resourcev1.ResourceClaim {
	return &resourcev1.ResourceClaim{ObjectMeta: named(name), Spec: tm.devices(count)}
}

func (tm *team) claimTemplate(name string, count int64) *resourcev1.ResourceClaimTemplate {
	return &resourcev1.ResourceClaimTemplate{ObjectMeta: named(name), Spec: resourcev1.ResourceClaimTemplateSpec{Spec: tm.devices(count)}}
}

func (tm *team) claimant(claim corev1.PodResourceClaim) *corev1.Pod {
	pod := podOf("train-", tm.scheduled(specWith(nil)))
	claim.Name = "devices"
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{claim}
	return pod
}

func (tm *team) podWithClaim(name string) *corev1.Pod {
	return tm.claimant(corev1.PodResourceClaim{ResourceClaimName: &name})
}

func (tm *team) podWithTemplate(name string) *corev1.Pod {
	return tm.claimant(corev1.PodResourceClaim{ResourceClaimTemplateName: &name})
}

// draTeam has a DeviceClass of its own name, and a node with 16 such devices. It returns the class's
// two resource names.
func draTeam(t *testing.T) (tm *team, extended, implicit corev1.ResourceName) {
	tm = newTeam(t, sharedFleet(t))
	extended = corev1.ResourceName("example.com/" + tm.namespace)
	slice := &resourcev1.ResourceSlice{ObjectMeta: named(tm.namespace), Spec: resourcev1.ResourceSliceSpec{
		Driver: "gpu.example.com", NodeName: new(tm.addNode("dra", nil, nil)), Pool: resourcev1.ResourcePool{Name: tm.namespace, ResourceSliceCount: 1},
	}}
	for i := range 16 {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", i)})
	}
	tm.run(slice, &resourcev1.DeviceClass{ObjectMeta: named(tm.namespace), Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: new(string(extended))}})
	return tm, extended, device.OfDeviceClass(tm.namespace)
}

func TestDevicesCountUnderEveryName(t *testing.T) {
	t.Parallel()
	tm, extended, implicit := draTeam(t)
	budgets := map[corev1.ResourceName]*storedBudget{}
	for i, name := range []corev1.ResourceName{extended, implicit} {
		budgets[name] = tm.limit(fmt.Sprint(tm.namespace, "-", i), amount(name, 7))
	}
	settlesAt := func(used int) {
		t.Helper()
		for name, b := range budgets {
			b.settlesWith(name, used)
		}
	}
	asking := func(name corev1.ResourceName, n int) *corev1.Pod {
		return podOf("train-", tm.scheduled(specWith(amount(name, n))))
	}

	tm.create(tm.claimTemplate("two", 2), tm.claim("shared", 3), tm.claim("unused", 8), tm.claimTemplate("all", 0), tm.claim("all", 0))
	settlesAt(0)
	pods := []*corev1.Pod{tm.podWithTemplate("two"), tm.podWithClaim("shared"), asking(extended, 1), asking(implicit, 1), tm.podWithClaim("shared")}
	for _, pod := range pods {
		tm.create(pod)
	}
	tm.awaitBound(pods...)
	settlesAt(7)

	both := func(to int) []string {
		return []string{fmt.Sprintf("%d of 7 %s", to, extended), fmt.Sprintf("%d of 7 %s", to, implicit), "ResourceClaim shared holds 3"}
	}
	tm.refused(tm.try(asking(extended, 1)), both(8)...)
	tm.refused(tm.try(asking(implicit, 1)), both(8)...)
	tm.refused(tm.try(tm.podWithTemplate("two")), both(9)...)
	tm.refused(tm.try(tm.podWithClaim("unused")), both(15)...)
	for name, spec := range map[string]corev1.PodSpec{"implicit": asking(implicit, 2).Spec, "claimed": tm.podWithTemplate("two").Spec} {
		tm.create(&corev1.PodTemplate{ObjectMeta: named(name), Template: corev1.PodTemplateSpec{Spec: spec}})
		tm.refused(tm.try(requestFor("job", name, 2)), both(11)...)
	}
	for _, all := range []client.Object{tm.podWithTemplate("all"), tm.podWithClaim("all"), deployment("all", 1, tm.podWithTemplate("all").Spec)} {
		tm.refused(tm.try(all), "allocationMode All")
	}

	tm.finish(pods[0], pods[1])
	settlesAt(5)
	tm.finish(pods[4])
	settlesAt(2)
}

func TestClaimThatComesAfterItsPods(t *testing.T) {
	t.Parallel()
	tm, extended, _ := draTeam(t)
	b := tm.limitAlone(amount(extended, 6))
	pods := []*corev1.Pod{tm.podWithTemplate("late"), tm.podWithTemplate("late"), tm.podWithClaim("late"), tm.podWithClaim("late")}
	for _, pod := range pods {
		tm.create(pod)
	}
	b.settlesWith(extended, 0)

	tm.refused(tm.try(tm.claimTemplate("late", 4)), "8 of 6")
	tm.refused(tm.try(tm.claimTemplate("late", 0)), "allocationMode All")
	tm.create(tm.claimTemplate("late", 2))
	tm.refused(tm.try(tm.claim("late", 3)), "7 of 6")
	tm.create(tm.claim("late", 2))
	tm.awaitBound(pods...)
	b.settlesWith(extended, 6)

	// The pods have their claims, so another template of the name is nothing to them.
	tm.delete(tm.claimTemplate("late", 2))
	tm.create(tm.claimTemplate("late", 8))
	b.settlesWith(extended, 6)
}

func TestWhatMatchesNothingSaysSo(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, sharedFleet(t))
	limits := amount(device.OfGPUClass("b200"), 1)
	maps.Copy(limits, amount("nvidia.com/h100", 1))
	tm.create(budgetFor(tm.namespace, limits))
	const noNamespace, noClass, noResource = "no namespace has the labels", `GPUClass "b200" does not exist`, "pods ask for nvidia.com/gpu"
	harness.Contains(t, tm.warnings.take(), noNamespace, noClass, noResource)

	b := awaitBudget(t, tm.fleet, tm.namespace)
	matching := func(reason string) (c *metav1.Condition) {
		t.Helper()
		b.await("have the reason "+reason, func(b *v1alpha1.Budget) bool {
			c = meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionMatching)
			return c != nil && c.Reason == reason && (c.Status == metav1.ConditionTrue) == (reason == v1alpha1.ReasonMatched)
		})
		return c
	}
	harness.Contains(t, matching(v1alpha1.ReasonNoNamespace).Message, noNamespace, noClass, noResource)
	tm.label(b.name, "yes")
	harness.Lacks(t, matching(v1alpha1.ReasonUnknownResource).Message, noNamespace)
	tm.addClass("b200", "nvidia.com/h100", "b200")
	matching(v1alpha1.ReasonMatched)
}
