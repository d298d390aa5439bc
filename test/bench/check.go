package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/test/harness"
)

// checker runs usher check with the 16 policies.
type checker struct{ binary, policies, pods string }

func measureCheck(ctx context.Context, dir string, r *results) (err error) {
	c := checker{policies: filepath.Join(dir, "policies.yaml"), pods: filepath.Join(dir, "pods.yaml")}
	if c.binary, err = harness.PlainBinary(); err != nil {
		return err
	}
	policies, err := podSecurity(16)
	if err != nil {
		return err
	}
	if err := writeYAML(c.policies, len(policies), func(i int) any { return policies[i] }); err != nil {
		return err
	}
	if err := writeYAML(c.pods, len(policies), func(i int) any {
		pod := breaking(policies[i].Spec.Validations[0].Name, policies[i].Name)
		pod.Name = fmt.Sprintf("bad-%d", i) // A second pod of one name is denied for that alone.
		return pod
	}); err != nil {
		return err
	}
	if _, _, err := c.check(ctx, 0, len(policies)); err != nil {
		return err
	}

	for _, run := range []struct {
		into                  *[]check
		objects, size, rounds int
	}{{&r.Check, 1, 1, 21}, {&r.Check, 2000, 1, 5}, {&r.Check, 20_000, 1, 1}, {&r.CheckLarge, 200, large, 3}} {
		log.Printf("Checking %d pods of size %d", run.objects, run.size)
		if err := writeYAML(c.pods, run.objects, func(i int) any { return newPod(i, run.size) }); err != nil {
			return err
		}
		result, err := c.measure(ctx, run.objects, run.rounds)
		if err != nil {
			return err
		}
		*run.into = append(*run.into, result)
	}
	return nil
}

func writeYAML(path string, count int, object func(int) any) error {
	file, err := os.Create(path)
	for i := 0; err == nil && i < count; i++ {
		var text []byte
		if text, err = yaml.Marshal(object(i)); err == nil {
			_, err = fmt.Fprintf(file, "---\n%s", text)
		}
	}
	return errors.Join(err, file.Close())
}

// measure gives the medians of interleaved rounds.
func (c checker) measure(ctx context.Context, objects, rounds int) (check, error) {
	result := check{Objects: objects}
	var checking, parsing, starting []time.Duration
	for range rounds {
		took, memory, checkErr := c.check(ctx, objects, 0)
		parsed, parseErr := parseOnly(c.pods)
		start := time.Now()
		if err := errors.Join(checkErr, parseErr, exec.CommandContext(ctx, c.binary, "version").Run()); err != nil {
			return result, err
		}
		checking, parsing, starting = append(checking, took), append(parsing, parsed), append(starting, time.Since(start))
		result.Memory = max(result.Memory, memory)
	}
	result.Seconds, result.ParseOnly, result.Version = quantile(checking, 0.5).Seconds(), quantile(parsing, 0.5).Seconds(), quantile(starting, 0.5).Seconds()
	return result, nil
}

// check returns the time and the peak MiB of a run, which must admit and refuse as many as given.
func (c checker) check(ctx context.Context, admitted, refused int) (time.Duration, float64, error) {
	command := exec.CommandContext(ctx, c.binary, "check", "--policies", c.policies, "-o", "json", c.pods)
	start := time.Now()
	output, runErr := command.Output()
	took := time.Since(start)

	var report struct {
		Results []struct {
			Allowed    bool
			Violations []struct{ Policy string }
		}
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return 0, 0, errors.Join(runErr, err)
	}
	for _, result := range report.Results {
		if result.Allowed {
			admitted--
		} else if len(result.Violations) == 1 && result.Violations[0].Policy != "" {
			refused--
		}
	}
	if admitted != 0 || refused != 0 {
		return 0, 0, fmt.Errorf("usher check admitted %d too few and refused %d too few:\n%.2000s", admitted, refused, output)
	}
	return took, float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024, nil
}

// parseOnly times decoding each document as kubectl does, on one thread, which also collects the garbage.
func parseOnly(path string) (time.Duration, error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	start := time.Now()
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(file)); err == nil; {
		var text []byte
		if text, err = documents.Read(); err == nil {
			err = yaml.Unmarshal(text, new(map[string]any))
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return time.Since(start), err
}
