package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	// An application is a Deployment, its pods and its ConfigMaps.
	auditedApplications = 2500
	configMapsEach      = 9
	objectsEach         = 1 + replicas + configMapsEach
	auditedTeams        = 200
	// Every fifth application breaks rules.
	failingShare = 5
	maxAuditMB   = 300
	ownerLabel   = "example.com/owner"
)

// audited is what an audit of a large cluster found and took.
type audited struct {
	Objects      int     `json:"objects"`
	Findings     int     `json:"findings"`
	Listed       int     `json:"listed_findings"`
	Reports      int     `json:"reports"`
	Controllers  float64 `json:"controllers_peak_mb"`
	UnderMaximum bool    `json:"under_300_mb"`
}

func (a audited) cells() string {
	return fmt.Sprintf("%d\t%d\t%d\t%d\t%.0f\t%v", a.Objects, a.Findings, a.Listed, a.Reports, a.Controllers, a.UnderMaximum)
}

// measureAudit starts Usher in a cluster that already has its objects, and ends with its first audit.
func measureAudit(ctx context.Context, dir string, r *results) (err error) {
	e := &engine{kind: usher}
	defer func() { err = errors.Join(err, e.stop()) }()
	if e.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	restricted, err := libraryPolicy("pod-security-restricted")
	if err := errors.Join(err, harness.InstallReportCRDs(ctx, e.ControlPlane), openreports.Install(e.Scheme)); err != nil {
		return err
	}
	a := audited{Objects: auditedApplications * objectsEach}
	log.Printf("Storing %d objects", a.Objects)
	if err := inParallel(ctx, auditedTeams, func(i int) error { return addTeam(ctx, e.Client, teamName(i)) }); err != nil {
		return err
	}
	if err := inParallel(ctx, auditedApplications, func(i int) error { return store(ctx, e, application(i)) }); err != nil {
		return err
	}

	log.Print("Auditing them")
	if err := e.launchUsher(ctx, dir, []*v1alpha1.Policy{restricted, ownerPolicy()}); err != nil {
		return err
	}
	if err := e.awaitAudit(ctx); err != nil {
		return err
	}
	controllers, err := footprintOf("controllers", e.controllers)
	if err := errors.Join(err, e.countReports(ctx, &a)); err != nil {
		return err
	}
	a.Controllers, a.UnderMaximum = controllers.Peak, controllers.Peak < maxAuditMB
	r.Audit = []audited{a}
	return nil
}

// application returns the objects of one. The first team has a tenth of the failing ones, which is more than its report holds.
func application(number int) []client.Object {
	team, fails := teamName(number/failingShare%auditedTeams), number%failingShare == 0
	if number%(10*failingShare) == 0 {
		team = teamName(0)
	}
	pod := teamPod(team, number, 0)
	if fails {
		pod.Spec.SecurityContext, pod.Spec.Containers[0].SecurityContext = nil, nil
	} else {
		pod.Labels[ownerLabel] = team
	}
	metadata := func(suffix int) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: team, Name: fmt.Sprint(pod.Name, "-", suffix), Labels: pod.Labels, Annotations: pod.Annotations}
	}
	objects := []client.Object{&appsv1.Deployment{ObjectMeta: metadata(0), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}}
	for i := range replicas {
		objects = append(objects, &corev1.Pod{ObjectMeta: metadata(i), Spec: pod.Spec})
	}
	for i := range configMapsEach {
		objects = append(objects, &corev1.ConfigMap{ObjectMeta: metadata(i), Data: map[string]string{"config.yaml": fmt.Sprintf("%01024d", i)}})
	}
	for i, object := range objects {
		objects[i] = object.DeepCopyObject().(client.Object) // A create writes its answer into the object.
	}
	return objects
}

// ownerPolicy matches every object of the teams once.
func ownerPolicy() *v1alpha1.Policy {
	p := &v1alpha1.Policy{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}
	p.Spec.MatchConstraints.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "team", Operator: metav1.LabelSelectorOpExists}}}
	for group, resources := range map[string][]string{"": {"pods", "configmaps"}, "apps": {"deployments"}} {
		p.Spec.MatchConstraints.ResourceRules = append(p.Spec.MatchConstraints.ResourceRules, v1alpha1.ResourceRule{
			APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: resources,
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
		})
	}
	p.Spec.Validations = []v1alpha1.Validation{{Name: "label", Expression: fmt.Sprintf("%q in object.metadata.labels", ownerLabel), Message: "needs the label " + ownerLabel}}
	return p
}

// awaitAudit waits longer than settles does, since memory can be measured on a busy machine.
func (e *engine) awaitAudit(ctx context.Context) error {
	return wait.PollUntilContextTimeout(ctx, time.Second, 20*time.Minute, true, func(ctx context.Context) (bool, error) {
		var owner v1alpha1.Policy
		err := e.Client.Get(ctx, client.ObjectKey{Name: "owner"}, &owner)
		return owner.Status.Audit != nil, err
	})
}

// countReports fails unless the audit saw every object, and the reports tell of all that break a rule.
func (e *engine) countReports(ctx context.Context, a *audited) error {
	var owner v1alpha1.Policy
	var reports openreports.ReportList
	if err := errors.Join(e.Client.Get(ctx, client.ObjectKey{Name: "owner"}, &owner), e.Client.List(ctx, &reports)); err != nil {
		return err
	}
	a.Reports = len(reports.Items)
	for _, report := range reports.Items {
		a.Findings, a.Listed = a.Findings+report.Summary.Fail, a.Listed+len(report.Results)
	}
	if got := owner.Status.Audit; int(got.Checked) != a.Objects || int(got.Violations) != a.Objects/failingShare || a.Findings <= int(got.Violations) {
		return fmt.Errorf("the audit of %d objects is %+v, and its reports have %d findings", a.Objects, got, a.Findings)
	}
	return nil
}
