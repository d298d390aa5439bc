// Release builds Usher's image and its archives, with nothing but Go. Run it through
// `make image` and `make dist`, whose variables it reads from the environment.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
)

const allPlatforms = "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64"

func main() {
	root := flag.String("root", "../..", "Usher's source tree")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, source{root: *root, version: os.Getenv("VERSION"), log: os.Stdout}, flag.Arg(0))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s source, command string) error {
	arch := cmp.Or(os.Getenv("ARCH"), runtime.GOARCH)
	switch command {
	case "image":
		return s.image(ctx, cmp.Or(os.Getenv("IMAGE"), "usher"), arch, false)
	case "push":
		return s.image(ctx, os.Getenv("IMAGE"), arch, true)
	case "dist":
		return s.dist(ctx, strings.Fields(strings.ReplaceAll(cmp.Or(os.Getenv("PLATFORMS"), allPlatforms), ",", " ")))
	default:
		return errors.New("say what to do: image, push or dist")
	}
}
