package multicluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func configMap(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}", name, data)
}

func widget(name, spec string) string {
	return fmt.Sprintf("{apiVersion: example.com/v1, kind: Widget, metadata: {name: %s}, spec: {%s}}", name, spec)
}

const podSpec = "{restartPolicy: Never, containers: [{name: main, image: example.com/train:1}]}"

const (
	job      = "{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {template: {spec: " + podSpec + "}}}"
	template = "{apiVersion: v1, kind: PodTemplate, metadata: {name: worker}, template: {spec: " + podSpec + "}}"
	request  = `{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: nodes},
		spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{count: 2, podTemplateRef: {name: worker}}]}}`
)

func readyStatus(status, message string) string {
	return fmt.Sprintf("{conditions: [{type: Ready, status: %q, message: %q}]}", status, message)
}

func (tn *tenant) manifests(documents ...string) (list []runtime.RawExtension) {
	tn.Helper()
	for _, document := range documents {
		raw, err := yaml.YAMLToJSON([]byte(document))
		must(tn, err)
		list = append(list, runtime.RawExtension{Raw: raw})
	}
	return list
}

func (tn *tenant) work(name string, documents ...string) *v1alpha1.Work {
	return &v1alpha1.Work{
		ObjectMeta: metav1.ObjectMeta{Namespace: tn.name, Name: name},
		Spec:       v1alpha1.WorkSpec{Cluster: tn.name, Manifests: tn.manifests(documents...)},
	}
}

func (tn *tenant) create(name string, documents ...string) *v1alpha1.Work {
	tn.Helper()
	w := tn.work(name, documents...)
	must(tn, tn.hub.Client.Create(tn.Context(), w))
	return w
}

func (tn *tenant) refresh(w *v1alpha1.Work) error {
	var current v1alpha1.Work
	err := tn.hub.Client.Get(tn.Context(), client.ObjectKeyFromObject(w), &current)
	if err == nil {
		*w = current
	}
	return err
}

func (tn *tenant) edit(w *v1alpha1.Work, change func(*v1alpha1.WorkSpec)) {
	tn.Helper()
	patch := client.MergeFrom(w.DeepCopy())
	change(&w.Spec)
	must(tn, tn.hub.Client.Patch(tn.Context(), w, patch))
}

func (tn *tenant) relist(w *v1alpha1.Work, documents ...string) {
	tn.Helper()
	tn.edit(w, func(spec *v1alpha1.WorkSpec) { spec.Manifests = tn.manifests(documents...) })
}

func ready(w *v1alpha1.Work) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(w.Status.Conditions, v1alpha1.ConditionReady), &metav1.Condition{})
}

// summary is the reason of Ready, and then the reason and health of each manifest.
func summary(w *v1alpha1.Work) string {
	parts := []string{ready(w).Reason + ":"}
	for _, s := range w.Status.ManifestStatuses {
		parts = append(parts, fmt.Sprintf("%s/%s", s.Reason, s.Health))
	}
	return strings.Join(parts, " ")
}

// await reads w until the status of its present spec has a summary, and holds each of parts.
func (tn *tenant) await(w *v1alpha1.Work, want string, parts ...string) {
	tn.Helper()
	controlplane.Eventually(tn, func() error {
		must(tn, tn.refresh(w))
		status := tn.statusText(w)
		matches := summary(w) == want && w.Status.ObservedGeneration == w.Generation
		for _, part := range parts {
			matches = matches && strings.Contains(status, part)
		}
		if !matches {
			return fmt.Errorf("the Work %s is %q, want %q with %q:\n%.4000s", w.Name, summary(w), want, parts, status)
		}
		return nil
	})
}

func (tn *tenant) statusText(w *v1alpha1.Work) string {
	text, err := json.Marshal(w.Status)
	must(tn, err)
	return string(text)
}

func (tn *tenant) delete(w *v1alpha1.Work) {
	tn.Helper()
	must(tn, tn.hub.Client.Delete(tn.Context(), w))
}

func (tn *tenant) awaitGone(w *v1alpha1.Work) {
	tn.Helper()
	controlplane.Eventually(tn, func() error {
		if err := tn.refresh(w); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the Work %s is still there (%w): %s", w.Name, err, tn.statusText(w))
		}
		return nil
	})
}

// object is a manifest as a client would send it to the member.
func (tn *tenant) object(document string) *unstructured.Unstructured {
	object := harness.Object(tn, "", document)
	object.SetNamespace(cmp.Or(object.GetNamespace(), tn.name))
	return object
}

// find returns the member's object for a manifest, or nil.
func (tn *tenant) find(document string) *unstructured.Unstructured {
	tn.Helper()
	object := tn.object(document)
	err := tn.member.Client.Get(tn.Context(), client.ObjectKeyFromObject(object), object)
	if must(tn, client.IgnoreNotFound(err)); err != nil {
		return nil
	}
	return object
}

// data shows the data of a ConfigMap or Secret on the member, or "absent".
func (tn *tenant) data(document string) string {
	tn.Helper()
	if object := tn.find(document); object != nil {
		return fmt.Sprint(object.Object["data"])
	}
	return "absent"
}

func (tn *tenant) expectData(document, want string) {
	tn.Helper()
	if got := tn.data(document); got != want {
		tn.Errorf("the member has %s for %s, want %s", got, document, want)
	}
}

func (tn *tenant) awaitData(document, want string) {
	tn.Helper()
	controlplane.Eventually(tn, func() error {
		if got := tn.data(document); got != want {
			return fmt.Errorf("the member has %s for %s, want %s", got, document, want)
		}
		return nil
	})
}

func (tn *tenant) mergePatch(text string) client.Patch {
	return client.RawPatch(types.MergePatchType, tn.manifests(text)[0].Raw)
}

// patch changes the member's object for a manifest, as somebody other than Usher.
func (tn *tenant) patch(document, patch string) {
	tn.Helper()
	must(tn, tn.member.Client.Patch(tn.Context(), tn.object(document), tn.mergePatch(patch)))
}

func (tn *tenant) setStatus(document, status string) {
	tn.Helper()
	must(tn, tn.member.Client.Status().Patch(tn.Context(), tn.object(document), tn.mergePatch("{status: "+status+"}")))
}

// replace puts somebody else's object in the place of any that has its name. An interceptor may call it.
func (tn *tenant) replace(document string) {
	err := client.IgnoreNotFound(tn.member.Client.Delete(tn.Context(), tn.object(document)))
	if err := cmp.Or(err, tn.member.Client.Create(tn.Context(), tn.object(document))); err != nil {
		tn.Error(err)
	}
}
