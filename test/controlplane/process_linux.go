package controlplane

import (
	"os"
	"syscall"
)

// childAttributes ties a child's life to ours. Its own process group keeps
// Ctrl-C from it, so that we choose the order in which children stop.
func childAttributes(c *Container) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if c == nil {
		return attributes
	}
	attributes.Chroot = c.Root
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: uint32(c.UID), Gid: uint32(c.GID)}
		return attributes
	}
	// Anyone else may change the root only in a user namespace.
	attributes.Cloneflags = syscall.CLONE_NEWUSER
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: c.UID, HostID: os.Geteuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: c.GID, HostID: os.Getegid(), Size: 1}}
	return attributes
}
