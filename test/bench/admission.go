package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// large is how many times the usual size a large pod has.
const large = 10

func measureAdmission(ctx context.Context, dir string, r *results) (err error) {
	with := func(kind string, policies int) *engine {
		return &engine{kind: kind, policies: policies, matching: policies}
	}
	var (
		bare, floor         = with(none, 0), with(noop, 0)
		native160, usher160 = with(native, 160), with(usher, 160)
		enforcing           = []*engine{with(native, 16), with(usher, 16), with(unscreened, 16), native160, usher160, with(unscreened, 160)}
		engines             = slices.Concat([]*engine{bare, floor}, enforcing, []*engine{{kind: usher, policies: 1000, matching: 16}})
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
	if r.Admission, err = measurePods(ctx, load{rounds: 10, serial: 60, parallel: 128}, goodPods(1), engines...); err != nil {
		return err
	}
	for i, e := range engines {
		peak, peakErr := e.APIServer().Memory("VmHWM")
		r.Admission[i].ServerMemory = float64(peak) / (1 << 20)
		if r.Admission[i].Memory, err = e.memory(bare); err != nil || peakErr != nil {
			return errors.Join(err, peakErr)
		}
	}
	r.Targets = targetsOf(r.Admission)

	log.Print("Sending bad pods")
	if r.Refused, err = measurePods(ctx, load{rounds: 4, serial: 25, parallel: clients}, badPods, enforcing...); err != nil {
		return err
	}
	log.Print("Creating large pods")
	r.LargePods, err = measurePods(ctx, load{rounds: 3, serial: 12, parallel: clients}, goodPods(large), bare, floor, native160, usher160)
	return err
}

func podsPath(namespace string) string { return "/api/v1/namespaces/" + namespace + "/pods" }

func goodPods(size int) stream {
	return stream{object: func(number int) (string, any) { return podsPath(metav1.NamespaceDefault), newPod(number, size) }}
}

// badPods are the good ones with a user of root, which every sixteenth policy refuses.
var badPods = stream{refused: true, object: func(number int) (string, any) {
	pod := newPod(number, 1)
	pod.Name, pod.Spec.Containers[0].SecurityContext.RunAsUser = "bad", new(int64(0))
	return podsPath(metav1.NamespaceDefault), pod
}}

// measurePods gives every engine the same pods.
func measurePods(ctx context.Context, l load, pods stream, engines ...*engine) ([]admission, error) {
	streams, before := make([]stream, len(engines)), make([]int, len(engines))
	calls := func(e *engine) (int, error) {
		if e.metricsAddress == "" {
			return 0, nil
		}
		return e.reviewedCreates(ctx)
	}
	for i, e := range engines {
		streams[i] = pods
		streams[i].name, streams[i].config, streams[i].server = e.String(), e.Config, e.APIServer()
		var err error
		if before[i], err = calls(e); err != nil {
			return nil, err
		}
	}
	speeds, err := l.measure(ctx, streams)
	if err != nil {
		return nil, err
	}
	rows := make([]admission, len(engines))
	for i, e := range engines {
		after, err := calls(e)
		if err != nil {
			return nil, err
		}
		sent := (1 + l.rounds) * (l.serial + l.parallel)
		rows[i] = admission{Engine: e.kind, Policies: e.policies, speed: speeds[i], Calls: float64(after-before[i]) / float64(sent)}
	}
	return rows, nil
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
