package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/bench/standin"
)

const (
	idleFleets = 100
	idleRounds = 5 // of ticks, after the first
	tickPeriod = 10 * time.Second
	idleLimit  = 10 * time.Minute
)

// lull is what the daemon has done and holds, at a moment when no tick runs.
type lull struct {
	ticks    int // of all fleets
	rounds   int // ticks of the fleet that has had the fewest
	resident float64
	standin.Tally
}

func (b *bench) idle(ctx context.Context) error {
	if !b.runs("idle") {
		return nil
	}
	progress(fmt.Sprintf("idle: %d fleets tick every %s", idleFleets, tickPeriod))
	ctx, cancel := context.WithTimeoutCause(ctx, idleLimit, fmt.Errorf("the fleets have not all ticked within %s", idleLimit))
	defer cancel()
	return b.onStage(func(s *stage) error {
		d, err := startDaemon(ctx, s, b.rotatord)
		if err != nil {
			return err
		}
		if err := b.measureIdle(ctx, d); err != nil {
			output := d.Output()
			return fmt.Errorf("the idle daemon: %w; its log ends:\n%s", err, output[max(0, len(output)-2000):])
		}
		return nil
	})
}

func (b *bench) measureIdle(ctx context.Context, d *daemon) error {
	// A fleet's first tick has to learn its members, so it is not idle.
	first, err := d.awaitRound(ctx, 1)
	if err != nil {
		return err
	}
	last, resident := first, first.resident
	for last.rounds < first.rounds+idleRounds {
		if last, err = d.awaitRound(ctx, last.rounds+1); err != nil {
			return err
		}
		resident = max(resident, last.resident)
	}
	peak, err := memory(d.PID(), "VmHWM")
	if err != nil {
		return err
	}

	idle, ticks := last.Since(first.Tally), last.ticks-first.ticks
	heading("The idle daemon")
	printTable([][]string{
		{"Ticks of " + fmt.Sprint(idleFleets) + " fleets", "Ticks", "AWS calls", "Terraform starts", "Resident memory afterwards"},
		{"First", fmt.Sprint(first.ticks), itemised(first.AWS), itemised(first.Starts), megabytes(first.resident)},
		{"Idle", fmt.Sprint(ticks), itemised(idle.AWS), itemised(idle.Starts), megabytes(last.resident)},
	})
	fmt.Printf("\nPeak memory, ticks included: %s.\n", megabytes(peak))
	b.targets = append(b.targets,
		target{"AWS calls of an idle tick", float64(total(idle.AWS)) / float64(ticks), 4, number},
		target{"Terraform starts of an idle tick", float64(total(idle.Starts)) / float64(ticks), 0, number},
		target{"Resident memory with 100 idle fleets, highest between ticks", resident, 60e6, megabytes})
	return nil
}

// daemon is the real one, with fleets that are up to date.
type daemon struct {
	*lab.Process
	world   *standin.World
	metrics string
}

func startDaemon(ctx context.Context, s *stage, rotatord string) (*daemon, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	if err := listener.Close(); err != nil {
		return nil, err
	}

	var settings strings.Builder
	fmt.Fprintf(&settings, "metrics_listen = %q\n", address)
	for n := range idleFleets {
		name := fmt.Sprint("db", n)
		dir, err := s.addFleet(name, len(exampleKeys))
		if err != nil {
			return nil, err
		}
		file := filepath.Join(dir, "rotatord.hcl")
		if err := lab.MergeHCL(file, fmt.Sprintf("fleet {\nschedule = \"@every %s\"\nterraform { dir = %q }\n}", tickPeriod, name)); err != nil {
			return nil, err
		}
		block, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		settings.WriteString(strings.Replace(string(block), `fleet "db"`, fmt.Sprintf("fleet %q", name), 1))
	}
	if err := lab.WriteFile(filepath.Join(s.Dir, "rotatord.hcl"), settings.String()); err != nil {
		return nil, err
	}
	process, err := s.Start(ctx, s.Command(s.Dir, rotatord, "daemon"))
	return &daemon{Process: process, world: s.world, metrics: "http://" + address + "/metrics"}, err
}

// awaitRound waits for a lull in which every fleet has ticked so many times. It
// looks just before each round of ticks, since a scrape costs the daemon memory too.
func (d *daemon) awaitRound(ctx context.Context, round int) (lull, error) {
	const margin = time.Second
	for {
		next := time.Now().Add(2 * margin).Truncate(tickPeriod).Add(tickPeriod)
		select {
		case <-time.After(time.Until(next) - margin):
		case <-ctx.Done():
			return lull{}, context.Cause(ctx)
		case <-d.Exited():
			return lull{}, errors.New("it has exited")
		}
		metrics, err := d.scrape(ctx)
		if err != nil {
			return lull{}, err
		}
		now, busy, err := readTicks(metrics)
		if err != nil {
			return lull{}, err
		}
		// A tally that reaches into the next round would hold calls of ticks that are not counted.
		if now.Tally = d.world.Tally(); !busy && now.rounds >= round && time.Now().Before(next) {
			now.resident, err = memory(d.PID(), "VmRSS")
			return now, err
		}
	}
}

func (d *daemon) scrape(ctx context.Context) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.metrics, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(response.Body)
	return string(text), errors.Join(err, response.Body.Close())
}

// readTicks counts ticks in the daemon's metrics. Any that found work or failed is an error.
func readTicks(metrics string) (seen lull, busy bool, err error) {
	var byFleet []int
	for line := range strings.Lines(metrics) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch name, labels, _ := strings.Cut(series, "{"); {
		case value == "0":
		case name == "rotatord_running":
			busy = true
		case name != "rotatord_runs_total":
		case !strings.Contains(labels, `outcome="up-to-date"`):
			return seen, busy, fmt.Errorf("a tick was not idle: %s", series)
		default:
			ticks, err := strconv.Atoi(value)
			if err != nil {
				return seen, busy, err
			}
			seen.ticks, byFleet = seen.ticks+ticks, append(byFleet, ticks)
		}
	}
	if len(byFleet) == idleFleets {
		seen.rounds = slices.Min(byFleet)
	}
	return seen, busy, nil
}
