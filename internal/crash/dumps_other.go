//go:build !linux

package crash

// forbidDumps leaves it to the limit, which only Linux can ignore.
func forbidDumps() {}
