package main

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	auditcontroller "github.com/usher-k8s/usher/controllers/audit"
	budgetcontroller "github.com/usher-k8s/usher/controllers/budget"
	gangcontroller "github.com/usher-k8s/usher/controllers/gang"
	"github.com/usher-k8s/usher/controllers/gpuclass"
	"github.com/usher-k8s/usher/controllers/license"
	policycontroller "github.com/usher-k8s/usher/controllers/policy"
	proxycontroller "github.com/usher-k8s/usher/controllers/proxy"
	"github.com/usher-k8s/usher/controllers/proxypool"
	requestcontroller "github.com/usher-k8s/usher/controllers/request"
	"github.com/usher-k8s/usher/controllers/reservation"
	usagecontroller "github.com/usher-k8s/usher/controllers/usage"
	workcontroller "github.com/usher-k8s/usher/controllers/work"
	"github.com/usher-k8s/usher/controllers/workloadkind"
	"github.com/usher-k8s/usher/internal/kube/metacache"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
	"github.com/usher-k8s/usher/webhooks"
)

func setupControllers(ctx context.Context, mgr manager.Manager, f *serveFlags, c caches, o webhooks.RegistrarOptions) error {
	registrar, err := webhooks.SetupRegistrar(ctx, mgr, o)
	if err != nil {
		return err
	}
	f.proxy.Namespace, f.proxy.PodNamespace, f.work.Namespace = f.namespace, f.proxyNamespace, f.namespace
	f.proxy.ProbeExternalCIDRs = append(f.proxy.ProbeExternalCIDRs, f.gateways.vendorCIDRs...)
	f.work.InstallationID = f.proxy.InstallationID
	f.reservation.Namespace, f.reservation.Pods, f.reservation.NewPodFactory = f.reservationNamespace, c.pods, c.newPodFactory
	f.reservation.MaxPods, f.reservation.MaxValidUntil, f.reservation.MaxBooking = f.caps.MaxPods, f.caps.MaxValidUntil, f.caps.MaxBooking
	requests := trimcache.ForKind[provreqv1.ProvisioningRequest, provreqv1.ProvisioningRequestList](c.usage.Client)
	errs := []error{mgr.Add(requests)}
	if f.features.GPUClasses {
		errs = append(errs, gpuclass.Setup(mgr, gpuclass.Options{Namespace: f.namespace, Pods: c.pods}))
	}
	if f.features.Proxies {
		errs = append(errs, setupProxies(mgr, f))
	}
	if f.features.MemberClusters {
		f.work.Workloads, f.work.WaitForWorkloads = registrar.Workloads, registrar.WaitForWorkloads
		errs = append(errs, workcontroller.Setup(mgr, f.work))
	}
	if f.features.Reservations {
		errs = append(errs, reservation.Setup(mgr, f.reservation), gangcontroller.Setup(mgr, gangcontroller.Options{
			Pods: c.pods, Requests: requests, Usage: c.usage, Workloads: registrar.Workloads, NewPodFactory: c.newPodFactory,
		}))
	}
	return errors.Join(errors.Join(errs...),
		// With the feature off, this deletes its copies.
		license.Setup(ctx, mgr, license.Options{Namespace: f.namespace, Disabled: !f.features.GPUClasses}),
		policycontroller.Setup(mgr, policycontroller.Options{
			Readiness: registrar.PolicyReadiness, Refuses: registrar.Refuses, MarkWidened: registrar.MarkWidened, MarkScreened: registrar.MarkScreened,
			SwitchedOff: registrar.SwitchedOff, Changes: registrar.Changes(),
		}),
		budgetcontroller.Setup(mgr, budgetcontroller.Options{
			Usage: c.usage, Workloads: registrar.Workloads, MarkWidened: registrar.MarkWidened,
			Readiness: registrar.BudgetReadiness, SwitchedOff: registrar.SwitchedOff, Changes: registrar.Changes(),
		}),
		usagecontroller.Setup(mgr, usagecontroller.Options{
			Usage: c.usage, Pods: c.pods, Requests: requests, PlaceholderNamespace: f.reservationNamespace, Interval: f.usageInterval,
		}),
		workloadkind.Setup(mgr, workloadkind.Options{
			Informer: registrar.WorkloadKindInformer(), Readiness: registrar.WorkloadKindReadiness,
			SwitchedOff: registrar.SwitchedOff, Changes: registrar.Changes(),
		}),
		requestcontroller.Setup(mgr, requestcontroller.Options{Client: c.usage.Client, Requests: requests, NewPodFactory: c.newPodFactory}),
		auditcontroller.Setup(mgr, auditcontroller.Options{
			Interval: f.auditInterval, Reports: f.auditReports, Settings: o.Settings,
			Workloads: registrar.Workloads, WaitForWorkloads: registrar.WaitForWorkloads,
		}),
	)
}

// setupProxies adds the controllers of Proxies and of pools, which share one watch on Secrets.
func setupProxies(mgr manager.Manager, f *serveFlags) error {
	gateways, err := f.gateways.runner(mgr, f)
	if err != nil {
		return err
	}
	if f.proxy.Secrets, err = metacache.New(mgr, cache.Options{}); err != nil {
		return err
	}
	return errors.Join(proxycontroller.Setup(mgr, f.proxy), proxypool.Setup(mgr, proxypool.Options{
		Namespace: f.namespace, Gateways: gateways, Secrets: f.proxy.Secrets, NoProxy: f.proxy.NoProxy, PollInterval: f.proxy.PollInterval,
	}))
}
