//go:build unix

package controlplane

import (
	"context"
	"errors"
	"os"
	"syscall"
)

// SaveEtcd copies etcd's data into a new folder, while etcd is paused.
func (c *ControlPlane) SaveEtcd(dir string) error {
	if err := c.Etcd().Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return errors.Join(os.CopyFS(dir, os.DirFS(c.path(etcdDataDir))), c.Etcd().Signal(syscall.SIGCONT))
}

// RestoreEtcd starts etcd and the API server again on what SaveEtcd saved, so resource versions go back.
// The scheduler and the controller manager are not restarted, and are of no use afterwards.
func (c *ControlPlane) RestoreEtcd(ctx context.Context, dir string) error {
	c.APIServer().Kill()
	c.Etcd().Kill()
	if err := errors.Join(os.RemoveAll(c.path(etcdDataDir)), os.CopyFS(c.path(etcdDataDir), os.DirFS(dir))); err != nil {
		return err
	}
	etcd, err := StartProcess(c.Etcd().command)
	if err != nil {
		return err
	}
	c.processes[0] = etcd
	return c.RestartAPIServer(ctx)
}
