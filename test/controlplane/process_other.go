//go:build !linux

package controlplane

import "syscall"

// childAttributes leaves a child in our process group. With no parent-death
// signal, that is what lets Ctrl-C end the children of a test.
func childAttributes(*Container) *syscall.SysProcAttr { return nil }
