// Package local runs each proxy as a detached process on a loopback address of its own.
//
// An instance is a folder in the state directory, with a record, a log and a lock file. The
// lock is taken before the process starts and is inherited by it, so it is held exactly as long
// as the process lives. That is how a restarted Usher adopts an instance, and why it never
// signals a process that merely has the same ID.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

// DefaultMaxInstances is the default of Options.MaxInstances.
const DefaultMaxInstances = 64

// folderSuffix tells instances from whatever else the state directory holds.
const folderSuffix = ".proxy"

// Options configures the provider.
type Options struct {
	// Dir is the state directory. It is created if it is missing.
	Dir string
	// Installation keeps apart the instances of installations that share Dir.
	Installation string
	// AllowDestinations are addresses that new instances connect to although they are not public.
	AllowDestinations []netip.Prefix
	// MaxInstances is the quota, which keeps tenants from filling the host with processes.
	MaxInstances int
}

type local struct {
	options    Options
	executable string
	// mu makes the quota exact, and hides half-made instances from readers.
	mu sync.RWMutex
}

// New returns the provider. It starts each instance as the running executable with the single
// argument Subcommand, which must lead to Serve.
func New(o Options) (provider.Provider, error) {
	dir, executable, err := prepare(o.Dir)
	if err != nil {
		return nil, err
	}
	o.Dir, o.MaxInstances = dir, cmp.Or(o.MaxInstances, DefaultMaxInstances)
	return &local{options: o, executable: executable}, nil
}

// prepare creates the state directory, and returns its absolute path and that of the running program.
func prepare(stateDir string) (dir, executable string, err error) {
	if errUnsupported != nil {
		return "", "", errUnsupported
	}
	if executable, err = os.Executable(); err != nil {
		return "", "", fmt.Errorf("finding the program to run proxies with: %w", err)
	}
	if dir, err = filepath.Abs(stateDir); err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", "", fmt.Errorf("the Local provider needs a state directory that Usher can write: %w", err)
	}
	return dir, executable, nil
}

func (l *local) Create(_ context.Context, spec provider.Spec) (provider.Instance, error) {
	if spec.Credentials.Username == "" || spec.Credentials.Password == "" || spec.Port == 0 {
		return provider.Instance{}, fmt.Errorf("%w: a proxy needs a port, a user name and a password", provider.ErrBadSpec)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if instance, err := l.get(spec.Name); !errors.Is(err, provider.ErrNotFound) {
		return instance, err
	}
	existing, err := l.list()
	if err != nil {
		return provider.Instance{}, err
	}
	if len(existing) >= l.options.MaxInstances {
		return provider.Instance{}, fmt.Errorf("%w: the Local provider runs at most %d proxies; delete one",
			provider.ErrQuota, l.options.MaxInstances)
	}
	if err := l.start(spec); err != nil {
		return provider.Instance{}, err
	}
	return l.get(spec.Name)
}

func (l *local) Get(_ context.Context, name string) (provider.Instance, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.get(name)
}

func (l *local) List(context.Context) ([]provider.Instance, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.list()
}

func (l *local) Delete(ctx context.Context, name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, err := l.get(name); err != nil {
		return err
	}
	return l.folder(name).remove(ctx)
}

func (*local) Parts(context.Context) ([]provider.Part, error) { return nil, nil }

func (*local) Timing() provider.Timing { return provider.Timing{} }

// StopAll ends and removes every instance and gateway in a state directory, whichever installation made it.
// Stop Usher first, or it rebuilds them. A directory that does not exist is no error.
func StopAll(ctx context.Context, dir string) error {
	var errs []error
	for _, suffix := range []string{gatewaySuffix, folderSuffix} {
		names, err := folderNames(dir, suffix)
		errs = append(errs, err)
		for _, name := range names {
			errs = append(errs, folder(filepath.Join(dir, name+suffix)).remove(ctx))
		}
	}
	return errors.Join(errs...)
}

func (l *local) get(name string) (provider.Instance, error) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return provider.Instance{}, fmt.Errorf("%w: the instance name %q is not a DNS label", provider.ErrBadSpec, name)
	}
	f := l.folder(name)
	r, err := f.readRecord()
	if errors.Is(err, fs.ErrNotExist) || err == nil && r.Installation != l.options.Installation {
		return provider.Instance{}, fmt.Errorf("%w: %s", provider.ErrNotFound, name)
	}
	if err != nil {
		return provider.Instance{}, err
	}
	instance := provider.Instance{Name: name, ID: "local://" + name, Address: r.Address, Created: r.Created}
	instance.State, _, err = f.process()
	if instance.State == provider.Stopped {
		instance.Detail = f.exitReason()
	}
	return instance, err
}

func (l *local) list() ([]provider.Instance, error) {
	names, err := folderNames(l.options.Dir, folderSuffix)
	if err != nil {
		return nil, err
	}
	var instances []provider.Instance
	for _, name := range names {
		switch instance, err := l.get(name); {
		case err == nil:
			instances = append(instances, instance)
		case !errors.Is(err, provider.ErrNotFound):
			return nil, err
		}
	}
	return instances, nil
}

func (l *local) folder(name string) folder { return folderOf(l.options.Dir, name) }

func folderNames(dir, suffix string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the Local provider's state directory: %w", err)
	}
	var names []string
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), suffix)
		if ok && entry.IsDir() && len(validation.IsDNS1123Label(name)) == 0 {
			names = append(names, name)
		}
	}
	return names, nil
}
