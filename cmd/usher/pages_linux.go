package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapStartupPages takes the binary's read-only pages out of the resident set, and returns how many
// bytes that covers. Initializing Kubernetes' packages touches many that a server never needs again. The
// others come back from the page cache when they are next used. A failure only leaves them resident.
func unmapStartupPages() (covered uintptr) {
	binary, _ := os.Executable()
	mappings, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	isReadOnly := false
	for line := range strings.Lines(string(mappings)) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			isReadOnly = err == nil && fields[len(fields)-1] == binary && !strings.Contains(fields[1], "w")
		// A page that a loader or a debugger has changed is anonymous, and could not be read again.
		case isReadOnly && fields[0] == "Anonymous:" && fields[1] == "0":
			if _, _, errno := unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED); errno == 0 {
				covered += end - start
			}
		}
	}
	return covered
}
