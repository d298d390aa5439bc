//go:build !unix

package local

import (
	"errors"
	"os"
	"syscall"
)

var errUnsupported = errors.New("the Local provider needs Linux or macOS; run Usher without --local-provider-dir")

func detached() *syscall.SysProcAttr { return nil }

func takeLock(*os.File) error { return errUnsupported }

func isLocked(*os.File) (bool, error) { return false, errUnsupported }

func kill(int) error { return errUnsupported }

func checkSocket(int) error { return errUnsupported }
