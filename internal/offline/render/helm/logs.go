package helm

import (
	"io"
	"log"
	"runtime"
	"strings"
	"sync"
)

var filtering sync.Mutex

// dropHelmsLogs keeps out Helm's warnings, which quote values. Helm takes no logger, and writes to the
// standard one, so that gets a filter which lets every other line through.
func dropHelmsLogs() {
	filtering.Lock()
	defer filtering.Unlock()
	if _, isFiltered := log.Writer().(withoutHelm); !isFiltered {
		log.SetOutput(withoutHelm{log.Writer()})
	}
}

type withoutHelm struct{ io.Writer }

func (w withoutHelm) Write(line []byte) (int, error) {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if strings.HasPrefix(frame.Function, "helm.sh/helm/") {
			return len(line), nil
		}
		if !more {
			return w.Writer.Write(line)
		}
	}
}
