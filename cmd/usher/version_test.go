package main

import (
	"runtime"
	"testing"
)

func TestAVersionFromTheLinkerWins(t *testing.T) {
	release = "v1.2.3"
	t.Cleanup(func() { release = "" })
	execute(t, "", "version").expect(t, 0, "usher v1.2.3 "+runtime.Version()+" "+runtime.GOOS+"/"+runtime.GOARCH+"\n")
}
