// Bench measures Usher beside the API server's own policy engine, on Linux. docs/reference/performance.md
// has the method. Arguments name the parts to run, of check, gitops, admission, lookups, budgets, audit, gateway and suites; the default is all.
// The halves of budgets are budget-speed and budget-memory.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/test/controlplane"
)

var parts = map[string]func(ctx context.Context, dir string, into *results) error{
	"audit": measureAudit, "gateway": measureGateway, "lookups": measureLookups,
	"check": measureCheck, "gitops": measureGitOps, "admission": measureAdmission, "suites": measureSuites,
	"budgets": measureBudgets, "budget-speed": measureBudgetSpeed, "budget-memory": measureBudgetMemory,
}

// defaultScale fits the measurements of large clusters in a few minutes. At full size they take about half an hour.
const defaultScale = "0.1"

func measureBudgets(ctx context.Context, dir string, r *results) error {
	if err := measureBudgetSpeed(ctx, dir, r); err != nil {
		return err
	}
	return measureBudgetMemory(ctx, dir, r)
}

func main() {
	log.SetFlags(log.Ltime)
	controllerlog.SetLogger(logr.Discard())
	names := os.Args[1:]
	if len(names) == 0 {
		// Linux counts this process's size towards a child's peak, so check comes while that is small.
		names = []string{"check", "gitops", "admission", "lookups", "budgets", "audit", "gateway", "suites"}
	}
	if err := run(names); err != nil {
		log.Fatal(err)
	}
}

func run(names []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("there is no part %q; name check, gitops, admission, lookups, budgets, budget-speed, budget-memory, audit, gateway or suites", name)
		}
	}
	dir, err := os.MkdirTemp("", "usher-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	var r results
	for _, name := range names {
		if err := parts[name](ctx, dir, &r); err != nil {
			return errors.Join(fmt.Errorf("%s: %w", name, err), r.print(os.Stdout))
		}
	}
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(r.print(os.Stdout), os.WriteFile(filepath.Join(controlplane.Root(), "bin", "bench.json"), append(encoded, '\n'), 0o644))
}
