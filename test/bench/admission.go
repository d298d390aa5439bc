package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// large is how many times the usual size a large pod has.
const large = 10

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
	if r.Admission, err = measurePods(ctx, load{rounds: 10, serial: 60, parallel: 128}, 1, engines...); err != nil {
		return err
	}
	for i, e := range engines {
		if r.Admission[i].Memory, err = e.memory(bare); err != nil {
			return err
		}
	}

	log.Print("Creating large pods")
	r.LargePods, err = measurePods(ctx, load{rounds: 3, serial: 12, parallel: clients}, large, bare, floor, native160, usher160)
	return err
}

func podsPath(namespace string) string { return "/api/v1/namespaces/" + namespace + "/pods" }

// measurePods gives every engine the same pods.
func measurePods(ctx context.Context, l load, size int, engines ...*engine) (rows []admission, _ error) {
	var streams []stream
	for _, e := range engines {
		streams = append(streams, stream{name: e.String(), config: e.Config, object: func(number int) (string, any) {
			return podsPath(metav1.NamespaceDefault), newPod(number, size)
		}})
	}
	speeds, err := l.measure(ctx, streams)
	for i, s := range speeds {
		rows = append(rows, admission{Engine: engines[i].kind, Policies: engines[i].policies, speed: s})
	}
	return rows, err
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
