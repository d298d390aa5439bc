// Package why says what a workload, pod or request waits for, and who holds that. It reads with the caller's own
// rights, so it shows nothing that they may not read.
package why

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/cli/status"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/paged"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// Answer is read by programs as JSON, which may gain fields but never changes one. No list is null.
type Answer struct {
	Version   int    `json:"version"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     State  `json:"state"`
	// Summary says how far the object has come.
	Summary string `json:"summary"`
	Waits   []Wait `json:"waits"`
	// Notes say what could not be read, and what is left out for that.
	Notes []string `json:"notes"`
}

// State says whether an object waits.
type State string

// The states. Unknown means that no wait was found, but that the caller may not read enough to rule one out.
const (
	Waiting    State = "Waiting"
	NotWaiting State = "NotWaiting"
	Unknown    State = "Unknown"
)

// Wait is one thing that an object waits for.
type Wait struct {
	For Cause `json:"for"`
	// Name is that of the budget, quota, request, gate, queue or node, if the cause has one.
	Name string `json:"name,omitempty"`
	// Pods is how many of the object's existing pods wait for it.
	Pods    int     `json:"pods"`
	Message string  `json:"message"`
	Limits  []Limit `json:"limits"`
	// Holders come largest first for each resource.
	Holders []Holder `json:"holders"`
}

// Cause is a kind of wait.
type Cause string

// The causes.
const (
	Budget        Cause = "Budget"
	ResourceQuota Cause = "ResourceQuota"
	OlderRequest  Cause = "OlderRequest"
	OlderGang     Cause = "OlderGang"
	Capacity      Cause = "Capacity"
	Request       Cause = "Request"
	Claim         Cause = "Claim"
	Gate          Cause = "Gate"
	Kueue         Cause = "Kueue"
	Suspension    Cause = "Suspension"
	PodCreation   Cause = "PodCreation"
	Provisioner   Cause = "Provisioner"
	Scheduler     Cause = "Scheduler"
	Kubelet       Cause = "Kubelet"
	Usher         Cause = "Usher"
	Placement     Cause = "Placement"
	Member        Cause = "Member"
)

// Limit is how full a budget, a quota or the matching nodes are in one resource.
type Limit struct {
	Resource string            `json:"resource"`
	Used     resource.Quantity `json:"used"`
	Limit    resource.Quantity `json:"limit"`
}

// Holder has some of what is waited for.
type Holder struct {
	Namespace string            `json:"namespace"`
	Kind      string            `json:"kind"`
	Name      string            `json:"name"`
	Resource  string            `json:"resource"`
	Held      resource.Quantity `json:"held"`
}

// Subject names the object to explain.
type Subject struct {
	Kind     schema.GroupVersionKind
	Resource string
	Key      client.ObjectKey
}

// Cluster is what an answer is read from.
type Cluster struct {
	Reader client.Reader
	Mapper meta.RESTMapper
	// ExemptNamespaces and ExemptionsAssumed are as in status.Options.
	ExemptNamespaces  []string
	ExemptionsAssumed bool
}

// inquiry is the state of one call of Explain. It reads each thing once, when that is first needed.
type inquiry struct {
	Cluster
	namespace string
	answer    *Answer
	// err is the first failure other than a missing right.
	err error
	// incomplete means that a wait may have gone unseen.
	incomplete bool

	events  []corev1.Event
	nodes   *nodeUsage
	budgets map[string][]status.Budget
}

// Explain fails if it cannot read the subject, or on an unexpected error, since a partial answer would look complete.
func Explain(ctx context.Context, c Cluster, s Subject) (*Answer, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(s.Kind)
	if err := c.Reader.Get(ctx, s.Key, object); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("namespace %s has no %s %q; choose another with -n, or apply it again to see whether it is refused", s.Key.Namespace, s.Kind.Kind, s.Key.Name)
	} else if err != nil {
		return nil, err
	}
	q := &inquiry{Cluster: c, namespace: s.Key.Namespace, budgets: map[string][]status.Budget{}, answer: &Answer{
		Version: 1, Kind: s.Kind.Kind, Namespace: s.Key.Namespace, Name: s.Key.Name, State: NotWaiting, Waits: []Wait{}, Notes: []string{},
	}}
	switch groupResource := (schema.GroupResource{Group: s.Kind.Group, Resource: s.Resource}); groupResource {
	case kinds.Pods:
		q.explainPod(ctx, decode[corev1.Pod](q, object))
	case kinds.ProvisioningRequests:
		q.explainRequest(ctx, decode[provreqv1.ProvisioningRequest](q, object))
	case kinds.Works:
		q.explainWork(decode[v1alpha1.Work](q, object))
	default:
		q.explainWorkload(ctx, groupResource, object)
	}
	if len(q.answer.Waits) > 0 {
		q.answer.State = Waiting
	} else if q.incomplete {
		q.answer.State = Unknown
	}
	return q.answer, q.err
}

func decode[T any](q *inquiry, object *unstructured.Unstructured) *T {
	typed := new(T)
	q.fail(quantity.FromUnstructured(object.Object, typed))
	return typed
}

func (q *inquiry) fail(err error) {
	if q.err == nil {
		q.err = err
	}
}

// add merges a wait with one that says the same.
func (q *inquiry) add(w Wait) {
	if i := slices.IndexFunc(q.answer.Waits, func(o Wait) bool { return o.For == w.For && o.Name == w.Name && o.Message == w.Message }); i >= 0 {
		q.answer.Waits[i].Pods += w.Pods
		return
	}
	w.Limits, w.Holders = append([]Limit{}, w.Limits...), append([]Holder{}, w.Holders...)
	q.answer.Waits = append(q.answer.Waits, w)
}

func (q *inquiry) note(text string) {
	if !slices.Contains(q.answer.Notes, text) {
		q.answer.Notes = append(q.answer.Notes, text)
	}
}

// succeeded reports whether a read succeeded. If a right was missing, it notes that, unless missingRight is empty.
// An object or a kind that does not exist is no failure.
func (q *inquiry) succeeded(err error, missingRight string) bool {
	switch {
	case apierrors.IsForbidden(err) && missingRight != "":
		q.note("you may not " + missingRight)
	case !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err):
		q.fail(err)
	}
	return err == nil
}

func (q *inquiry) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: q.namespace, Name: name}
}

// each visits the objects of a namespace, or of all. One that is kept must be copied, or it keeps its page.
func each[T runtime.Object](ctx context.Context, q *inquiry, namespace string, empty client.ObjectList, visit func(T)) error {
	const pageSize = 500
	return paged.Each(ctx, q.Reader, namespace, empty, pageSize, func(object T) error {
		visit(object)
		return nil
	})
}
