package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// The objects whose creation is timed.
const (
	gpuPod        = "GPU pod"
	controlledPod = "GPU pod of a controller"
	cpuPod        = "pod without a GPU"
	gpuRequest    = "ProvisioningRequest"
)

const templateName = "worker"

var budgetLoad = load{rounds: 5, serial: 40, parallel: 96}

// team is a namespace under one limit, or none.
type team struct {
	limit
	owner *batchv1.Job
	// used is what the limit must count.
	used int
}

// trial is a row of the table: one kind of object, which goes to each of its teams in turn.
type trial struct {
	object string
	teams  []*team
	// created and calls count the objects, and the reviews that Usher got for them.
	created, calls int
}

// budgetPlane is one control plane with Usher, and the teams on it.
type budgetPlane struct {
	*engine
	teams []*team
	// reviews is how many creates Usher had reviewed when the last turn ended.
	reviews int
}

func measureBudgetSpeed(ctx context.Context, dir string, r *results) (err error) {
	p := &budgetPlane{engine: &engine{kind: usher}}
	defer func() { err = errors.Join(err, p.stop()) }()
	log.Print("Starting Usher beside the controller manager")
	if p.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{ControllerManager: true}); err != nil {
		return err
	}
	trials := p.trials()
	if err := p.prepare(ctx, dir, trials); err != nil {
		return err
	}

	log.Print("Creating pods and requests under each limit")
	var streams []stream
	for _, t := range trials {
		streams = append(streams, p.streamOf(t))
	}
	speeds, err := budgetLoad.measure(ctx, streams)
	if err != nil {
		return err
	}
	for i, t := range trials {
		r.Budgets = append(r.Budgets, limited{
			Object: t.object, Limit: t.teams[0].kind, Namespaces: len(t.teams), speed: speeds[i], Calls: float64(t.calls) / float64(t.created),
		})
	}
	r.BudgetRatios = ratiosOf(r.Budgets)
	return nil
}

func (p *budgetPlane) trials() []*trial {
	teams := func(count int, kind string, resource corev1.ResourceName) []*team {
		for range count {
			p.teams = append(p.teams, &team{limit: limit{Client: p.Client, kind: kind, team: teamName(len(p.teams)), resource: resource}})
		}
		return p.teams[len(p.teams)-count:]
	}
	budgeted := teams(1, budget, gpu)
	return []*trial{
		{object: gpuPod, teams: teams(1, noLimit, "")},
		{object: gpuPod, teams: teams(1, quota, corev1.DefaultResourceRequestsPrefix+gpu)},
		{object: gpuPod, teams: budgeted},
		{object: gpuPod, teams: teams(spread, budget, gpu)},
		{object: controlledPod, teams: teams(1, budget, gpu)},
		{object: cpuPod, teams: budgeted},
		{object: gpuRequest, teams: teams(1, noLimit, "")},
		{object: gpuRequest, teams: teams(1, quota, "count/provisioningrequests.autoscaling.x-k8s.io")},
		{object: gpuRequest, teams: teams(1, budget, gpu)},
	}
}

// prepare starts Usher, and shows that each limit holds against the objects that will be timed.
func (p *budgetPlane) prepare(ctx context.Context, dir string, trials []*trial) error {
	if err := inParallel(ctx, len(p.teams), func(i int) error { return p.teams[i].create(ctx) }); err != nil {
		return err
	}
	if err := p.startUsher(ctx, dir, nil); err != nil {
		return err
	}
	if err := eventually(ctx, func() error { return harness.Registered(ctx, p.ControlPlane) }); err != nil {
		return err
	}
	objects := map[*team]string{}
	for _, t := range trials {
		for _, tm := range t.teams {
			if t.object != cpuPod {
				objects[tm] = t.object
			}
		}
	}
	err := inParallel(ctx, len(p.teams), func(i int) error { return p.enforces(ctx, p.teams[i], objects[p.teams[i]]) })
	if err == nil {
		p.reviews, err = p.reviewedCreates(ctx)
	}
	return err
}

// create makes the namespace, with a limit of one.
func (tm *team) create(ctx context.Context) error {
	if err := addTeam(ctx, tm, tm.team); err != nil {
		return err
	}
	template := corev1.PodTemplateSpec{Spec: teamPod(tm.team, 0, 1).Spec}
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	meta := metav1.ObjectMeta{Namespace: tm.team, Name: templateName}
	// The garbage collector deletes a pod whose owner does not exist. The Job controller leaves this one alone.
	tm.owner = &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{ManagedBy: new("example.com/bench"), Template: *template.DeepCopy()}}
	err := errors.Join(tm.Create(ctx, tm.owner), tm.Create(ctx, &corev1.PodTemplate{ObjectMeta: meta, Template: template}))
	if err != nil || tm.kind == noLimit {
		return err
	}
	return tm.Create(ctx, tm.object(1))
}

// enforces wants one object admitted and the next refused, and then raises the limit out of reach.
func (p *budgetPlane) enforces(ctx context.Context, tm *team, kind string) error {
	if tm.kind == noLimit {
		return nil
	}
	if err := tm.settlesAt(ctx, 0); err != nil {
		return err
	}
	_, first := tm.newObject(kind, -1)
	_, second := tm.newObject(kind, -2)
	tm.used = 1
	for _, step := range []func() error{
		func() error { return tm.Create(ctx, first) },
		func() error { return p.refuses(ctx, second, tm.refusal()) },
		func() error { return tm.raise(ctx, roomy) },
		func() error { return tm.settlesAt(ctx, tm.used) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("a %s under a %s: %w", kind, tm.kind, err)
		}
	}
	return nil
}

func (tm *team) newObject(kind string, number int) (path string, _ client.Object) {
	if kind == gpuRequest {
		return "/apis/autoscaling.x-k8s.io/v1/namespaces/" + tm.team + "/provisioningrequests", newRequest(tm.team, number)
	}
	pod := teamPod(tm.team, number, 1)
	switch kind {
	case cpuPod:
		pod = teamPod(tm.team, number, 0)
		pod.Name += "-cpu"
	case controlledPod:
		pod.Name, pod.GenerateName = "", tm.owner.Name+"-"
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(tm.owner, batchv1.SchemeGroupVersion.WithKind("Job"))}
	}
	return podsPath(tm.team), pod
}

// newRequest asks for one GPU, in a class that Usher admits and leaves to an autoscaler.
func newRequest(team string, number int) *provreqv1.ProvisioningRequest {
	return &provreqv1.ProvisioningRequest{
		TypeMeta:   metav1.TypeMeta{APIVersion: provreqv1.SchemeGroupVersion.String(), Kind: "ProvisioningRequest"},
		ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: fmt.Sprint("request-", number)},
		Spec: provreqv1.ProvisioningRequestSpec{
			ProvisioningClassName: provreqv1.ProvisioningClassBestEffortAtomicScaleUp,
			PodSets:               []provreqv1.PodSet{{PodTemplateRef: provreqv1.Reference{Name: templateName}, Count: 1}},
		},
	}
}

// streamOf ends each turn when the limits have counted every object, so that none was timed
// uncharged, and the next turn does not pay for settling this one.
func (p *budgetPlane) streamOf(t *trial) stream {
	return stream{
		name: fmt.Sprintf("%s with limit %s", t.object, t.teams[0].kind), config: p.Config,
		object: func(number int) (string, any) {
			tm := t.teams[number%len(t.teams)]
			if t.object != cpuPod {
				tm.used++
			}
			return tm.newObject(t.object, number)
		},
		afterTurn: func(ctx context.Context, created int) error {
			for _, tm := range t.teams {
				if tm.kind == noLimit {
					continue
				}
				if err := tm.settlesAt(ctx, tm.used); err != nil {
					return err
				}
			}
			reviews, err := p.reviewedCreates(ctx)
			t.created, t.calls, p.reviews = t.created+created, t.calls+reviews-p.reviews, reviews
			return err
		},
	}
}

// reviewedCreates is how many creates Usher's webhooks have answered, by its own metrics.
func (e *engine) reviewedCreates(ctx context.Context) (total int, _ error) {
	text, err := harness.Fetch(ctx, "http://"+e.metricsAddress+"/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(text) {
		if series, value, _ := strings.Cut(line, " "); strings.HasPrefix(series, "usher_admission_requests_total{") && strings.Contains(series, `operation="CREATE"`) {
			count, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			if err != nil {
				return 0, err
			}
			total += int(count)
		}
	}
	if total == 0 {
		return 0, errors.New("usher_admission_requests_total counts no create, though Usher has refused some")
	}
	return total, nil
}
