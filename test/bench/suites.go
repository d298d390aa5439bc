package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

var benchmarkLine = regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+(.+)$`)

func measureSuites(ctx context.Context, _ string, r *results) error {
	log.Print("Running the benchmarks of budgets, reservations, member clusters and proxies")
	command := exec.CommandContext(ctx, "go", "test", "-p=1", "-run=^$", "-bench=.", "-benchtime=1x", "-timeout=1h",
		"./internal/capacity/hours", "./test/budget", "./test/reserve", "./test/multicluster", "./test/providers")
	command.Dir = controlplane.Root()
	command.Env = append(os.Environ(), harness.ScaleVariable+"="+cmp.Or(os.Getenv(harness.ScaleVariable), defaultScale))
	output, err := command.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w:\n%s", err, output)
	}
	r.Suites, err = parseBenchmarks(string(output))
	return err
}

func parseBenchmarks(output string) (suites []suite, err error) {
	for _, match := range benchmarkLine.FindAllStringSubmatch(output, -1) {
		s := suite{Name: match[1], Figures: map[string]float64{}}
		for pairs := strings.Fields(match[2]); len(pairs) >= 2; pairs = pairs[2:] {
			if s.Figures[pairs[1]], err = strconv.ParseFloat(pairs[0], 64); err != nil {
				return nil, err
			}
		}
		suites = append(suites, s)
	}
	if len(suites) == 0 {
		return nil, fmt.Errorf("no benchmark gave a result:\n%s", output)
	}
	return suites, nil
}
