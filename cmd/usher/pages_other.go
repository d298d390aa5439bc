//go:build !linux

package main

func unmapStartupPages() (covered uintptr) { return 0 }
