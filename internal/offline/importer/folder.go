package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// testFolder keeps the tests from `kubectl apply -f`, which reads no subfolder.
const testFolder = "tests"

// WriteFolder writes a file for each policy, and one for its tests. If a file is there already
// and says something else, it writes nothing.
func (r *Result) WriteFolder(folder string) error {
	files := map[string][]byte{}
	for _, p := range r.Kept() {
		files[filepath.Join(folder, p.File+".yaml")] = p.YAML
		if p.Suite != nil {
			files[filepath.Join(folder, testFolder, p.File+".test.yaml")] = p.Suite
		}
	}
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, name)
		} else if err != nil {
			return err
		} else if present, _ := source.ReadFile(name); !bytes.Equal(present, files[name]) {
			return fmt.Errorf("%s exists and differs, so nothing was written; remove it, or name another folder", name)
		}
	}
	for _, name := range missing {
		if err := create(name, files[name]); err != nil {
			return err
		}
	}
	return nil
}

func create(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // The umask decides, as for any file that a user keeps.
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
