package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// renderLoop is what a pipeline would run to get the same objects. It judges nothing, and leaves out what Flux adds.
const renderLoop = `set -e
for app in apps/*/app; do kustomize build --load-restrictor LoadRestrictionsNone "$app"; done
for chart in charts/*; do helm template "${chart##*/}" "$chart" --namespace shop --values values.yaml --skip-tests; done`

// releaseValues make the chart of `helm create` pass the policies.
const releaseValues = `{replicaCount: 2, ingress: {enabled: true}, podSecurityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
  securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}`

func measureGitOps(ctx context.Context, dir string, r *results) error {
	binary, err := harness.PlainBinary()
	if err != nil {
		return err
	}
	policies, err := podSecurity(16)
	if err != nil {
		return err
	}
	policyFile := filepath.Join(dir, "policies.yaml")
	if err := writeYAML(policyFile, len(policies), func(i int) any { return policies[i] }); err != nil {
		return err
	}
	for _, size := range []struct{ scale, rounds int }{{1, 3}, {10, 1}} {
		result := gitOps{Kustomizations: 100 * size.scale, Charts: 70 * size.scale}
		log.Printf("Checking %d Kustomizations and %d charts", result.Kustomizations, result.Charts)
		root := filepath.Join(dir, "repository"+strconv.Itoa(size.scale))
		if err := writeRepository(ctx, root, result.Kustomizations, result.Charts); err != nil {
			return err
		}
		var checking, looping []time.Duration
		for range size.rounds {
			start := time.Now()
			if err := result.check(ctx, root, binary, policyFile); err != nil {
				return err
			}
			checking, start = append(checking, time.Since(start)), time.Now()
			if err := inRepository(ctx, root, "sh", "-c", renderLoop).Run(); err != nil {
				return fmt.Errorf("the loop over kustomize and helm: %w", err)
			}
			looping = append(looping, time.Since(start))
		}
		result.Seconds, result.Loop = quantile(checking, 0.5).Seconds(), quantile(looping, 0.5).Seconds()
		r.GitOps = append(r.GitOps, result)
	}
	return nil
}

func inRepository(ctx context.Context, root, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stderr = root, os.Stderr
	command.Env = []string{"HOME=" + filepath.Dir(root), "PATH=" + filepath.Join(controlplane.Root(), "bin")}
	return command
}

// check requires that each application's Deployment is judged and admitted.
func (g *gitOps) check(ctx context.Context, root, binary, policies string) error {
	var output bytes.Buffer
	command := inRepository(ctx, root, binary, "check", "--policies", policies, "-o", "json", ".")
	command.Stdout = &output
	if err := command.Start(); err != nil {
		return err
	}
	done, peak := make(chan struct{}), make(chan float64)
	go func() { peak <- peakOfFamily(command.Process.Pid, done) }()
	err := command.Wait()
	close(done)
	g.Memory = max(g.Memory, <-peak)

	var report struct{ Results []struct{ Kind string } }
	if err := errors.Join(err, json.Unmarshal(output.Bytes(), &report)); err != nil {
		return fmt.Errorf("usher check: %w:\n%.2000s", err, &output)
	}
	deployments := 0
	for _, result := range report.Results {
		if result.Kind == "Deployment" {
			deployments++
		}
	}
	if g.Objects = len(report.Results); deployments != g.Kustomizations {
		return fmt.Errorf("usher check judged %d Deployments, not %d", deployments, g.Kustomizations)
	}
	return nil
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakOfFamily adds up the peak MiB of a process and its children, as last seen before done is closed.
func peakOfFamily(pid int, done <-chan struct{}) (total float64) {
	peaks := map[string]float64{strconv.Itoa(pid): 0}
	for tick := time.Tick(25 * time.Millisecond); ; {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
		for _, list := range lists {
			children, _ := os.ReadFile(list) // The thread may have ended.
			for child := range strings.FieldsSeq(string(children)) {
				peaks[child] += 0
			}
		}
		for id := range peaks {
			status, _ := os.ReadFile("/proc/" + id + "/status") // The process may have ended.
			if match := highWaterMark.FindSubmatch(status); match != nil {
				kilobytes, _ := strconv.ParseFloat(string(match[1]), 64) // It is all digits.
				peaks[id] = kilobytes / 1024
			}
		}
		select {
		case <-tick:
		case <-done:
			for _, peak := range peaks {
				total += peak
			}
			return total
		}
	}
}
