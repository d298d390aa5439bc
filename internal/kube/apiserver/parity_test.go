package apiserver_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/test/controlplane"
)

// chosenByServer are the fields, beside the uid and a generated name, that a create is not
// expected to agree on.
var chosenByServer = map[string]string{
	"":                 "metadata.creationTimestamp metadata.managedFields",
	"Pod":              "status.conditions[*].lastTransitionTime",
	"PersistentVolume": "status.lastPhaseTransitionTime",
	"Service":          "spec.clusterIP spec.clusterIPs spec.ipFamilies spec.ports[*].nodePort",
}

// pair is a real API server and ours.
type pair struct {
	config *rest.Config
	client dynamic.Interface
	ours   *apiserver.Server
	seen   *witness
	warned *warnings
}

// warnings are those of the real server, but for the ones about a deprecated API.
type warnings []string

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	if !strings.Contains(text, " is deprecated in ") {
		*w = append(*w, text)
	}
}

func TestParity(t *testing.T) {
	plane := controlplane.New(t, controlplane.Options{APIServerFlags: map[string]string{
		"disable-admission-plugins": "ServiceAccount,Priority,DefaultTolerationSeconds,TaintNodesByCondition," +
			"StorageObjectInUseProtection,RuntimeClass,PodSecurity,NamespaceLifecycle,PodTopologyLabels",
	}})
	config := rest.CopyConfig(plane.Config)
	warned := &warnings{}
	config.WarningHandlerWithContext = warned
	p := pair{config, dynamic.NewForConfigOrDie(config), newServer(), newWitness(t, plane), warned}

	must(p.create(t, read[object]("testdata/crds.yaml")))
	controlplane.Eventually(t, func() error {
		p.seen.take()
		_, err := p.create(t, parse[object](widget), metav1.DryRunAll)
		if mutating, validating := p.seen.take(); mutating == nil || validating == nil {
			return errors.Join(err, errors.New("the webhooks were not called"))
		}
		return err
	})
	t.Run("discovery", p.testDiscovery)
	t.Run("accepted", func(t *testing.T) {
		for _, written := range read[[]object]("testdata/accepted.yaml") {
			t.Run(fmt.Sprint(written["kind"], "/", get(written, "metadata.name")), func(t *testing.T) { p.testCreate(t, written) })
		}
	})
	t.Run("refused", p.testRefused)
	t.Run("mistakes", p.testMistakes)
	t.Run("corpus", p.testCorpus)
	t.Run("update", p.testUpdates)
	t.Run("ratcheting", p.testRatcheting)
}

// resource also puts o in a namespace, as kubectl would.
func (p pair) resource(o object) dynamic.ResourceInterface {
	kind, u := kindOf(p.ours, o), unstructured.Unstructured{Object: o}
	if !kind.Namespaced {
		return p.client.Resource(kind.Resource)
	}
	if u.GetNamespace() == "" {
		u.SetNamespace("default")
	}
	return p.client.Resource(kind.Resource).Namespace(u.GetNamespace())
}

func (p pair) create(t *testing.T, o object, dryRun ...string) (object, error) {
	created, err := p.resource(o).Create(t.Context(), &unstructured.Unstructured{Object: o},
		metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return nil, err
	}
	return created.Object, nil
}

func (p pair) testDiscovery(t *testing.T) {
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(p.config).ServerGroupsAndResources()
	if err != nil || len(lists) < 20 {
		t.Fatalf("discovered %d versions: %v", len(lists), err)
	}
	mapper := p.ours.RESTMapper()
	for _, list := range lists {
		version := must(schema.ParseGroupVersion(list.GroupVersion))
		for _, served := range list.APIResources {
			if strings.Contains(served.Name, "/") {
				continue
			}
			gvk, gvr := version.WithKind(served.Kind), version.WithResource(served.Name)
			kind, mapping := must(p.ours.Kind(gvk)), must(mapper.RESTMapping(gvk.GroupKind(), gvk.Version))
			if kind.IsBuiltIn() && slices.Contains(served.Verbs, "watch") && !apiserver.HasStrategy(kind) {
				t.Errorf("%s is stored, and has no strategy", gvk)
			}
			expect(t,
				[]any{gvr, gvr, gvk, true, served.Namespaced, served.Namespaced},
				[]any{kind.Resource, mapping.Resource, must(mapper.KindFor(gvr)), kind.Known, kind.Namespaced, mapping.Scope.Name() == "namespace"})
		}
	}
}

func (p pair) testCreate(t *testing.T, written object) {
	p.seen.take()
	*p.warned = nil
	answer, err := p.create(t, written, metav1.DryRunAll)
	if err != nil {
		t.Fatal(err)
	}
	ours, result := admit(t, p.ours, written, nil)
	expect(t, outcome{Warnings: sorted(*p.warned)}, result)

	kind := kindOf(p.ours, written)
	decoded, _ := p.ours.Decode(kind, must(json.Marshal(written)), false)
	if kind.GVK.Group == "admissionregistration.k8s.io" {
		// These are never sent to a webhook.
		expect(t, withoutChoices(answer), withoutChoices(ours))
	} else {
		mutating, validating := p.seen.take()
		expect(t, without(mutating, "metadata.managedFields"), decoded)
		expect(t, withoutChoices(validating), withoutChoices(ours))
	}
	again, _ := p.ours.Redefault(kind, decoded)
	expect(t, decoded, again)
}

func withoutChoices(o object) object {
	text := string(must(json.Marshal(o)))
	text = strings.ReplaceAll(text, fmt.Sprint(get(o, "metadata.uid")), "UID")
	if get(o, "metadata.generateName") != nil {
		text = strings.ReplaceAll(text, fmt.Sprint(get(o, "metadata.name")), "NAME")
	}
	return without(parse[object](text), chosenByServer[""]+" "+chosenByServer[fmt.Sprint(o["kind"])])
}

func without(o object, paths string) object {
	for path := range strings.FieldsSeq(paths) {
		o = must(fieldpath.MustParse(path).Set(o, nil))
	}
	return o
}

func (p pair) testRefused(t *testing.T) {
	for _, c := range read[[]struct {
		Object object   `json:"object"`
		Errors []string `json:"errors"`
	}]("testdata/refused.yaml") {
		_, result := admit(t, p.ours, c.Object, nil)
		expect(t, outcome{Errors: sorted(c.Errors)}, outcome{sorted(result.Errors), result.Undecided, result.Warnings})
		if _, err := p.create(t, c.Object, metav1.DryRunAll); !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
			t.Errorf("we say %q, but the server says: %v", c.Errors, err)
		}
	}
}

func (p pair) testCorpus(t *testing.T) {
	corpus := os.Getenv("USHER_CORPUS")
	if corpus == "" {
		t.Skip("USHER_CORPUS is not set")
	}
	files := must(filepath.Glob(filepath.Join(corpus, "admission", "*", "cases", "*.yaml")))
	if len(files) == 0 {
		t.Fatalf("%s has no cases", corpus)
	}
	for _, file := range files {
		t.Run(strings.TrimPrefix(file, corpus), func(t *testing.T) { p.testCreate(t, read[object](file)) })
	}
}

// testUpdate changes one field of what was written, if path is set, and replaces stored with it.
func (p pair) testUpdate(t *testing.T, written, stored object, path string, value any, wantRefusal bool) {
	t.Helper()
	changed := runtime.DeepCopyJSON(written)
	if path != "" {
		changed = must(fieldpath.MustParse(path).Set(changed, value))
	}
	ours, result := admit(t, p.ours, changed, stored)

	request := &unstructured.Unstructured{Object: changed}
	request.SetResourceVersion(fmt.Sprint(get(stored, "metadata.resourceVersion")))
	theirs, err := p.resource(changed).Update(t.Context(), request, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case apierrors.IsInvalid(err) != wantRefusal || err != nil && !wantRefusal || len(result.Errors) > 0 != wantRefusal:
		t.Errorf("setting %s of a %s: we say %q, and the server says: %v", path, written["kind"], result.Errors, err)
	case !wantRefusal:
		expect(t, without(theirs.Object, "metadata.managedFields"), without(ours, "metadata.managedFields"))
	}
}

func (p pair) testUpdates(t *testing.T) {
	type change struct {
		path    string
		value   any
		refused bool
	}
	image := change{"spec.template.spec.containers[0].image", "b", false}
	changes := map[string][]change{
		"Deployment/minimal": {image, {"spec.selector.matchExpressions", parse[any](`[{key: app, operator: Exists}]`), true}},
		"DaemonSet/minimal":  {image, {"spec.minReadySeconds", int64(1), false}},
		"StatefulSet/claims": {image},
		"Pod/minimal":        {{"spec.containers[0].image", "b", false}},
		"Service/balanced":   {{"spec.ports[0].port", int64(81), false}, {"spec.type", "ClusterIP", false}},
		"Namespace/team":     nil,
		"Secret/mixed":       {{"stringData.c", "d", false}},
		"Widget/minimal":     {{"spec.size", int64(2), false}, {"spec.size", int64(11), true}},
		"Proxy/minimal":      {{"spec.port", int64(8080), false}, {"spec.mode", "External", true}},
	}
	for _, written := range read[[]object]("testdata/accepted.yaml") {
		name := fmt.Sprint(written["kind"], "/", get(written, "metadata.name"))
		own, ok := changes[name]
		if !ok {
			continue
		}
		delete(changes, name)
		stored := must(p.create(t, written))
		for _, c := range append(own, change{}, change{"metadata.annotations.a", "b", false}) {
			p.testUpdate(t, written, stored, c.path, c.value, c.refused)
		}
	}
	if len(changes) > 0 {
		t.Errorf("no object for %v", changes)
	}
}

// testRatcheting stores an object that breaks v1's schema by writing it as v1beta1, which is open.
func (p pair) testRatcheting(t *testing.T) {
	written := parse[object](`{apiVersion: example.com/v1beta1, kind: Widget, metadata: {name: old}, spec: {size: 20, network: x, zone: a}}`)
	must(p.create(t, written))
	written["apiVersion"] = "example.com/v1"
	stored := must(p.resource(written).Get(t.Context(), "old", metav1.GetOptions{})).Object

	p.testUpdate(t, written, stored, "spec.code", "a", false)
	p.testUpdate(t, written, stored, "spec.size", int64(21), true)
	p.testUpdate(t, written, stored, "spec.network", "y", true)
	p.testUpdate(t, written, stored, "spec.zone", "b", true)
}
