package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// dist replaces the archives in dist/ with one for each platform, and their checksums.
// A build that fails leaves the earlier ones alone.
func (s source) dist(ctx context.Context, platforms []string) error {
	if err := s.check(ctx, platforms...); err != nil {
		return err
	}
	archives := map[string][]byte{}
	for _, platform := range platforms {
		b, err := s.build(ctx, platform)
		if err != nil {
			return err
		}
		program, extension, pack := "usher", ".tar.gz", tarGzipOf
		if strings.HasPrefix(platform, "windows/") {
			program, extension, pack = "usher.exe", ".zip", zipOf
		}
		name := "usher_" + b.version + "_" + strings.ReplaceAll(platform, "/", "_") + extension
		if archives[name], err = pack(b.time, file{program, 0o755, b.program}, file{"LICENSE", 0o644, b.licence}); err != nil {
			return err
		}
	}

	earlier, _ := os.ReadDir(filepath.Join(s.root, "dist"))
	for _, entry := range earlier {
		if strings.HasPrefix(entry.Name(), "usher_") {
			if err := os.Remove(filepath.Join(s.root, "dist", entry.Name())); err != nil {
				return err
			}
		}
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(archives)) {
		if err := s.write("dist/"+name, archives[name]); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archives[name]), name)
	}
	return s.write("dist/SHA256SUMS", sums)
}
