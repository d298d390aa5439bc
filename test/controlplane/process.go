package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Command describes a child process.
type Command struct {
	Path string
	Args []string
	// Env holds NAME=value entries to add to this process's environment.
	Env []string
	// Log is the file that receives standard output and error. It is truncated first.
	Log string
	// Container, if set, is where Path is found. The child then inherits no environment. It needs Linux.
	Container *Container
}

// Container is the whole file system of a child, and its user.
type Container struct {
	Root     string
	UID, GID int
}

// Process is a running child. On Linux it dies with this process, even when a
// test panics or times out.
type Process struct {
	name    string
	command Command
	cmd     *exec.Cmd
	done    chan struct{}
	err     error
}

// StartProcess starts a child. The caller ends it with Stop or Kill.
func StartProcess(c Command) (*Process, error) {
	p := &Process{name: filepath.Base(c.Path), command: c, cmd: exec.Command(c.Path, c.Args...), done: make(chan struct{})}
	log, err := os.Create(c.Log)
	if err != nil {
		return nil, fmt.Errorf("creating the log of %s: %w", p.name, err)
	}
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.Env = append(os.Environ(), c.Env...)
	if c.Container != nil {
		p.cmd.Env, p.cmd.Dir = c.Env, "/"
	}
	p.cmd.SysProcAttr = childAttributes(c.Container)

	started := make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.err = p.cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", p.name, err)
	}
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Memory returns, in bytes, a size from the process's status on Linux, such as VmHWM for the most
// that it has had resident.
func (p *Process) Memory(field string) (bytes int64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(rest, &bytes)
	return bytes << 10, err
}

// CPU is the processor time that the process has used. It needs Linux.
func (p *Process) CPU() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		return 0, err
	}
	// After the name in brackets, these are the 12th and 13th fields, in hundredths of a second.
	var user, system int64
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	_, err = fmt.Sscan(strings.Join(fields[11:13], " "), &user, &system)
	return time.Duration(user+system) * 10 * time.Millisecond, err
}

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signal sends a signal, such as SIGSTOP to pause the process.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Wait blocks until the process exits. Unless the exit status is 0, it returns
// an error that wraps *exec.ExitError and quotes the end of the log.
func (p *Process) Wait() error {
	<-p.done
	if p.err != nil {
		return fmt.Errorf("%s: %w; its log ends:\n%s", p.name, p.err, p.tail())
	}
	return nil
}

// Stop sends SIGTERM and then acts as Wait. If the context ends first, it kills
// the process and returns an error.
func (p *Process) Stop(ctx context.Context) error {
	if err := p.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("stopping %s: %w", p.name, err)
	}
	select {
	case <-p.done:
		return p.Wait()
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("killed %s, which did not stop in time: %w; its log ends:\n%s", p.name, ctx.Err(), p.tail())
	}
}

// Kill sends SIGKILL and waits for the exit. It does nothing to a process that has exited.
func (p *Process) Kill() {
	// Killing one's own child fails only when it has already exited.
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Output returns what the process has written so far.
func (p *Process) Output() string {
	output, err := os.ReadFile(p.command.Log)
	if err != nil {
		return fmt.Sprintf("(cannot read the log: %v)", err)
	}
	return string(output)
}

func (p *Process) tail() string {
	lines := strings.Split(strings.TrimSpace(p.Output()), "\n")
	return strings.Join(lines[max(0, len(lines)-20):], "\n")
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// crash describes the exit of a process that should still be running.
func (p *Process) crash() error {
	if !p.Exited() {
		return nil
	}
	return fmt.Errorf("%s ended early (%s); its log ends:\n%s", p.name, p.cmd.ProcessState, p.tail())
}
