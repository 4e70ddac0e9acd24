package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// endSignals leaves out SIGHUP under nohup, since catching it would undo that.
func endSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// untilSignal suits a command that changes nothing. It still has to unwind, to
// end its Terraform and remove plan files.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, endSignals()...)
}

// escalate calls stop on the first signal, and abort on the next. A hangup is
// never the next: one dropped connection sends two, the shell's and the kernel's.
func escalate(ctx context.Context, signals <-chan os.Signal, stop, abort func()) {
	stopping := false
	for {
		select {
		case <-ctx.Done():
			return
		case s := <-signals:
			if !stopping {
				stopping = true
				stop()
			} else if s != syscall.SIGHUP {
				abort()
				return
			}
		}
	}
}
