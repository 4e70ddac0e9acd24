package main

import (
	"runtime/debug"
	"syscall"
)

// abortOnCrash makes a panic, a fatal error of the runtime, SIGABRT and SIGQUIT
// end the process by SIGABRT, without a core file. Go would exit 2, which
// systemd and scripts take for wrong settings, and so do not try again.
func abortOnCrash() {
	// A core holds AWS credentials and the Terraform state. So would a
	// provider's, which inherits the limit. Lowering one cannot fail.
	_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{})
	forbidDumps()
	debug.SetTraceback("crash")
}
