package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/hours"
	"github.com/usher-k8s/usher/internal/kube/paged"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// recordsInAPage is small, since a record can have 750 KiB.
const recordsInAPage = 20

// The resources that a report can do without.
const (
	budgetsResource        = "budgets"
	gpuClassesResource     = "gpuclasses"
	deviceClassesResource  = "deviceclasses"
	clusterRecordsResource = "clusterusagerecords"
)

// Options says what to report.
type Options struct {
	By     string
	Period Period
	// Budget keeps to one budget, which may have been deleted.
	Budget string
	// Namespace is where a tenant's copies are read. Empty is all namespaces.
	Namespace string
	// Narrow keeps to Namespace, even if the user may read every record.
	Narrow bool
	// Itemized gives a line for each budget and workload, whatever By is, as WriteFOCUS needs.
	Itemized bool
	Now      time.Time
}

// Read fails if it may read no records, since an empty report would look like no usage.
func Read(ctx context.Context, c client.Reader, o Options) (*Report, error) {
	s := newSummer(o)
	if err := s.readRules(ctx, c); err != nil {
		return nil, err
	}
	if err := s.readRecords(ctx, c); err != nil {
		return nil, err
	}
	if o.Budget != "" && s.budgets[o.Budget] == nil && (s.stored[o.Budget] == nil || s.isForbidden(clusterRecordsResource)) {
		if s.isForbidden(clusterRecordsResource) {
			return nil, fmt.Errorf("the UsageRecords that you may read have nothing of budget %q for that period; leave out --budget to see what they have", o.Budget)
		}
		return nil, fmt.Errorf("budget %q has no records for that period%s", o.Budget,
			cmp.Or(suggest.Hint(o.Budget, slices.Sorted(maps.Keys(s.stored))), "; kubectl get clusterusagerecords lists those that there are"))
	}
	return s.finish(), nil
}

func (s *summer) isForbidden(resource string) bool {
	return slices.Contains(s.report.Forbidden, resource)
}

// readRules reads what gives the records their meaning: the periods, the allowances, the classes and the prices.
func (s *summer) readRules(ctx context.Context, c client.Reader) error {
	catalog := s.report.catalog
	for _, kind := range []struct {
		resource string
		list     client.ObjectList
	}{{budgetsResource, &v1alpha1.BudgetList{}}, {gpuClassesResource, &v1alpha1.GPUClassList{}}, {deviceClassesResource, &resourcev1.DeviceClassList{}}} {
		err := paged.Each(ctx, c, "", kind.list, 500, func(object runtime.Object) error {
			switch object := object.DeepCopyObject().(type) {
			case *v1alpha1.Budget:
				s.stored[object.Name] = object
			case *v1alpha1.GPUClass:
				catalog.gpuClasses[object.Name] = &object.Spec
			case *resourcev1.DeviceClass:
				catalog.extendedNames[object.Name] = corev1.ResourceName(ptr.Deref(object.Spec.ExtendedResourceName, ""))
			}
			return nil
		})
		if apierrors.IsForbidden(err) {
			s.report.Forbidden = append(s.report.Forbidden, kind.resource)
		} else if err != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("listing %s: %w", kind.resource, err)
		}
	}
	return nil
}

// readRecords reads the whole records, or else the tenants' copies.
func (s *summer) readRecords(ctx context.Context, c client.Reader) error {
	requirements := fmt.Sprintf("%s in (%s)", v1alpha1.LabelUsageMonth, strings.Join(s.Period.months(s.Now), ","))
	if s.Budget != "" {
		requirements += "," + v1alpha1.LabelUsageBudget + "=" + hours.BudgetLabel(s.Budget)
	}
	selector, err := labels.Parse(requirements)
	if err != nil {
		return err
	}
	inPeriod := client.MatchingLabelsSelector{Selector: selector}
	err = paged.Each(ctx, c, "", &v1alpha1.ClusterUsageRecordList{}, recordsInAPage, func(record *v1alpha1.ClusterUsageRecord) error {
		s.add(&record.Spec)
		return nil
	}, inPeriod)
	if apierrors.IsForbidden(err) && len(s.budgets) == 0 {
		s.report.Forbidden, s.report.Namespace = append(s.report.Forbidden, clusterRecordsResource), s.Namespace
		err = paged.Each(ctx, c, s.Namespace, &v1alpha1.UsageRecordList{}, recordsInAPage, func(record *v1alpha1.UsageRecord) error {
			s.add(&record.Spec)
			return nil
		}, inPeriod)
	}
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("you may list neither ClusterUsageRecords nor the UsageRecords of %s; use -n with a namespace of yours, or ask for a ClusterRoleBinding to usher-usage-reader",
			describeNamespace(s.Namespace))
	case meta.IsNoMatchError(err):
		return errors.New("the cluster has no usage records; install or upgrade Usher, or choose another --context")
	case err != nil:
		return fmt.Errorf("listing the usage records: %w", err)
	}
	return nil
}

func describeNamespace(name string) string {
	if name == "" {
		return "all namespaces"
	}
	return "namespace " + name
}
