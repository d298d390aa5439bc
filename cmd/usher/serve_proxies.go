package main

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	proxycontroller "github.com/usher-k8s/usher/controllers/proxy"
	"github.com/usher-k8s/usher/controllers/proxypool"
	"github.com/usher-k8s/usher/internal/kube/metacache"
)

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
