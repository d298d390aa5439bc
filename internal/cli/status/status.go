// Package status sums up a cluster: how full its budgets and GPUs are, who holds them, and what its objects wait for.
package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/paged"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const pageSize = 500

// Status is read by programs as JSON, which may gain fields but never changes one. No list is null.
type Status struct {
	Version int `json:"version"`
	// Namespace limits the requests, proxies and Works. Empty is all namespaces.
	Namespace   string        `json:"namespace"`
	Budgets     []Budget      `json:"budgets"`
	BudgetHours []BudgetHours `json:"budgetHours"`
	GPUClasses  []GPUClass    `json:"gpuClasses"`
	Members     []Member      `json:"members"`
	Requests    []Item        `json:"requests"`
	Proxies     []Item        `json:"proxies"`
	Pools       []Pool        `json:"pools"`
	Works       []Item        `json:"works"`
	// Forbidden has the resources that the user may not list, and Missing those that the cluster lacks.
	Forbidden []string `json:"forbidden"`
	Missing   []string `json:"missing"`
	// HoldersNamespace limits the budgets' holders. Empty is all namespaces.
	HoldersNamespace string `json:"holdersNamespace"`
	// HoldersForbidden has the resources that bear on the holders, and that the user may not list.
	HoldersForbidden []string `json:"holdersForbidden"`

	holderNotes []string
}

// Options says what to read.
type Options struct {
	// Namespace limits the requests, proxies and Works, and the holders of a user who may not read
	// them all. Empty is all namespaces.
	Namespace string
	// Narrow keeps to the budgets that select Namespace, and to its holders.
	Narrow bool
	// ExemptNamespaces are those whose pods are not charged.
	ExemptNamespaces []string
	// ExemptionsAssumed means that the cluster's own could not be read.
	ExemptionsAssumed bool
	// Now says which period of hours is the current one.
	Now time.Time
}

// Read fails if it can list nothing, or on an unexpected error, since a partial status would look complete.
func Read(ctx context.Context, c client.Reader, o Options) (*Status, error) {
	namespace := o.Namespace
	s := &Status{Version: 1, Namespace: namespace, Budgets: []Budget{}, BudgetHours: []BudgetHours{}, Forbidden: []string{}, Missing: []string{}, HoldersForbidden: []string{}}
	var budgets []*v1alpha1.Budget
	sections := []struct {
		resource string
		read     func() error
	}{
		{"budgets", func() error {
			return collect(ctx, c, "", &v1alpha1.BudgetList{}, (*v1alpha1.Budget).DeepCopy, &budgets)
		}},
		{"gpuclasses", func() error { return collect(ctx, c, "", &v1alpha1.GPUClassList{}, gpuClassOf, &s.GPUClasses) }},
		{"memberclusters", func() error { return collect(ctx, c, "", &v1alpha1.MemberClusterList{}, memberOf, &s.Members) }},
		{"provisioningrequests", func() error {
			return collect(ctx, c, namespace, &provreqv1.ProvisioningRequestList{}, requestItem, &s.Requests)
		}},
		{"proxies", func() error { return collect(ctx, c, namespace, &v1alpha1.ProxyList{}, proxyItem, &s.Proxies) }},
		{"proxypools", func() error { return collect(ctx, c, namespace, &v1alpha1.ProxyPoolList{}, poolOf, &s.Pools) }},
		{"works", func() error { return collect(ctx, c, namespace, &v1alpha1.WorkList{}, WorkItem, &s.Works) }},
	}
	var group errgroup.Group
	errs := make([]error, len(sections))
	for i, section := range sections {
		group.Go(func() error {
			errs[i] = section.read()
			if errs[i] == nil || apierrors.IsForbidden(errs[i]) || meta.IsNoMatchError(errs[i]) {
				return nil
			}
			return fmt.Errorf("listing %s: %w", section.resource, errs[i])
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, err := range errs {
		if apierrors.IsForbidden(err) {
			s.Forbidden = append(s.Forbidden, sections[i].resource)
		} else if err != nil {
			s.Missing = append(s.Missing, sections[i].resource)
		}
	}
	switch {
	case len(s.Missing) == len(sections):
		return nil, errors.New("the cluster has none of Usher's kinds; install Usher, or choose another --context")
	case len(s.Missing)+len(s.Forbidden) == len(sections):
		return nil, fmt.Errorf("you may list none of %s; try -n with a namespace of yours", strings.Join(s.Forbidden, ", "))
	}
	if err := s.readBudgets(ctx, c, budgets, o); err != nil {
		return nil, err
	}
	return s, nil
}

// collect converts objects as they are listed, so that few are held whole.
func collect[O client.Object, T any](
	ctx context.Context, c client.Reader, namespace string, empty client.ObjectList, convert func(O) T, into *[]T,
) error {
	*into = []T{}
	return paged.Each(ctx, c, namespace, empty, pageSize, func(object runtime.Object) error {
		*into = append(*into, convert(object.(O)))
		return nil
	})
}

// Notes says what is left out.
func (s *Status) Notes() (notes []string) {
	if len(s.Forbidden) > 0 {
		notes = append(notes, "leaving out "+strings.Join(s.Forbidden, ", ")+", which you may not list")
	}
	if slices.Contains(s.Forbidden, "budgets") {
		notes = append(notes, "to see budgets and their holders, ask for a ClusterRoleBinding to usher-rules-reader")
	}
	if len(s.Missing) > 0 {
		notes = append(notes, "leaving out "+strings.Join(s.Missing, ", ")+", which the cluster lacks")
	}
	return slices.Concat(notes, s.holderNotes, notesOnForbidden(s.HoldersForbidden))
}

// Budget is one limit of a Budget.
type Budget struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	// Used is nil until it is counted.
	Used  *resource.Quantity `json:"used"`
	Limit resource.Quantity  `json:"limit"`
	// Problem says why the budget is not Ready, or else what in it matches nothing.
	Problem string `json:"problem,omitempty"`
	// Holders come largest first.
	Holders []Holder `json:"holders"`
}

// GPUClass is the capacity of a GPUClass. Its counts are nil until the controller has made them.
type GPUClass struct {
	Name           string `json:"name"`
	Resource       string `json:"resource"`
	Total          *int64 `json:"total"`
	Free           *int64 `json:"free"`
	MaxFreePerNode *int64 `json:"maxFreePerNode"`
	// Problem says why the class is not Ready.
	Problem string `json:"problem,omitempty"`
}

func budgetProblem(b *v1alpha1.Budget) string {
	why := problem(b.Status.Conditions, b.Generation)
	if c := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionMatching); why == "" && c != nil && c.Status == metav1.ConditionFalse {
		why = c.Reason + ": " + c.Message
	}
	return why
}

func budgetOf(b *v1alpha1.Budget) (limits []Budget) {
	for _, name := range budget.Limited(b) {
		line := Budget{Name: b.Name, Resource: string(name), Limit: b.Spec.Limits[name], Problem: budgetProblem(b), Holders: []Holder{}}
		if used, counted := b.Status.Used[name]; counted || b.Status.ObservedGeneration == b.Generation {
			line.Used = &used
		}
		limits = append(limits, line)
	}
	return limits
}

func gpuClassOf(c *v1alpha1.GPUClass) GPUClass {
	return GPUClass{
		Name: c.Name, Resource: string(c.Spec.ResourceName), Problem: problem(c.Status.Conditions, c.Generation),
		Total: c.Status.Total, Free: c.Status.Free, MaxFreePerNode: c.Status.MaxFreePerNode,
	}
}

func problem(conditions []metav1.Condition, generation int64) string {
	switch ready := currentReady(conditions, generation); {
	case ready == nil:
		return "waiting for " + usherController
	case ready.Status != metav1.ConditionTrue:
		return ready.Reason + ": " + ready.Message
	}
	return ""
}

// currentReady is nil unless Ready describes this generation.
func currentReady(conditions []metav1.Condition, generation int64) *metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == generation {
		return ready
	}
	return nil
}
