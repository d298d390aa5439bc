package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/managed"
	"github.com/usher-k8s/usher/internal/kube/paged"
)

// +kubebuilder:rbac:roleName=usher-reports,groups=openreports.io,resources=reports;clusterreports,verbs=list;create
// +kubebuilder:rbac:roleName=usher-reports,groups=openreports.io,resources=reports;clusterreports,resourceNames=usher,verbs=update;delete

const (
	// discoveryInterval is how soon the CRDs are noticed.
	discoveryInterval = 15 * time.Second
	reportsInPage     = 20
	// maxLoggedErrors keeps a cause that all namespaces share from filling the log.
	maxLoggedErrors = 5

	reportKind        = "Report"
	clusterReportKind = "ClusterReport"
)

var (
	reportVersion = schema.GroupVersion(openreports.GroupVersion)
	errNotOwn     = errors.New("one of that name exists that is not Usher's; delete it")
)

// reporter keeps the Reports and the ClusterReport.
type reporter struct {
	client    client.Client
	discovery discovery.ServerResourcesInterface

	// served has the kinds of report that the cluster had at the time discovered.
	served     sets.Set[string]
	discovered time.Time
	// reported are the policies that the reports are of. It is nil if those are to be written anew.
	reported sets.Set[version]
}

// newReportClient maps the two kinds itself, so that it remembers nothing of a CRD that comes or goes.
func newReportClient(mgr manager.Manager) (client.Client, error) {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	if err := openreports.Install(scheme); err != nil {
		return nil, err
	}
	mapper.Add(reportVersion.WithKind(reportKind), meta.RESTScopeNamespace)
	mapper.Add(reportVersion.WithKind(clusterReportKind), meta.RESTScopeRoot)
	return client.New(mgr.GetConfig(), client.Options{Scheme: scheme, Mapper: mapper, HTTPClient: mgr.GetHTTPClient()})
}

// discover finds out which kinds of report the cluster has, unless it did so less than interval ago.
func (r *reporter) discover(now time.Time, interval time.Duration) error {
	if now.Sub(r.discovered) < interval {
		return nil
	}
	r.discovered = now
	list, err := r.discovery.ServerResourcesForGroupVersion(reportVersion.String())
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("looking for the CRDs of %s: %w", reportVersion, err)
	}
	served := sets.New[string]()
	if err == nil {
		for _, resource := range list.APIResources {
			served.Insert(resource.Kind)
		}
	}
	if served = served.Intersection(sets.New(reportKind, clusterReportKind)); !served.Equal(r.served) {
		r.served, r.reported = served, nil
	}
	return nil
}

// isDue reports whether the reports wait for an audit of all the policies.
func (r *reporter) isDue(policies []v1alpha1.Policy) bool {
	return r != nil && len(r.served) > 0 && (r.reported == nil || !r.reported.Equal(versionsOf(policies)))
}

func versionsOf(policies []v1alpha1.Policy) sets.Set[version] {
	versions := sets.New[version]()
	for i := range policies {
		versions.Insert(version{policies[i].UID, policies[i].Generation})
	}
	return versions
}

// publish makes the stored reports say what was found. One that cannot be written holds up no other.
func (r *reporter) publish(ctx context.Context, found *collection, now time.Time) error {
	var errs []error
	failures := 0
	write := func(stored *openreports.Report) {
		if err := r.write(ctx, stored, found.revise(stored, now)); err != nil {
			if failures++; failures <= maxLoggedErrors {
				errs = append(errs, fmt.Errorf("writing %s %s: %w", kindIn(stored.Namespace), client.ObjectKeyFromObject(stored), err))
			}
		}
	}
	for _, kind := range sets.List(r.served) {
		if err := r.eachOwn(ctx, kind, write); apierrors.IsNotFound(err) {
			// Its CRD is gone, or not served yet. The next discovery that has it starts a round.
			r.served.Delete(kind)
			continue
		} else if err != nil {
			errs = append(errs, err)
			continue
		}
		for _, namespace := range slices.Sorted(maps.Keys(found.pages)) {
			if kindIn(namespace) == kind {
				write(newReport(namespace))
			}
		}
	}
	if failures > maxLoggedErrors {
		errs = append(errs, fmt.Errorf("%d more reports were not written", failures-maxLoggedErrors))
	}
	return errors.Join(errs...)
}

func kindIn(namespace string) string {
	if namespace == "" {
		return clusterReportKind
	}
	return reportKind
}

// eachOwn visits Usher's stored reports. A ClusterReport has the same fields as a Report, and comes as one.
func (r *reporter) eachOwn(ctx context.Context, kind string, visit func(*openreports.Report)) error {
	var empty client.ObjectList = &openreports.ReportList{}
	if kind == clusterReportKind {
		empty = &openreports.ClusterReportList{}
	}
	err := paged.Each(ctx, r.client, metav1.NamespaceAll, empty, reportsInPage, func(object runtime.Object) error {
		report, ok := object.(*openreports.Report)
		if !ok {
			report = (*openreports.Report)(object.(*openreports.ClusterReport))
		}
		if isOwn(report) {
			visit(report)
		}
		return nil
	}, client.MatchingLabels(managed.Labels())) // Other tools may have a report for each object.
	if err != nil {
		return fmt.Errorf("listing each %s: %w", kind, err)
	}
	return nil
}

// write replaces stored, which may be yet to be created, with wanted, which may be nil. It fails if someone else has written it since.
func (r *reporter) write(ctx context.Context, stored, wanted *openreports.Report) (err error) {
	asObject := func(report *openreports.Report) client.Object {
		if report.Namespace == "" {
			return (*openreports.ClusterReport)(report)
		}
		return report
	}
	switch exists := stored.ResourceVersion != ""; {
	case wanted == nil && exists:
		err = r.client.Delete(ctx, asObject(stored), client.Preconditions{ResourceVersion: &stored.ResourceVersion})
	case wanted == nil, equality.Semantic.DeepEqual(stored, wanted):
	case exists:
		err = r.client.Update(ctx, asObject(wanted))
	default:
		err = r.client.Create(ctx, asObject(wanted))
	}
	switch {
	case apierrors.IsAlreadyExists(err):
		return errNotOwn
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil
	}
	return client.IgnoreNotFound(err)
}
