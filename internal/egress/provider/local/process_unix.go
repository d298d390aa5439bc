//go:build unix

package local

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

var errUnsupported error

// detached gives a process its own session, out of reach of the Ctrl-C that stops Usher.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// takeLock uses flock, which unlike an fcntl lock passes to a child with the descriptor.
func takeLock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX) }

// isLocked asks for a shared lock, so that two who ask at once do not see each other.
func isLocked(file *os.File) (bool, error) {
	err := unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

// kill needs no grace period, because a proxy has nothing to save.
func kill(pid int) error {
	if err := unix.Kill(pid, unix.SIGKILL); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}

func checkSocket(fd int) error {
	_, err := unix.Getsockname(fd)
	return err
}
