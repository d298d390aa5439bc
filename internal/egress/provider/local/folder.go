package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/usher-k8s/usher/internal/egress/gateway"
	"github.com/usher-k8s/usher/internal/egress/provider"
)

const (
	recordFile = "record.json"
	// lockFile is locked while the process lives. The process writes its ID there once it serves.
	lockFile = "lock"
	logFile  = "log"

	stopPoll    = 5 * time.Millisecond
	stopTimeout = 10 * time.Second
)

// folder is the path of one instance's state.
type folder string

// record is what must be known of an instance after a restart. It holds no credentials.
type record struct {
	Installation string         `json:"installation"`
	Address      netip.AddrPort `json:"address"`
	Created      time.Time      `json:"created"`
	// Pool and Metrics are a gateway's.
	Pool    string         `json:"pool,omitempty"`
	Metrics netip.AddrPort `json:"metrics,omitzero"`
}

func folderOf(dir, name string) folder { return folder(filepath.Join(dir, name+folderSuffix)) }

func (f folder) path(file string) string { return filepath.Join(string(f), file) }

func (f folder) readRecord() (record, error) {
	var r record
	data, err := os.ReadFile(f.path(recordFile))
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fmt.Errorf("%s is damaged; remove it to have the proxy rebuilt: %w", f.path(recordFile), err)
	}
	return r, nil
}

// writeRecord renames the record into place, so that a crash cannot leave half of one.
func (f folder) writeRecord(r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return gateway.WriteFile(f.path(recordFile), data)
}

// process gives the state of the instance's process, and its ID while that is Running.
func (f folder) process() (provider.State, int, error) {
	lock, err := os.Open(f.path(lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return provider.Stopped, 0, nil
	}
	if err != nil {
		return "", 0, err
	}
	defer lock.Close()
	content, err := io.ReadAll(lock)
	if err != nil {
		return "", 0, err
	}
	held, err := isLocked(lock)
	if err != nil {
		return "", 0, fmt.Errorf("testing the lock %s; the state directory must support flock: %w", lock.Name(), err)
	}
	if !held {
		return provider.Stopped, 0, nil
	}
	if line, complete := strings.CutSuffix(string(content), "\n"); complete {
		if pid, err := strconv.Atoi(line); err == nil && pid > 1 {
			return provider.Running, pid, nil
		}
	}
	return provider.Starting, 0, nil
}

// remove ends the process, and deletes the folder once the process is gone.
func (f folder) remove(ctx context.Context) error {
	killed := false
	err := wait.PollUntilContextTimeout(ctx, stopPoll, stopTimeout, true, func(context.Context) (bool, error) {
		state, pid, err := f.process()
		if state == provider.Running && !killed {
			killed, err = true, kill(pid)
		}
		return state == provider.Stopped, err
	})
	if err != nil {
		return fmt.Errorf("stopping the process of %s: %w", f, err)
	}
	return os.RemoveAll(string(f))
}

// exitReason says why the process ended. It writes to its log only when it fails.
func (f folder) exitReason() string {
	data, _ := os.ReadFile(f.path(logFile))
	if line, _, _ := strings.Cut(strings.TrimSpace(string(data)), "\n"); line != "" {
		return "its process ended with: " + line
	}
	return "its process ended"
}
