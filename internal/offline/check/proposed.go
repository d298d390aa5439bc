package check

import (
	"context"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// The input's version of a parameter or a CRD of the authority lifts nothing. Once it is applied it holds, though, and
// so what it would refuse is refused.

// overrules reports whether the authority may have another version of an item, which references then get.
func (c *checker) overrules(ctx context.Context, it *item) bool {
	if held := c.context.get(it.id()); held != nil {
		return held[0].digest() != it.digest()
	}
	stored, _ := c.stored(ctx, it.gvk, it.key) // Where that fails, so does each reference.
	return stored != nil
}

// findProposedParams returns the input's versions of the authority's parameters.
func (c *checker) findProposedParams(ctx context.Context) map[identity][]*item {
	proposed := map[identity][]*item{}
	for kind := range c.authorityParams {
		for _, id := range c.input.list(kind, metav1.NamespaceAll) {
			if versions := c.files.inInput(id); c.authorityParams.mayName(id) && slices.ContainsFunc(versions, func(it *item) bool { return c.overrules(ctx, it) }) {
				proposed[id] = versions
			}
		}
	}
	return proposed
}

// judgeByProposedParams adds what the policies would deny with the input's parameters.
func (c *checker) judgeByProposedParams(ctx context.Context, it *item, request policy.Request) {
	if len(c.proposedParams) == 0 {
		return
	}
	reviewer := *c.reviewer
	reviewer.View = proposedView{c.files, c.proposedParams}
	verdict := reviewer.Validate(ctx, request)
	known := findingsOf(it.result)
	verdict.Violations = slices.DeleteFunc(verdict.Violations, func(v review.Violation) bool { return v.Policy == "" || known.hasViolation(v) })
	it.noteAbout(request.Object, it.result, review.Verdict{Violations: verdict.Violations, Undecided: verdict.Undecided})
}

// proposedView is a scope's view once its parameters have replaced the authority's. Policies read those as unstructured objects.
type proposedView struct {
	*fileView
	params map[identity][]*item
}

func (v proposedView) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	gvk := into.GetObjectKind().GroupVersionKind()
	versions := v.params[identity{gvk.GroupKind(), key}]
	if versions == nil {
		return v.fileView.Get(ctx, key, into, opts...)
	}
	object, err := v.readOne(gvk, versions)
	if err != nil {
		return err
	}
	return fill(into, object)
}

func (v proposedView) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	list, isParams := into.(*unstructured.UnstructuredList)
	if !isParams {
		return v.fileView.List(ctx, into, opts...)
	}
	// The input may change the labels by which one is selected.
	options, gvk := new(client.ListOptions).ApplyOptions(opts), list.GroupVersionKind()
	if err := v.fileView.List(ctx, list, client.InNamespace(options.Namespace)); err != nil {
		return err
	}
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	for i := range list.Items {
		if versions := v.params[identity{gvk.GroupKind(), client.ObjectKeyFromObject(&list.Items[i])}]; versions != nil {
			var err error
			if list.Items[i].Object, err = v.readOne(gvk, versions); err != nil {
				return err
			}
		}
	}
	list.Items = slices.DeleteFunc(list.Items, func(u unstructured.Unstructured) bool {
		return options.LabelSelector != nil && !options.LabelSelector.Matches(labels.Set(u.GetLabels()))
	})
	return nil
}

// judgeByProposedCRD adds what the input's CRD would refuse in an item, where the authority has another.
func (c *checker) judgeByProposedCRD(ctx context.Context, it *item, request policy.Request) {
	if !it.kind.Known || it.kind.IsBuiltIn() || it.gvk.Group == v1alpha1.GroupName {
		return
	}
	versions := c.files.inInput(identity{crdKind.GroupKind(), client.ObjectKey{Name: it.kind.Resource.GroupResource().String()}})
	if !slices.ContainsFunc(versions, func(crd *item) bool { return c.overrules(ctx, crd) }) {
		return
	}
	refusals := 0
	found := &report.Result{}
	for _, crd := range versions {
		findings := c.tryCRD(crd, it, request)
		if len(findings.Errors) > 0 {
			refusals++
		}
		it.noteServer(found, apiserver.Findings{Errors: findings.Errors, Undecided: findings.Undecided})
	}
	if refusals > 0 && refusals < len(versions) {
		it.leaveUndecided("%v", ambiguous(versions))
		return
	}
	it.result.Adopt(found)
}

func (c *checker) tryCRD(crd, it *item, request policy.Request) apiserver.Findings {
	load, _ := c.proposedServers.LoadOrStore(crd.digest(), sync.OnceValue(func() *apiserver.Server {
		return apiserver.New(apiserver.Options{CRDs: [][]byte{crd.data}, Release: c.release})
	}))
	server := load.(func() *apiserver.Server)()
	kind, err := server.Kind(it.gvk)
	if err != nil {
		return apiserver.Findings{Errors: field.ErrorList{field.Invalid(field.NewPath("kind"), it.gvk.Kind, err.Error())}}
	}
	// Only what was written can be an unknown field, and only what mutation has left can break the schema.
	_, findings := server.Decode(kind, it.data, it.source.Encrypted)
	if object, _ := server.Redefault(kind, request.Object); object != nil {
		_, prepared := server.Prepare(kind, object, request.OldObject)
		findings.Errors, findings.Undecided = append(findings.Errors, prepared.Errors...), append(findings.Undecided, prepared.Undecided...)
	}
	return findings
}
