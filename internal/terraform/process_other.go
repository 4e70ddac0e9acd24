//go:build !linux

package terraform

import "syscall"

// dieWithParent leaves it to the group's leader, as only Linux has Pdeathsig.
func dieWithParent(*syscall.SysProcAttr) {}
