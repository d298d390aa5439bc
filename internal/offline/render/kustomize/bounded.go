package kustomize

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/kustomize/kyaml/filesys"
)

const (
	// A build has a fixed allowance of memory and of output, and a multiple of the files that it reads.
	memoryAllowance, memoryFactor = 256 << 20, 200
	outputAllowance, outputFactor = 32 << 20, 10
	// The same holds for what the copy operations of one JSON patch add, up to what etcd could store.
	copyAllowance, copyFactor, maxCopiedBytes = 64 << 10, 10, 1 << 20
	// maxRepeatedObjects bounds what a build gains by using a base more than once. Kustomize compares
	// each object with every other.
	maxRepeatedObjects = 5000
)

// limitError says why a build was given up. Unlike kustomize's errors it quotes no input, so it can be shown.
type limitError string

func (e limitError) Error() string { return string(e) }

const (
	errTooLarge limitError = "it grows far beyond the size of its files; look for patches, replacements or variables that copy a value into itself"
	errCopies   limitError = "a JSON patch copies too much; look for a value that is copied into itself"
	errTooSlow  limitError = "it takes too long; split it into several kustomizations"
)

// builder runs builds one at a time, in a worker that it keeps for the next.
type builder struct {
	// timeAllowance is the time that a build has, and has again for each MiB that it reads.
	timeAllowance time.Duration

	mu     sync.Mutex
	worker *workerProcess
}

// sharedBuilder is the only way by which kustomize is run.
var sharedBuilder = &builder{timeAllowance: time.Minute}

// build runs kustomize on files, within the limits. It returns as soon as ctx is done.
func (b *builder) build(ctx context.Context, files filesys.FileSystem, request buildRequest) ([]builtObject, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if b.worker == nil {
		worker, err := startWorker()
		if err != nil {
			return nil, limitError(fmt.Sprintf("Usher could not start a second process of itself for the build: %v", err))
		}
		b.worker = worker
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	server := &fileServer{files: files, seen: map[string]bool{}, allowance: b.timeAllowance, started: time.Now()}
	server.deadline = time.AfterFunc(b.timeAllowance, func() { cancel(errTooSlow) })
	defer server.deadline.Stop()

	keepWorker := context.AfterFunc(ctx, b.worker.kill)
	result, err := b.worker.converse(request, server)
	if !keepWorker() || err != nil {
		return nil, b.discardWorker(ctx)
	}
	if strings.Contains(result.Error, "accumulated size increase of copy") {
		return nil, errCopies
	} else if result.Error != "" {
		return nil, errors.New(result.Error)
	}
	left := outputAllowance + outputFactor*server.bytesRead
	for _, o := range result.Objects {
		if left -= int64(len(o.JSON)); left < 0 {
			return nil, errTooLarge
		}
	}
	return result.Objects, nil
}

// discardWorker ends the worker, and returns the reason why its build did not finish.
func (b *builder) discardWorker(ctx context.Context) error {
	b.worker.kill()
	err := b.worker.cmd.Wait()
	status := b.worker.cmd.ProcessState.ExitCode()
	b.worker = nil
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case status == exitTooLarge:
		return errTooLarge
	}
	return limitError(fmt.Sprintf("the process that builds it ended early (%v); it may have run out of memory", err))
}

type workerProcess struct {
	cmd *exec.Cmd
	in  *gob.Encoder
	out *gob.Decoder
}

func startWorker() (*workerProcess, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program) // It outlives the context of one build.
	cmd.Env = append(os.Environ(), workerVariable+"=1")
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &workerProcess{cmd, gob.NewEncoder(in), gob.NewDecoder(out)}, cmd.Start()
}

func (w *workerProcess) kill() { _ = w.cmd.Process.Kill() } // It may have ended already.

// converse starts a build and answers the worker's questions until it ends. An error means that the worker is lost.
func (w *workerProcess) converse(request buildRequest, server *fileServer) (fromWorker, error) {
	for next := (toWorker{Build: &request}); ; {
		next.MaxMemory = memoryAllowance + memoryFactor*server.bytesRead
		next.MaxCopied = min(copyAllowance+copyFactor*server.bytesRead, maxCopiedBytes)
		var message fromWorker
		if err := w.in.Encode(next); err != nil {
			return message, err
		}
		if err := w.out.Decode(&message); err != nil || message.Question == buildEnded {
			return message, err
		}
		next = server.answer(message)
	}
}

// fileServer gives one build its files, and more time for each that is new to it.
type fileServer struct {
	files     filesys.FileSystem
	seen      map[string]bool
	bytesRead int64

	allowance time.Duration
	started   time.Time
	deadline  *time.Timer
}

func (s *fileServer) answer(message fromWorker) (answer toWorker) {
	var err error
	if message.Question == resolvePath {
		var dir filesys.ConfirmedDir
		dir, answer.File, err = s.files.CleanedAbs(message.Path)
		answer.Dir = dir.String()
	} else if answer.Data, err = s.files.ReadFile(message.Path); !s.seen[message.Path] {
		s.seen[message.Path] = true
		s.bytesRead += int64(len(answer.Data))
		s.deadline.Reset(s.allowance + s.allowance/(1<<20)*time.Duration(s.bytesRead) - time.Since(s.started))
	}
	if err != nil {
		answer.Error = err.Error()
	}
	return answer
}

// checkRepetition refuses a build whose bases multiply its objects. tree has the innermost kustomization first.
func checkRepetition(tree []*kustomization) error {
	built := map[*kustomization]int{}
	written := 0
	for _, k := range tree {
		own := len(k.spec.ConfigMapGenerator) + len(k.spec.SecretGenerator)
		for _, f := range k.resources {
			own += len(f.parsed().Entries)
		}
		written += own
		built[k] = own
		for _, child := range k.children {
			built[k] += built[child]
		}
		if built[k]-written > maxRepeatedObjects {
			return limitError(fmt.Sprintf("its bases are used so often that they repeat more than %d objects; split it", maxRepeatedObjects))
		}
	}
	return nil
}
