package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

const clients = 16

// load is a stream of objects to create. Every engine gets the same ones.
type load struct {
	path   string
	object func(number int) any
	// In each round one client creates serial objects, and then all clients create parallel ones.
	rounds, serial, parallel int
}

// samples are one engine's times under a load.
type samples struct {
	client    *http.Client
	url       string
	latencies []time.Duration
	busy      time.Duration
}

// measure takes the engines in turn, each round starting with another, so that a change in the
// machine's speed weighs on all alike. A first round warms them up and is not counted.
func (l load) measure(ctx context.Context, engines []*engine) ([]admission, error) {
	all := make([]samples, len(engines))
	for i, e := range engines {
		client, err := rest.HTTPClientFor(e.Config)
		if err != nil {
			return nil, err
		}
		all[i] = samples{client: client, url: e.Config.Host + l.path}
	}
	for round := range 1 + l.rounds {
		bodies, err := l.bodies(round)
		if err != nil {
			return nil, err
		}
		for turn := range engines {
			i := (round + turn) % len(engines)
			if err := all[i].take(ctx, bodies[:l.serial], bodies[l.serial:]); err != nil {
				return nil, fmt.Errorf("%s: %w", engines[i], err)
			}
			if round == 0 {
				all[i].latencies, all[i].busy = nil, 0
			}
		}
	}
	results := make([]admission, len(engines))
	for i, s := range all {
		results[i] = admission{
			Engine: engines[i].kind, Policies: engines[i].policies,
			P50: 1000 * quantile(s.latencies, 0.5).Seconds(), P99: 1000 * quantile(s.latencies, 0.99).Seconds(),
			Rate: float64(l.rounds*l.parallel) / s.busy.Seconds(),
		}
	}
	return results, nil
}

func (l load) bodies(round int) (bodies [][]byte, err error) {
	bodies = make([][]byte, l.serial+l.parallel)
	for i := range bodies {
		if bodies[i], err = json.Marshal(l.object(round*len(bodies) + i)); err != nil {
			return nil, err
		}
	}
	return bodies, nil
}

func (s *samples) take(ctx context.Context, serial, parallel [][]byte) error {
	for _, body := range serial {
		start := time.Now()
		if err := s.create(ctx, body); err != nil {
			return err
		}
		s.latencies = append(s.latencies, time.Since(start))
	}
	var group errgroup.Group
	var taken atomic.Int64
	start := time.Now()
	for range clients {
		group.Go(func() (err error) {
			for i := taken.Add(1); err == nil && i <= int64(len(parallel)); i = taken.Add(1) {
				err = s.create(ctx, parallel[i-1])
			}
			return err
		})
	}
	err := group.Wait()
	s.busy += time.Since(start)
	return err
}

func (s *samples) create(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusCreated {
		err = fmt.Errorf("a good object got %s: %s", response.Status, answer)
	}
	return err
}

func quantile(times []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(math.Ceil(q*float64(len(times))))-1]
}
