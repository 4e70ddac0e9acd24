package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/lab/bench/standin"
)

const (
	smallFleet = 100
	largeFleet = 1000
)

// batchCost is what one batch of one member costs in a fleet of some size.
type batchCost struct {
	usage
	standin.Tally
}

func (b *bench) scale(ctx context.Context) error {
	if !b.runs("scale") {
		return nil
	}
	// The sizes take turns, so that a change in the machine's load meets both.
	sizes, runs := []int{smallFleet, largeFleet}, map[int][]batchCost{}
	for repeat := range b.repeats {
		for _, members := range sizes {
			progress(fmt.Sprintf("scale: a batch among %d members, run %d of %d", members, repeat+1, b.repeats))
			cost, err := b.oneBatch(ctx, members)
			if err != nil {
				return fmt.Errorf("a batch among %d members: %w", members, err)
			}
			runs[members] = append(runs[members], cost)
		}
	}
	inventory, err := b.oneInventory(ctx, largeFleet)
	if err != nil {
		return fmt.Errorf("an inventory of %d members: %w", largeFleet, err)
	}

	rows := [][]string{{"Members", "CPU time, median", "Range", "Peak memory, highest", "Largest plan", "EC2 calls", "Terraform starts"}}
	typical := map[int]usage{}
	for _, members := range sizes {
		costs := slices.SortedFunc(slices.Values(runs[members]), func(a, b batchCost) int { return cmp.Compare(a.cpu, b.cpu) })
		median := costs[len(costs)/2]
		peak := slices.MaxFunc(costs, func(a, b batchCost) int { return cmp.Compare(a.peak, b.peak) }).peak
		typical[members] = usage{median.cpu, peak}
		rows = append(rows, []string{
			fmt.Sprint(members), seconds(median.cpu), seconds(costs[0].cpu) + " to " + seconds(costs[len(costs)-1].cpu), megabytes(peak),
			megabytes(float64(median.LargestPlan)), fmt.Sprint(total(median.Calls("ec2"))), itemised(median.Starts),
		})
	}
	heading("One batch in a large fleet")
	fmt.Printf("\nRuns at each size: %d.\n", b.repeats)
	printTable(rows)
	fmt.Printf("\nEC2 calls of `rotatord status` for %d members: %s.\n", largeFleet, itemised(inventory))

	small, large := typical[smallFleet], typical[largeFleet]
	b.targets = append(b.targets,
		target{"EC2 calls of an inventory of 1,000 members", float64(total(inventory)), 20, number},
		target{"CPU time of a batch, 1,000 members against 100", large.cpu.Seconds() / small.cpu.Seconds(), 12, ratio},
		target{"Peak memory of a batch, 1,000 members against 100", large.peak / small.peak, 12, ratio},
		target{"Peak memory of a batch, 1,000 members", large.peak, 300e6, megabytes})
	return nil
}

// oneBatch measures a whole command: the rehearsals, the staging, a batch and the closing plan.
func (b *bench) oneBatch(ctx context.Context, members int) (cost batchCost, err error) {
	err = b.onStage(func(s *stage) error {
		dir, err := s.addFleet("db", members)
		if err != nil {
			return err
		}
		s.world.Publish()
		used, output, err := runMetered(ctx, s.Command(dir, b.rotatord, "rotate", "now", "--yes", "--json", "--batches", "1"))
		if err != nil {
			return err
		}
		if _, err := readEvents(output, output, journal.Limited); err != nil {
			return err
		}
		if moved := s.world.Moved(); moved != 1 {
			return fmt.Errorf("the batch moved %d members, not one", moved)
		}
		cost = batchCost{used, s.world.Tally()}
		return nil
	})
	return cost, err
}

// oneInventory returns the EC2 calls of the command that does little else.
func (b *bench) oneInventory(ctx context.Context, members int) (calls map[string]int, err error) {
	err = b.onStage(func(s *stage) error {
		dir, err := s.addFleet("db", members)
		if err != nil {
			return err
		}
		result, err := s.Run(ctx, s.Command(dir, b.rotatord, "status", "--json"))
		if err != nil {
			return err
		}
		if running := strings.Count(result.Stdout, `"state":"running"`); result.Code != 0 || running != members {
			return fmt.Errorf("status exited with %d and found %d members running: %s", result.Code, running, result.Stderr)
		}
		calls = s.world.Tally().Calls("ec2")
		return nil
	})
	return calls, err
}
