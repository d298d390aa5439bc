// Package testcache keeps Go from caching the result of a test that runs another program.
//
// The cache knows only the test binary and the files that it reads itself. It would replay a pass
// after a change to Usher's source, a chart or the control plane, which only a child process reads.
package testcache

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Disable keeps the running tests' result out of the cache. Outside a test binary it does nothing.
// It writes a file in dir, which must be inside the module, as the cache ignores all else.
func Disable(dir string) error {
	if !testing.Testing() {
		return nil
	}
	// m.Run parses the flags, and starts to record what is opened.
	if !flag.Parsed() {
		return errors.New("the test cache does not see what TestMain does; start servers and build programs through controlplane.Share")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// Go saves no result of a test that opened a file less than two seconds old, and this one stays so.
	path, tomorrow := filepath.Join(dir, ".no-test-cache"), time.Now().Add(24*time.Hour)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Chtimes(path, tomorrow, tomorrow))
}
