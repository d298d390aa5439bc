package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// idle is the part of the measurement in which the runtime can return memory.
const idle = 20 * time.Second

// measureBudgetMemory starts Usher in a cluster that already has its pods and Budgets, as after a restart.
func measureBudgetMemory(ctx context.Context, dir string, r *results) (err error) {
	scale, err := harness.Scale(defaultScale)
	if err != nil {
		return err
	}
	e := &engine{kind: usher}
	defer func() { err = errors.Join(err, e.stop()) }()
	if e.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	c := newCluster(scale)
	log.Printf("Storing %d Budgets, %d nodes and %d pods", c.teams, c.nodes, c.pods)
	if err := c.fill(ctx, e.ControlPlane); err != nil {
		return err
	}

	log.Print("Starting Usher")
	if err := e.startUsher(ctx, dir, nil); err != nil {
		return err
	}
	if err := e.budgetsCount(ctx, c.gpus()); err != nil {
		return err
	}
	size := budgetScale{Budgets: c.teams, Pods: c.pods, Nodes: c.nodes, Ready: time.Since(e.started).Seconds()}
	if err := e.usesEveryBudget(ctx, c); err != nil {
		return err
	}
	select {
	case <-time.After(idle):
	case <-ctx.Done():
		return ctx.Err()
	}
	if size.Webhooks, size.ConfigurationBytes, err = e.configurationSize(ctx); err != nil {
		return err
	}
	webhook, webhookErr := footprintOf("webhook replica", e.webhook)
	controllers, controllersErr := footprintOf("controllers", e.controllers)
	r.BudgetScale, r.BudgetMemory = []budgetScale{size}, []footprint{webhook, controllers}
	return errors.Join(webhookErr, controllersErr)
}

// budgetsCount waits until every Budget is Ready, and they count so many GPUs between them.
func (e *engine) budgetsCount(ctx context.Context, want int) error {
	return eventually(ctx, func() error {
		var list v1alpha1.BudgetList
		if err := e.Client.List(ctx, &list); err != nil {
			return err
		}
		var used int64
		for i := range list.Items {
			b := &list.Items[i]
			if !isReady(b) || len(b.Status.PendingCharges) > 0 {
				return fmt.Errorf("budget %s is not both Ready and settled: %+v", b.Name, b.Status)
			}
			used += new(b.Status.Used[gpu]).Value()
		}
		if used != int64(want) {
			return fmt.Errorf("the Budgets count %d GPUs, want %d", used, want)
		}
		return nil
	})
}

// usesEveryBudget has each refuse one pod and admit another, so that the replica holds all that it needs for them.
func (e *engine) usesEveryBudget(ctx context.Context, c cluster) error {
	err := inParallel(ctx, c.teams, func(i int) error {
		if err := e.refuses(ctx, teamPod(teamName(i), 0, roomy+1), budgetRefusal); err != nil {
			return err
		}
		return e.Client.Create(ctx, teamPod(teamName(i), 0, 1))
	})
	if err != nil {
		return err
	}
	return e.budgetsCount(ctx, c.gpus()+c.teams)
}

// configurationSize measures the validating configuration as JSON.
func (e *engine) configurationSize(ctx context.Context) (webhooks, bytes int, _ error) {
	var configuration admissionregistrationv1.ValidatingWebhookConfiguration
	if err := e.Client.Get(ctx, client.ObjectKey{Name: "usher"}, &configuration); err != nil {
		return 0, 0, err
	}
	encoded, err := json.Marshal(configuration)
	return len(configuration.Webhooks), len(encoded), err
}

func footprintOf(name string, p *controlplane.Process) (footprint, error) {
	f := footprint{Process: name}
	for field, into := range map[string]*float64{"VmHWM": &f.Peak, "VmRSS": &f.Settled, "RssFile": &f.Binary} {
		bytes, err := p.Memory(field)
		if err != nil {
			return f, fmt.Errorf("reading the memory of the %s: %w", name, err)
		}
		*into = float64(bytes) / 1e6
	}
	return f, nil
}
