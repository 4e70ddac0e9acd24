// Command bench measures the real binary against its targets. It writes Markdown
// to standard output and its progress to standard error. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/bench/standin"
	"github.com/rotatord/rotatord/internal/slice"
)

// options are the flags.
type options struct {
	parts, contenders, services []string
	members, repeats            int
	serial                      bool
}

// bench is one run of the benchmark.
type bench struct {
	options
	lab      *lab.Lab
	rotatord string
	targets  []target
}

func main() {
	if filepath.Base(os.Args[0]) == standin.Program {
		if err := standin.Terraform(os.Args[1:], os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, "Error:", err)
			os.Exit(1)
		}
		return
	}
	o, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (options, error) {
	var o options
	listFlag(&o.parts, "parts", "what to measure", "scale", "idle", "instant", "delayed", "stall")
	listFlag(&o.contenders, "contenders", "who rotates in the instant and delayed parts", loop, "replace", "surge")
	listFlag(&o.services, "services", "what is rotated in the stall part", slice.Map(services, func(s service) string { return s.kind })...)
	flag.IntVar(&o.members, "members", len(exampleKeys), "members of each fleet in the instant and delayed parts")
	flag.IntVar(&o.repeats, "repeats", 3, "runs at each size in the scale part")
	flag.BoolVar(&o.serial, "serial", false, "time the contenders one after another in the delayed part too")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; choose parts with -parts", flag.Arg(0))
	case o.members < 1 || o.members > len(exampleKeys):
		return o, fmt.Errorf("-members must be from 1 to %d", len(exampleKeys))
	case o.repeats < 1:
		return o, errors.New("-repeats must be at least 1")
	case runtime.GOOS != "linux":
		return o, errors.New("the benchmark reads /proc, so it runs only on Linux")
	}
	return o, nil
}

// listFlag declares a flag that chooses among some names, and by default takes them all.
func listFlag(chosen *[]string, name, usage string, all ...string) {
	*chosen = all
	flag.Func(name, usage+": any of "+strings.Join(all, ","), func(text string) error {
		words := strings.Split(text, ",")
		for _, word := range words {
			if !slices.Contains(all, word) {
				return fmt.Errorf("%q is none of %s", word, strings.Join(all, ", "))
			}
		}
		*chosen = slices.DeleteFunc(slices.Clone(all), func(word string) bool { return !slices.Contains(words, word) })
		return nil
	})
}

func run(ctx context.Context, o options) (err error) {
	started := time.Now()
	machine, err := describeMachine()
	if err != nil {
		return err
	}
	fmt.Println(machine)

	b := &bench{options: o}
	if b.lab, err = lab.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.lab.Close()) }()
	progress("building rotatord")
	bin, err := b.lab.BuildRotatord(ctx)
	if err != nil {
		return err
	}
	b.rotatord = filepath.Join(bin, "rotatord")

	// A part that fails does not cost the figures of the others.
	for _, part := range []func(context.Context) error{b.scale, b.idle, b.rotations, b.stalls} {
		if ctx.Err() == nil {
			err = errors.Join(err, part(ctx))
		}
	}
	printTargets(b.targets)
	progress("done in " + time.Since(started).Round(time.Second).String())
	return err
}

func (b *bench) runs(part string) bool { return slices.Contains(b.parts, part) }

func progress(text string) { fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), text) }
