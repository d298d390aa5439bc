package kustomize

import (
	"encoding/gob"
	"errors"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
)

// Kustomize has no limits and cannot be interrupted, and patches, replacements and variables can each
// double an object at every step. So it runs in a worker, a second process of this program, which can be ended.
// This file is the worker's side. It reads no file itself, but asks for each over its standard streams.

const (
	workerVariable = "USHER_KUSTOMIZE_WORKER"
	// exitTooLarge is the status with which a worker ends when a build passes its limit of memory.
	exitTooLarge = 3
)

// This is not left to main, so that every program that imports the package, a test too, can be its own worker.
func init() {
	if os.Getenv(workerVariable) != "" {
		serveBuilds()
	}
}

// buildRequest asks a worker for one build.
type buildRequest struct {
	Dir string
	// DropOrigins takes the origin annotations off the objects, once they are read.
	DropOrigins bool
	// CustomSchema is set if the build replaces the schema, which kustomize keeps in a global variable.
	CustomSchema bool
	// AsDeployer lets a kustomization read files outside its folder, and keeps the objects in their order.
	AsDeployer bool
}

// builtObject is an object that kustomize built. Its origin is nil if that is not known.
type builtObject struct {
	JSON   []byte
	Origin *resource.Origin
}

// toWorker starts a build, or answers the worker's last question.
type toWorker struct {
	Build *buildRequest
	// Data answers a question for a file, and Dir and File one for a path.
	Data      []byte
	Dir, File string
	Error     string
	// These are the build's limits from now on. They grow with what was read.
	MaxMemory, MaxCopied int64
}

type question int

const (
	buildEnded question = iota
	readFile
	resolvePath
)

// fromWorker asks about a path, or ends a build with its objects or its error.
type fromWorker struct {
	Question question
	Path     string
	Objects  []builtObject
	Error    string
}

// parentFiles is the file system of the process that started the worker. Kustomize calls only these two methods.
type parentFiles struct {
	filesys.FileSystem
	in  <-chan toWorker
	out *gob.Encoder
}

func (p parentFiles) ask(q question, path string) (toWorker, error) {
	if err := p.out.Encode(fromWorker{Question: q, Path: path}); err != nil {
		return toWorker{}, err
	}
	answer := <-p.in
	jsonpatch.AccumulatedCopySizeLimit = answer.MaxCopied
	if answer.Error != "" {
		return answer, errors.New(answer.Error)
	}
	return answer, nil
}

func (p parentFiles) ReadFile(path string) ([]byte, error) {
	answer, err := p.ask(readFile, path)
	return answer.Data, err
}

func (p parentFiles) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	answer, err := p.ask(resolvePath, path)
	return filesys.ConfirmedDir(answer.Dir), answer.File, err
}

// serveBuilds never returns. The process ends when its input does, even in the middle of a build.
func serveBuilds() {
	in := make(chan toWorker)
	files := parentFiles{filesys.MakeFsInMemory(), in, gob.NewEncoder(os.Stdout)}
	os.Stdout = os.Stderr // Whatever kustomize prints must stay out of the answers.
	var maxMemory atomic.Int64
	go func() {
		for message := range in {
			stop := watchMemory(&maxMemory)
			objects, err := message.Build.run(files)
			stop()
			result := fromWorker{Objects: objects}
			if err != nil {
				result.Error = err.Error()
			}
			_ = files.out.Encode(result) // If the parent is gone, the input ends too.
		}
	}()
	for decoder := gob.NewDecoder(os.Stdin); ; {
		var message toWorker
		if decoder.Decode(&message) != nil {
			os.Exit(0)
		}
		if maxMemory.Swap(message.MaxMemory) != message.MaxMemory {
			// The heap is measured by each collection, and this brings one on in time.
			debug.SetMemoryLimit(message.MaxMemory / 4 * 5)
		}
		in <- message
	}
}

// watchMemory ends the process if its heap passes the limit before stop is called.
func watchMemory(limit *atomic.Int64) (stop func()) {
	done := make(chan struct{})
	go func() {
		heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for tick := time.Tick(5 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			if metrics.Read(heap); float64(heap[0].Value.Uint64()) > float64(limit.Load()) {
				os.Exit(exitTooLarge)
			}
		}
	}()
	return func() { close(done) }
}

func (b *buildRequest) run(files filesys.FileSystem) (objects []builtObject, err error) {
	defer recoverAs(&err)
	if b.CustomSchema {
		openapi.ResetOpenAPI()
		defer openapi.ResetOpenAPI()
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // The order that kubectl gives.
	if b.AsDeployer {
		options.LoadRestrictions, options.Reorder = types.LoadRestrictionsNone, krusty.ReorderOptionNone
	}
	built, err := krusty.MakeKustomizer(options).Run(files, b.Dir)
	if err != nil {
		return nil, err
	}
	for _, r := range built.Resources() {
		var p builtObject
		p.Origin, _ = r.GetOrigin() // Without one, the object is traced by its name.
		if b.DropOrigins {
			if err := r.SetOrigin(nil); err != nil {
				return nil, err
			}
		}
		p.JSON, err = r.MarshalJSON()
		if err != nil {
			return nil, err
		}
		objects = append(objects, p)
	}
	return objects, nil
}
