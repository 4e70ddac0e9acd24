// Command rotatord keeps Terraform-managed stateful EC2 fleets on fresh AMIs.
// Run under the name rotate, it acts as `rotatord rotate`.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/term"
)

func main() {
	abortOnCrash()
	// A closed stdout must not kill a rotation. The signal is caught rather than
	// ignored, because Terraform and the hooks would inherit the ignoring.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	err := execute(newProgram(filepath.Base(os.Args[0])))
	if reported := exitCode(0); err != nil && !errors.As(err, &reported) {
		term.New(os.Stderr, rotation.Describe).Error(err)
	}
	if usage := (*usageError)(nil); errors.As(err, &usage) && usage.command != "" {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", usage.command)
	}
	os.Exit(int(exitFor(err)))
}
