package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/usher-k8s/usher/test/controlplane"
)

const (
	clients = 16
	// maxAttempts bounds the tries at a create that meets conflicts, as one under a busy ResourceQuota can.
	maxAttempts = 10
)

// stream is a sequence of objects to create in one cluster.
type stream struct {
	name   string
	config *rest.Config
	object func(number int) (path string, object any)
	// refused means that each object must be refused, and not created.
	refused bool
	// server, if set, is the API server whose processor time is counted.
	server *controlplane.Process
	// afterTurn, if set, is told how many objects the stream has just created. It is not timed.
	afterTurn func(ctx context.Context, created int) error
}

// load is a number of rounds. In each, one client creates serial objects, and then all clients create parallel ones.
type load struct{ rounds, serial, parallel int }

// samples are one stream's times under a load.
type samples struct {
	stream
	client    *http.Client
	latencies []time.Duration
	busy, cpu time.Duration
	retries   atomic.Int64
}

type post struct {
	url  string
	body []byte
}

// measure takes the streams in turn, each round starting with another, so that a change in the
// machine's speed weighs on all alike. A first round warms them up and is not counted.
func (l load) measure(ctx context.Context, streams []stream) ([]speed, error) {
	all := make([]*samples, len(streams))
	for i, s := range streams {
		client, err := rest.HTTPClientFor(s.config)
		if err != nil {
			return nil, err
		}
		all[i] = &samples{stream: s, client: client}
	}
	for round := range 1 + l.rounds {
		for turn := range all {
			s := all[(round+turn)%len(all)]
			if err := l.turn(ctx, s, round); err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
			if round == 0 {
				s.latencies, s.busy, s.cpu = nil, 0, 0
				s.retries.Store(0)
			}
		}
	}
	results := make([]speed, len(all))
	for i, s := range all {
		results[i] = speed{
			P50: 1000 * quantile(s.latencies, 0.5).Seconds(), P99: 1000 * quantile(s.latencies, 0.99).Seconds(),
			Rate: float64(l.rounds*l.parallel) / s.busy.Seconds(), Retries: s.retries.Load(),
			ServerCPU: 1000 * s.cpu.Seconds() / float64(l.rounds*(l.serial+l.parallel)),
		}
	}
	return results, nil
}

func (l load) turn(ctx context.Context, s *samples, round int) error {
	posts := make([]post, l.serial+l.parallel)
	for i := range posts {
		path, object := s.object(round*len(posts) + i)
		body, err := json.Marshal(object)
		if err != nil {
			return err
		}
		posts[i] = post{url: s.config.Host + path, body: body}
	}
	if err := s.countCPU(func() error { return s.take(ctx, posts[:l.serial], posts[l.serial:]) }); err != nil || s.afterTurn == nil {
		return err
	}
	return s.afterTurn(ctx, len(posts))
}

func (s *samples) countCPU(work func() error) error {
	if s.server == nil {
		return work()
	}
	before, beforeErr := s.server.CPU()
	err := work()
	after, afterErr := s.server.CPU()
	s.cpu += after - before
	return errors.Join(err, beforeErr, afterErr)
}

func (s *samples) take(ctx context.Context, serial, parallel []post) error {
	for _, p := range serial {
		start := time.Now()
		if err := s.create(ctx, p); err != nil {
			return err
		}
		s.latencies = append(s.latencies, time.Since(start))
	}
	start := time.Now()
	err := inParallel(ctx, len(parallel), func(i int) error { return s.create(ctx, parallel[i]) })
	s.busy += time.Since(start)
	return err
}

// inParallel has the clients make count calls between them, and stops at the first error.
func inParallel(ctx context.Context, count int, do func(number int) error) error {
	group, running := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range clients {
		group.Go(func() error {
			for i := taken.Add(1); i <= int64(count) && running.Err() == nil; i = taken.Add(1) {
				if err := do(int(i - 1)); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

func (s *samples) create(ctx context.Context, p post) error {
	for attempt := 1; ; attempt++ {
		status, answer, err := s.send(ctx, p)
		if err == nil && s.refused {
			return wantRefusal(status, answer)
		}
		if err != nil || status == http.StatusCreated {
			return err
		}
		if status != http.StatusConflict || attempt == maxAttempts {
			return fmt.Errorf("a good object got status %d: %s", status, answer)
		}
		s.retries.Add(1)
	}
}

func wantRefusal(status int, answer []byte) error {
	if status/100 != 4 || !bytes.Contains(answer, []byte("denied")) {
		return fmt.Errorf("a bad object got status %d: %s", status, answer)
	}
	return nil
}

func (s *samples) send(ctx context.Context, p post) (status int, answer []byte, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(p.body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

func quantile(times []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(math.Ceil(q*float64(len(times))))-1]
}
