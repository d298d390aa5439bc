package main

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	gatewayRounds = 6
	gatewayTurn   = 1500 * time.Millisecond
	heldTunnels   = 5000
)

var proxyLogin = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(frontUser+":"+frontPassword))

// front is one program's figures in the role of a gateway.
type front struct {
	Program string `json:"program"`
	// Requests are plain ones on kept connections. Tunnels each carry one page, and are closed.
	Requests pace `json:"requests"`
	Tunnels  pace `json:"tunnels"`
	// Memory is the peak, once it has held heldTunnels. Binary is the part that is mapped from files.
	Memory float64 `json:"rss_mib"`
	Binary float64 `json:"binary_mib"`
}

// pace is the mean of the rounds. CPU is the program's processor time for each request or tunnel.
type pace struct {
	Rate float64 `json:"per_second"`
	CPU  float64 `json:"cpu_us"`
}

func (p *pace) add(round pace) {
	p.Rate += round.Rate / gatewayRounds
	p.CPU += round.CPU / gatewayRounds
}

func (f front) cells() string {
	return fmt.Sprintf("%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f", f.Program, f.Requests.Rate, f.Requests.CPU, f.Tunnels.Rate, f.Tunnels.CPU, f.Memory, f.Binary)
}

func measureGateway(ctx context.Context, dir string, r *results) error {
	parents, err := startParents()
	if err != nil {
		return err
	}
	defer parents.close()
	var fronts []*frontProcess
	for _, start := range []func(context.Context, string, []string) (*frontProcess, error){startGateway, startSquid} {
		f, err := start(ctx, dir, parents.addresses)
		if errors.Is(err, errNoSquid) {
			log.Print(err)
			continue
		} else if err != nil {
			return err
		}
		defer f.stop()
		fronts = append(fronts, f)
	}
	log.Print("Sending requests through the gateway, and through Squid")
	if err := measureRates(ctx, fronts); err != nil {
		return err
	}
	for _, f := range fronts {
		log.Printf("Holding %d tunnels through %s", heldTunnels, f.Program)
		if err := f.holdTunnels(); err != nil {
			return fmt.Errorf("%s: %w", f.Program, err)
		}
		r.Gateway = append(r.Gateway, f.front)
	}
	usher := r.Gateway[0]
	r.GatewayTargets = []target{{"MiB with 5,000 tunnels / 200", usher.Memory / 200, "below 1", usher.Memory < 200}}
	for _, squid := range r.Gateway[1:] {
		r.GatewayTargets = append(r.GatewayTargets,
			target{"requests/s / Squid's", usher.Requests.Rate / squid.Requests.Rate, "at least 1", usher.Requests.Rate >= squid.Requests.Rate},
			target{"tunnels/s / Squid's", usher.Tunnels.Rate / squid.Tunnels.Rate, "at least 1", usher.Tunnels.Rate >= squid.Tunnels.Rate})
	}
	return nil
}

// measureRates takes the programs in turn, each round starting with another. The first round only warms them up.
func measureRates(ctx context.Context, fronts []*frontProcess) error {
	for round := range gatewayRounds + 1 {
		for i := range fronts {
			f := fronts[(i+round)%len(fronts)]
			requests, requestsErr := f.takeTurn(ctx, f.sendRequests)
			tunnels, tunnelsErr := f.takeTurn(ctx, f.openTunnels)
			if err := errors.Join(requestsErr, tunnelsErr); err != nil {
				return fmt.Errorf("%s: %w", f.Program, err)
			}
			if round > 0 {
				f.Requests.add(requests)
				f.Tunnels.add(tunnels)
			}
		}
	}
	return nil
}

// takeTurn runs all clients at once. Each calls again after every success, and ends when that is false.
func (f *frontProcess) takeTurn(ctx context.Context, client func(again func() bool) error) (pace, error) {
	before, beforeErr := f.process.CPU()
	var done atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for range clients {
		group.Go(func() error {
			return client(func() bool {
				done.Add(1)
				return time.Since(began) < gatewayTurn && ctx.Err() == nil
			})
		})
	}
	err := group.Wait()
	count := float64(done.Load())
	after, afterErr := f.process.CPU()
	return pace{count / time.Since(began).Seconds(), float64((after - before).Microseconds()) / count}, errors.Join(err, beforeErr, afterErr, ctx.Err())
}

// proxyClient speaks HTTP by hand, since it shares the cores with what it measures.
type proxyClient struct {
	net.Conn
	in *bufio.Reader
}

func (f *frontProcess) dial() (proxyClient, error) {
	conn, err := net.Dial("tcp", f.address)
	if err != nil {
		return proxyClient{}, err
	}
	return proxyClient{conn, bufio.NewReaderSize(conn, 2*len(page))}, conn.SetDeadline(time.Now().Add(2 * time.Minute))
}

func (c proxyClient) ask(method, target string) error {
	if _, err := fmt.Fprintf(c, "%s %s HTTP/1.1\r\nHost: site.test\r\n%s\r\n\r\n", method, target, proxyLogin); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.in, nil) //nolint:bodyclose // readPage reads it to its end.
	if err != nil {
		return err
	} else if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s got %s", method, response.Status)
	}
	if method == http.MethodConnect {
		return c.echo()
	}
	return readPage(response.Body)
}

func (c proxyClient) echo() error {
	if _, err := io.WriteString(c, page); err != nil {
		return err
	}
	return readPage(c.in)
}

func readPage(from io.Reader) error {
	got := make([]byte, len(page))
	if _, err := io.ReadFull(from, got); err != nil || string(got) != page {
		return errors.Join(errors.New("the page did not arrive whole"), err)
	}
	return nil
}

func (f *frontProcess) sendRequests(again func() bool) error {
	c, err := f.dial()
	if err != nil {
		return err
	}
	defer c.Close()
	for more := true; more && err == nil; more = again() {
		err = c.ask(http.MethodGet, "http://site.test/")
	}
	return err
}

func (f *frontProcess) openTunnels(again func() bool) error {
	for more := true; more; more = again() {
		c, err := f.dial()
		if err == nil {
			err = errors.Join(c.ask(http.MethodConnect, "site.test:443"), c.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// holdTunnels opens them all, and then sends another page through each.
func (f *frontProcess) holdTunnels() error {
	var held []proxyClient
	for range heldTunnels {
		c, err := f.dial()
		if err != nil {
			return fmt.Errorf("after %d tunnels; ulimit -n must be 16384 or more: %w", len(held), err)
		}
		defer c.Close()
		if err := c.ask(http.MethodConnect, "site.test:443"); err != nil {
			return fmt.Errorf("after %d tunnels: %w", len(held), err)
		}
		held = append(held, c)
	}
	for _, c := range held {
		if err := c.echo(); err != nil {
			return err
		}
	}
	peak, peakErr := f.process.Memory("VmHWM")
	binary, binaryErr := f.process.Memory("RssFile")
	f.Memory, f.Binary = float64(peak)/(1<<20), float64(binary)/(1<<20)
	return errors.Join(peakErr, binaryErr)
}
