package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// step is one thing that the demo shows.
type step struct {
	title   string
	actions []action
}

// action prints what it does and what came of it, and fails if that is not what the step claims.
type action func(context.Context, *demo) error

func (d *demo) walk(ctx context.Context, steps []step) error {
	d.out.heading("A walk through config/samples, with the real kubectl")
	d.out.command(d.exportLine())
	for i, s := range steps {
		d.out.heading(fmt.Sprintf("%d/%d  %s", i+1, len(steps), s.title))
		for _, act := range s.actions {
			if err := act(ctx, d); err != nil {
				return fmt.Errorf("step %d (%s) did not go as expected: %w", i+1, s.title, err)
			}
		}
	}
	return nil
}

// kubectl runs a command that must succeed and print want, in order. Spaces separate its arguments.
func kubectl(args string, want ...string) action {
	return func(ctx context.Context, d *demo) error {
		output, err := d.kubectl(ctx, args)
		if err != nil {
			return err
		}
		return expect(output, want)
	}
}

// refused is like kubectl, for a command that Usher must deny.
func refused(args string, want ...string) action {
	return func(ctx context.Context, d *demo) error {
		output, err := d.kubectl(ctx, args)
		if err == nil {
			return fmt.Errorf("kubectl %s succeeded, but Usher should have refused it", args)
		}
		return expect(output, append([]string{"denied the request"}, want...))
	}
}

// runUsher is like kubectl, for Usher's own command line.
func runUsher(args string, want ...string) action {
	return func(ctx context.Context, d *demo) error {
		words := strings.Fields(args)
		d.out.command("bin/usher " + shellWords(words...))
		cmd := exec.CommandContext(ctx, d.binary, words...)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+d.cluster.Kubeconfig)
		output, err := cmd.CombinedOutput()
		d.out.output(string(output))
		if err != nil {
			return fmt.Errorf("usher %s: %w", args, err)
		}
		return expect(string(output), want)
	}
}

func (d *demo) kubectl(ctx context.Context, args string) (string, error) {
	words := strings.Fields(args)
	d.out.command("bin/kubectl " + shellWords(words...))
	output, err := d.cluster.Kubectl(ctx, "", words...)
	d.out.output(output)
	return output, err
}

// expect looks for each of want after the one before. It ignores the amount of white space, so
// that a row of a table can be wanted.
func expect(output string, want []string) error {
	rest := squeeze(output)
	for i, part := range want {
		var found bool
		if _, rest, found = strings.Cut(rest, squeeze(part)); found {
			continue
		}
		if i == 0 {
			return fmt.Errorf("the output lacks %q", part)
		}
		return fmt.Errorf("the output lacks %q after %q", part, want[i-1])
	}
	return nil
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }
