package multicluster

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestLifeOfAWorkWithKubectl(t *testing.T) {
	tn := newTenant(t, east)
	w := tn.work("training")
	file := fmt.Sprintf(`
apiVersion: usher.dev/v1alpha1
kind: Work
metadata: {name: training, namespace: %s}
spec:
  cluster: %[1]s
  manifests: [%s, %s, %s, %s]`, tn.name, job, strings.ReplaceAll(request, "\n\t\t", " "), template, configMap("settings", "rate: fast"))
	hub.Run(t, file, "apply", "-f", "-")
	tn.await(w, "Progressing: Applied/Progressing Applied/Progressing Applied/Healthy Applied/Healthy")
	tn.expectWrites("PATCH worker", "PATCH settings", "PATCH nodes", "PATCH train")
	want := v1alpha1.ManifestIdentifier{MemberObject: v1alpha1.MemberObject{Group: "batch", Version: "v1", Kind: "Job", Namespace: tn.name, Name: "train"}}
	if got := w.Status.ManifestStatuses[0].Identifier; got != want {
		t.Errorf("the identifier is %+v, want %+v", got, want)
	}

	const then = `lastTransitionTime: "2026-01-01T00:00:00Z"`
	tn.setStatus(request, `{conditions: [{type: Provisioned, status: "True", reason: Found, message: two nodes, `+then+`}]}`)
	tn.await(w, "Progressing: Applied/Progressing Applied/Healthy Applied/Healthy Applied/Healthy", `"active":1`, "0 of 1 pods run")
	tn.setPods("train", 1, succeeded)
	harness.Contains(t, hub.Run(t, "", "wait", "-n", tn.name, "--for", "condition=Ready", "--timeout", "1m", "ushwork/training"), "condition met")
	table := strings.Join(strings.Fields(hub.Run(t, "", "get", "-n", tn.name, "works,ushmember")), " ")
	harness.Contains(t, table, "training "+tn.name+" True Succeeded True Succeeded", tn.name+" True Reachable v1.")
	tn.awaitEvent("Normal Succeeded Job " + tn.name + "/train: the Job is complete")
	tn.awaitMetric("usher_works", `,health="Succeeded"`, 1)
	harness.Contains(t, hub.Run(t, file, "apply", "-f", "-"), "unchanged")
	harness.Contains(t, hub.Refused(t, "", "patch", "-n", tn.name, "work/training", "--type", "merge", "-p", `{"spec":{"cluster":"other"}}`), "immutable")

	hub.Run(t, file, "delete", "--timeout", "1m", "-f", "-")
	tn.expectWrites("DELETE train", "DELETE nodes", "DELETE worker", "DELETE settings")
	if left := tn.find(job); left != nil {
		t.Errorf("the Job is left, with the finalizers %q", left.GetFinalizers())
	}
	tn.awaitMetric("usher_works", `,health="Succeeded"`, 0)
}

func TestNamespacesAndDefinitionsComeFirstAndStayWhileInUse(t *testing.T) {
	tn := newTenant(t, west)
	space := tn.name + "-own"
	namespace := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", space)
	definition := strings.NewReplacer("widget", "gadget", "Widget", "Gadget", "example.com", "gadgets.example.com").Replace(widgets)
	gadget := fmt.Sprintf("{apiVersion: gadgets.example.com/v1, kind: Gadget, metadata: {name: one, namespace: %s}}", space)
	w := tn.create("stack", gadget, definition, namespace)
	tn.await(w, "HealthUnknown: Applied/Unknown Applied/Healthy Applied/Healthy", "no health rule and no Ready condition")
	if got := tn.takeWrites(); len(got) < 3 || got[0] != "PATCH "+space || got[1] != "PATCH gadgets.gadgets.example.com" {
		t.Errorf("the writes are %q, want the namespace, the definition, and then the gadget", got)
	}
	if got := w.Status.ManifestStatuses[2].Identifier.Namespace; got != "" {
		t.Errorf("a Namespace is reported in the namespace %q", got)
	}

	tn.relist(w, gadget)
	tn.await(w, "HealthUnknown: Applied/Unknown")
	tn.expectWrites()

	// With no controller manager, the namespace stays Terminating.
	tn.relist(w)
	tn.await(w, "Pruning:", "Namespace "+space+" is not deleted yet")
	tn.expectWrites("DELETE one", "DELETE gadgets.gadgets.example.com", "DELETE "+space)
}

func TestEditsReachTheMemberAndPrune(t *testing.T) {
	tn := newTenant(t, east)
	a, b := configMap("a", "kept: one, dropped: two"), configMap("b", "")
	w := tn.create("config", a, b)
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy")
	tn.patch(a, "{data: {theirs: three}}")
	tn.takeWrites()

	tn.relist(w, configMap("a", "kept: four"))
	tn.await(w, "Healthy: Applied/Healthy")
	tn.expectData(a, "map[kept:four theirs:three]")
	tn.expectData(b, "absent")
	tn.expectWrites("PATCH a", "DELETE b")
	if len(w.Status.Inventory) != 1 {
		t.Errorf("the inventory is %+v, want a alone", w.Status.Inventory)
	}
}

func TestDriftIsRepaired(t *testing.T) {
	tn := newTenant(t, west)
	settings, secret := configMap("settings", "rate: fast"), "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: sesame}}"
	w := tn.create("config", settings, secret)
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy")

	for _, drift := range []string{"{data: {rate: slow}}", "{data: null}", "{metadata: {labels: null}, data: {rate: slow}}"} {
		tn.patch(settings, drift)
		tn.awaitData(settings, "map[rate:fast]")
		tn.await(w, "Healthy: Applied/Healthy Applied/Healthy", `"resourceVersion":"`+tn.find(settings).GetResourceVersion())
	}
	must(t, west.Client.Delete(t.Context(), tn.object(settings)))
	tn.awaitData(settings, "map[rate:fast]")
	tn.patch(secret, "{stringData: {key: other}}")
	tn.awaitData(secret, "map[key:c2VzYW1l]")
	tn.awaitEvent("Normal Repaired ConfigMap " + tn.name + "/settings")
}

func TestAWorkTooLargeToCacheIsAppliedRepairedAndRemoved(t *testing.T) {
	tn := newTenant(t, west)
	value := strings.Repeat("x", 300<<10)
	settings := configMap("settings", "rate: "+value)
	w := tn.create("config", settings)
	tn.await(w, "Healthy: Applied/Healthy")
	tn.patch(settings, "{data: {rate: slow}}")
	tn.awaitData(settings, "map[rate:"+value+"]")
	must(t, hub.Client.Delete(t.Context(), w))
	tn.awaitGone(w)
}

func TestAFightOverAFieldSlowsDown(t *testing.T) {
	tn := newTenant(t, east)
	settings := configMap("settings", "rate: fast")
	began := time.Now()
	w := tn.create("config", settings)
	for range 4 {
		tn.awaitData(settings, "map[rate:fast]")
		tn.patch(settings, "{data: {rate: slow}}")
	}
	tn.awaitData(settings, "map[rate:fast]")
	if took, pauses := time.Since(began), (250+500+1000+2000)*time.Millisecond; took < pauses {
		t.Errorf("four repairs took %s, less than the %s of their pauses", took, pauses)
	}
	controlplane.Eventually(t, func() error {
		tn.patch(settings, "{data: {rate: slow}}")
		if must(t, tn.refresh(w)); summary(w) != "Drifted: Drifted/Healthy" {
			return fmt.Errorf("the Work is %q, want it to show the drift", summary(w))
		}
		return nil
	})
	tn.awaitEvent("Warning Drifted ConfigMap")
}

func TestNothingIsAdopted(t *testing.T) {
	tn := newTenant(t, west)
	theirs, taken := widget("theirs", "size: 1"), widget("taken", "size: 1")
	tn.replace(theirs)
	tn.setStatus(theirs, readyStatus("True", "private"))
	first := tn.create("first", taken)
	tn.await(first, "HealthUnknown: Applied/Unknown")
	tn.setStatus(taken, readyStatus("True", "private"))
	tn.await(first, "Healthy: Applied/Healthy")
	tn.takeWrites()

	second := tn.create("second", widget("theirs", "size: 2"), widget("taken", "size: 2"), configMap("free", ""))
	tn.await(second, "NotOwned: NotOwned/Unknown NotOwned/Unknown Applied/Healthy")
	if status := tn.statusText(second); strings.Contains(status, "private") {
		t.Errorf("the Work shows the status of an object that is not its own: %s", status)
	}
	tn.awaitEvent("Warning NotOwned Widget")
	tn.delete(second)
	tn.awaitGone(second)
	tn.expectWrites("PATCH free", "DELETE free")
}

func TestAnObjectThatAppearsAfterTheReadIsLeftAlone(t *testing.T) {
	theirs := configMap("raced", "owner: them")
	check := func(tn *tenant, w *v1alpha1.Work) {
		tn.delete(w)
		tn.awaitGone(w)
		tn.expectData(theirs, "map[owner:them]")
	}
	t.Run("create", func(t *testing.T) {
		tn := newTenant(t, east)
		tn.before(http.MethodPatch, "raced", func() { tn.replace(theirs) })
		w := tn.create("race", configMap("raced", "owner: us"))
		tn.await(w, "NotOwned: NotOwned/Unknown")
		check(tn, w)
	})
	t.Run("update", func(t *testing.T) {
		tn := newTenant(t, east)
		w := tn.create("race", configMap("raced", "owner: us"))
		tn.await(w, "Healthy: Applied/Healthy")
		tn.before(http.MethodPatch, "raced", func() { tn.replace(theirs) })
		tn.relist(w, configMap("raced", "owner: still-us"))
		tn.await(w, "NotOwned: NotOwned/Unknown")
		check(tn, w)
	})
	t.Run("delete", func(t *testing.T) {
		tn := newTenant(t, east)
		w := tn.create("race", configMap("raced", "owner: us"))
		tn.await(w, "Healthy: Applied/Healthy")
		tn.before(http.MethodDelete, "raced", func() { tn.replace(theirs) })
		check(tn, w)
	})
}

func TestSuspendStopsWritesButNotStatus(t *testing.T) {
	tn := newTenant(t, east)
	gauge, changed, dropped, added := widget("gauge", ""), configMap("changed", "v: one"), configMap("dropped", ""), configMap("added", "")
	w := tn.create("paused", gauge, changed, dropped)
	tn.await(w, "HealthUnknown: Applied/Unknown Applied/Healthy Applied/Healthy")
	tn.takeWrites()

	tn.edit(w, func(spec *v1alpha1.WorkSpec) {
		spec.Suspend, spec.Manifests = true, tn.manifests(gauge, configMap("changed", "v: two"), added)
	})
	tn.await(w, "Suspended: Applied/Unknown Suspended/Healthy Suspended/Unknown")
	tn.setStatus(gauge, readyStatus("False", "overheated"))
	tn.await(w, "Suspended: Applied/Unhealthy Suspended/Healthy Suspended/Unknown", "overheated")
	tn.expectWrites()

	tn.edit(w, func(spec *v1alpha1.WorkSpec) { spec.Suspend = false })
	tn.await(w, "Unhealthy: Applied/Unhealthy Applied/Healthy Applied/Healthy")
	tn.expectWrites("PATCH changed", "PATCH added", "DELETE dropped")

	tn.edit(w, func(spec *v1alpha1.WorkSpec) { spec.Suspend = true })
	tn.delete(w)
	tn.await(w, "Deleting: Deleting/Unknown Deleting/Unknown Deleting/Unknown", "the Work is suspended")
	tn.expectWrites()
	tn.edit(w, func(spec *v1alpha1.WorkSpec) { spec.Suspend = false })
	tn.awaitGone(w)
	tn.expectData(added, "absent")
}

func TestDeletionWaitsStageByStage(t *testing.T) {
	tn := newTenant(t, west)
	held, settings := widget("held", ""), configMap("settings", "rate: fast")
	w := tn.create("stack", held, settings)
	tn.await(w, "HealthUnknown: Applied/Unknown Applied/Healthy")
	tn.patch(held, "{metadata: {finalizers: [example.com/hold]}}")
	tn.setStatus(held, readyStatus("True", "busy"))
	tn.await(w, "Healthy: Applied/Healthy Applied/Healthy")

	tn.delete(w)
	tn.await(w, "Deleting: Deleting/Unknown Deleting/Unknown", "example.com/hold", "deletionPolicy: Orphan")
	if status := tn.statusText(w); strings.Contains(status, "busy") {
		t.Errorf("a Work that is being deleted still has its objects' status: %s", status)
	}
	tn.expectData(settings, "map[rate:fast]")
	tn.patch(held, "{metadata: {finalizers: null}}")
	tn.awaitGone(w)
	tn.expectData(settings, "absent")
}

func TestOrphanedObjectsStayAndAreNotAdopted(t *testing.T) {
	tn := newTenant(t, east)
	settings := configMap("settings", "rate: fast")
	w := tn.create("config", settings)
	tn.await(w, "Healthy: Applied/Healthy")
	tn.edit(w, func(spec *v1alpha1.WorkSpec) { spec.DeletionPolicy = v1alpha1.DeletionPolicyOrphan })
	tn.delete(w)
	tn.awaitGone(w)
	tn.await(tn.create("config", configMap("settings", "rate: slow")), "NotOwned: NotOwned/Unknown")
	tn.expectData(settings, "map[rate:fast]")
}

func TestTheMembersRefusalAppearsWhole(t *testing.T) {
	tn := newTenant(t, west)
	bad := widget("bad", "size: 101, colour: blue")
	w := tn.create("mixed", bad, widget("misspelt", "sise: 1"), configMap("good", ""), "{apiVersion: example.com/v1, kind: Gizmo, metadata: {name: x}}")
	tn.await(w, "Refused: Refused/Unknown Refused/Unknown Applied/Healthy KindNotServed/Unknown", ".spec.sise: field not declared")
	direct := west.Client.Create(t.Context(), tn.object(bad))
	// The member lists the causes in no fixed order.
	if got := w.Status.ManifestStatuses[0].Message; len(got) != len(direct.Error()) {
		t.Errorf("the message is %q, but the member says %q", got, direct)
	}
	harness.Contains(t, w.Status.ManifestStatuses[0].Message, "less than or equal to 100", `supported values: "red", "green"`)
	if w.Status.Health != v1alpha1.HealthUnhealthy {
		t.Errorf("a Work with a refused manifest is %s", w.Status.Health)
	}
	tn.awaitEvent("Warning Refused Widget")
	tn.delete(w)
	tn.awaitGone(w)
}

func TestTheMembersRBACDecides(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	tn := bareTenant(t, hub, east)
	tn.join(read(t, east.Kubeconfig))
	user, verbs := "usher:"+tn.name, []string{"get", "create", "patch", "delete"}
	tn.grant(user, rbacv1.PolicyRule{APIGroups: []string{"autoscaling.x-k8s.io"}, Resources: []string{"provisioningrequests"}, Verbs: verbs})

	// The kubeconfig is an administrator's, and lends the tenant nothing.
	w, doomed := tn.create("capacity", request, template), tn.create("doomed", configMap("settings", ""))
	tn.await(w, "Refused: Waiting/Unknown Refused/Unknown", `User \"`+user+`\" cannot get resource \"podtemplates\"`, "waits until spec.manifests[1]")
	if tn.find(request) != nil {
		t.Error("the request was created without its template")
	}
	tn.await(doomed, "Refused: Refused/Unknown")
	tn.delete(doomed)
	tn.awaitGone(doomed)

	tn.grant(user, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"podtemplates"}, Verbs: verbs})
	tn.await(w, "Unhealthy: Applied/Unhealthy Applied/Healthy")
}
