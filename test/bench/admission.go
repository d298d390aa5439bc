package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const (
	podsPath     = "/api/v1/namespaces/default/pods"
	requestsPath = "/apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests"
	templateName = "worker"
	// large is how many times the usual size a large pod has.
	large = 10
)

func measureAdmission(ctx context.Context, dir string, r *results) (err error) {
	var (
		bare, floor         = &engine{kind: none}, &engine{kind: noop}
		native16, native160 = &engine{kind: native, policies: 16, matching: 16}, &engine{kind: native, policies: 160, matching: 160}
		usher16, usher160   = &engine{kind: usher, policies: 16, matching: 16}, &engine{kind: usher, policies: 160, matching: 160}
		engines             = []*engine{bare, floor, native16, usher16, {kind: usher, policies: 1000, matching: 16}, native160, usher160}
	)
	defer func() {
		for _, e := range engines {
			err = errors.Join(err, e.stop())
		}
	}()
	for _, e := range engines {
		log.Print("Starting ", e)
		if err := e.start(ctx, dir); err != nil {
			return fmt.Errorf("%s: %w", e, err)
		}
		if e.kind == usher {
			r.Start = append(r.Start, start{Policies: e.policies, Ready: e.ready.Seconds()})
		}
	}

	log.Print("Creating pods")
	pods := load{path: podsPath, object: func(n int) any { return newPod(n, 1) }, rounds: 10, serial: 60, parallel: 128}
	if r.Admission, err = pods.measure(ctx, engines); err != nil {
		return err
	}
	for i, e := range engines {
		if r.Admission[i].Memory, err = e.memory(bare); err != nil {
			return err
		}
	}

	log.Print("Creating large pods")
	largePods := load{path: podsPath, object: func(n int) any { return newPod(n, large) }, rounds: 3, serial: 12, parallel: clients}
	if r.LargePods, err = largePods.measure(ctx, []*engine{bare, floor, native160, usher160}); err != nil {
		return err
	}

	log.Print("Creating ProvisioningRequests")
	r.Requests, err = measureRequests(ctx, bare, floor, usher16)
	return err
}

// memory is the webhook's peak resident size in MiB, or what the API server's has over bare's.
func (e *engine) memory(bare *engine) (float64, error) {
	if e.webhook != nil {
		bytes, err := e.webhook.Memory("VmHWM")
		return float64(bytes) / (1 << 20), err
	}
	with, err := e.APIServer().Memory("VmHWM")
	without, bareErr := bare.APIServer().Memory("VmHWM")
	return float64(with-without) / (1 << 20), errors.Join(err, bareErr)
}

// measureRequests leaves out the native engine, which cannot read a request's templates.
func measureRequests(ctx context.Context, bare, floor, withUsher *engine) ([]admission, error) {
	engines := []*engine{bare, floor, withUsher}
	for _, e := range engines {
		template := &corev1.PodTemplate{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: templateName},
			Template:   corev1.PodTemplateSpec{Spec: newPod(0, 1).Spec},
		}
		if err := e.Client.Create(ctx, template); err != nil {
			return nil, err
		}
	}
	var policies []*v1alpha1.Policy
	for _, name := range []string{"request-classes", "request-durations", "request-size"} {
		p, err := libraryPolicy(name)
		if err != nil {
			return nil, err
		}
		policies = append(policies, p)
	}
	if err := errors.Join(store(ctx, withUsher, policies), withUsher.settles(ctx), withUsher.refuses(ctx, newRequest(0, 10_000), "request-size")); err != nil {
		return nil, err
	}
	withUsher.policies = len(policies)
	return load{path: requestsPath, object: func(n int) any { return newRequest(n, 1+n%8) }, rounds: 4, serial: 50, parallel: 96}.measure(ctx, engines)
}

// newRequest has a class that Usher admits and leaves to an autoscaler.
func newRequest(number, pods int) *provreqv1.ProvisioningRequest {
	return &provreqv1.ProvisioningRequest{
		TypeMeta:   metav1.TypeMeta{APIVersion: provreqv1.SchemeGroupVersion.String(), Kind: "ProvisioningRequest"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprint("request-", number)},
		Spec: provreqv1.ProvisioningRequestSpec{
			ProvisioningClassName: provreqv1.ProvisioningClassBestEffortAtomicScaleUp,
			PodSets:               []provreqv1.PodSet{{PodTemplateRef: provreqv1.Reference{Name: templateName}, Count: int32(pods)}},
		},
	}
}
