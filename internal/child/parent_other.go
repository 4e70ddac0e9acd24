//go:build !linux

package child

import "syscall"

// dieWithParent leaves it to the watchdog, as only Linux has Pdeathsig.
func dieWithParent(*syscall.SysProcAttr) {}
