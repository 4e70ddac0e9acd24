//go:build !linux

package main

// forbidDumps leaves it to the limit, which only Linux can ignore.
func forbidDumps() {}
