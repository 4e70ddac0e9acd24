package main

import "syscall"

// forbidDumps covers hosts that pipe cores to a program, where the kernel ignores the limit.
func forbidDumps() {
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0) // fails only on a bad argument
}
