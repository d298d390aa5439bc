package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	filePoll = 50 * time.Millisecond
	// rewatchInterval does not grow, as an informer's would, so a change that follows an outage is not late.
	rewatchInterval = 500 * time.Millisecond
)

// SecretWatcher is the one call that a gateway makes to the API server.
type SecretWatcher interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// source feeds a gateway its configurations. Whatever goes wrong, the last good one stays in force.
type source struct {
	*gateway
	file string
	// current is the configuration in force, and seen is the file as it was last read.
	current []byte
	seen    fs.FileInfo
}

func (s *source) load(data []byte) error {
	if s.current != nil && bytes.Equal(data, s.current) {
		return nil
	}
	config, err := decodeConfig(data)
	if err == nil {
		s.current = data
		s.apply(config)
	}
	return err
}

// readFile loads the file if it has changed.
func (s *source) readFile() error {
	info, err := os.Stat(s.file)
	if err != nil || s.seen != nil && os.SameFile(info, s.seen) && info.ModTime().Equal(s.seen.ModTime()) && info.Size() == s.seen.Size() {
		return err
	}
	s.seen = info
	data, err := os.ReadFile(s.file)
	if err != nil {
		return err
	}
	return s.load(data)
}

// repeat calls step until ctx ends, and logs only the first of a run of failures.
func (s *source) repeat(ctx context.Context, interval time.Duration, step func() error) {
	failing := false
	wait.JitterUntil(func() {
		err := step()
		if err != nil && !failing && ctx.Err() == nil {
			s.log.Error(err, "Cannot follow the configuration; the last one stays in force")
		}
		failing = err != nil
	}, interval, 0.5, true, ctx.Done())
}

// watchSecret returns when the watch ends. With no resource version, a watch starts with the current object.
func (s *source) watchSecret(ctx context.Context, secrets SecretWatcher, name string) error {
	watcher, err := secrets.Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
	if err != nil {
		return fmt.Errorf("watching the Secret %s: %w", name, err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		secret, ok := event.Object.(*corev1.Secret)
		if !ok {
			return fmt.Errorf("watching the Secret %s: %w", name, apierrors.FromObject(event.Object))
		}
		if event.Type == watch.Deleted {
			continue
		}
		if err := s.load(secret.Data[ConfigKey]); err != nil {
			s.log.Error(err, "Ignoring the Secret; the last configuration stays in force")
		} else if s.file != "" {
			if err := WriteFile(s.file, s.current); err != nil {
				s.log.Error(err, "Cannot keep a copy of the configuration, so a restart needs the API server")
			}
		}
	}
	return nil
}

// WriteFile replaces a configuration file in one step, if it differs, and lets only its owner read it.
func WriteFile(path string, encoded []byte) error {
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) || bytes.Equal(stored, encoded) {
		return err
	}
	if err := os.WriteFile(path+".new", encoded, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
