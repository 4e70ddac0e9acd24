package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// cloudDelays are round figures of the order that EC2 takes, not measurements of it.
var cloudDelays = proxy.Delays{
	Pending: 10 * time.Second, Stopping: 20 * time.Second, ShuttingDown: 10 * time.Second,
	Attaching: 3 * time.Second, Detaching: 5 * time.Second,
}

// The most that a strategy may take, as a multiple of what the loop takes.
var (
	gapLimits  = map[string]float64{"replace": 1.05, "surge": 1.0 / 25}
	wholeLimit = 1.3
)

// race is the contenders' rotations in one kind of cloud.
type race struct {
	part       string
	delays     proxy.Delays
	sideBySide bool
	contenders []*contender
}

func (b *bench) rotations(ctx context.Context) (err error) {
	races := slices.DeleteFunc([]*race{
		{part: "instant"},
		{part: "delayed", delays: cloudDelays, sideBySide: !b.serial},
	}, func(r *race) bool { return !b.runs(r.part) })

	var all []*contender
	for _, r := range races {
		for _, name := range b.contenders {
			cloud, failed := b.lab.NewCloud(lab.Toolchain{})
			if failed != nil {
				return failed
			}
			defer func() { err = errors.Join(err, cloud.Close()) }()
			r.contenders = append(r.contenders, &contender{name: name, cloud: cloud, keys: exampleKeys[:b.members]})
		}
		all = append(all, r.contenders...)
	}
	if len(all) > 0 {
		progress(fmt.Sprintf("creating %d fleets", len(all)))
	}
	if err := each(all, true, func(c *contender) error { return c.create(ctx, b.lab) }); err != nil {
		return err
	}
	for _, r := range races {
		if err := r.run(ctx, b.rotatord); err != nil {
			return fmt.Errorf("%s: %w", r.part, err)
		}
		r.print()
		if r.delays == (proxy.Delays{}) {
			b.targets = append(b.targets, r.targets()...)
		}
	}
	return nil
}

// each does something for every contender, and waits for them all.
func each(contenders []*contender, sideBySide bool, do func(*contender) error) error {
	errs := make([]error, len(contenders))
	var group sync.WaitGroup
	for i, c := range contenders {
		group.Go(func() {
			if err := do(c); err != nil {
				errs[i] = fmt.Errorf("%s: %w", c.name, err)
			}
		})
		if !sideBySide {
			group.Wait()
		}
	}
	group.Wait()
	return errors.Join(errs...)
}

func (r *race) run(ctx context.Context, rotatord string) error {
	err := each(r.contenders, r.sideBySide, func(c *contender) error {
		progress(r.part + ": timing " + c.name)
		c.cloud.Proxy.SetDelays(r.delays)
		return c.rotate(ctx, rotatord)
	})
	if err != nil {
		return err
	}
	// Only now, or one contender's verification would slow the next one down.
	return each(r.contenders, true, func(c *contender) error { return c.verify(ctx) })
}

// rivals returns the loop, which is nil if it did not run, and the strategies.
func (r *race) rivals() (*contender, []*contender) {
	if r.contenders[0].name == loop {
		return r.contenders[0], r.contenders[1:]
	}
	return nil, r.contenders
}

func (c *contender) against(base *contender) (gap, whole float64) {
	return c.meanGap().Seconds() / base.meanGap().Seconds(), c.took.Seconds() / base.took.Seconds()
}

func (r *race) targets() []target {
	base, strategies := r.rivals()
	if base == nil {
		return nil
	}
	var targets []target
	for _, c := range strategies {
		gap, whole := c.against(base)
		targets = append(targets,
			target{"Stop to attach, " + c.name + ", against the loop", gap, gapLimits[c.name], ratio},
			target{"Whole rotation, " + c.name + ", against the loop", whole, wholeLimit, ratio})
	}
	return targets
}

func (r *race) print() {
	title, terms := "The cloud answers at once", "one after another."
	if r.sideBySide {
		terms = "side by side, so they shared the processors."
	}
	if d := r.delays; d != (proxy.Delays{}) {
		title = "The cloud takes its time"
		terms += fmt.Sprintf(" Delays: pending %s, stopping %s, shutting down %s, attaching %s, detaching %s.",
			d.Pending, d.Stopping, d.ShuttingDown, d.Attaching, d.Detaching)
	}
	heading(title)
	fmt.Printf("\nMembers: %d, in batches of one. The contenders ran %s\n", len(r.contenders[0].keys), terms)

	base, strategies := r.rivals()
	rows := [][]string{{"Contender", "Stop to attach, mean", "Longest", "Mean against the loop", "Whole rotation", "Against the loop", "Terraform starts"}}
	for _, c := range r.contenders {
		var gapRatio, wholeRatio string
		if base != nil && c != base {
			gap, whole := c.against(base)
			gapRatio, wholeRatio = ratio(gap), ratio(whole)
		}
		rows = append(rows, []string{
			c.name, seconds(c.meanGap()), seconds(slices.Max(c.gaps)), gapRatio, seconds(c.took), wholeRatio, itemised(c.starts),
		})
	}
	printTable(rows)
	for _, c := range strategies {
		printTable(c.stepRows())
	}
}

// stepRows says where a strategy's time went, the longest step first.
func (c *contender) stepRows() [][]string {
	var steps []journal.Step
	took, times := map[journal.Step]time.Duration{}, map[journal.Step]int{}
	for _, e := range c.events {
		if e.Kind != event.StepDone {
			continue
		}
		if times[e.Step]++; times[e.Step] == 1 {
			steps = append(steps, e.Step)
		}
		took[e.Step] += e.Took
	}
	slices.SortStableFunc(steps, func(a, b journal.Step) int { return cmp.Compare(took[b], took[a]) })

	share := func(d time.Duration) string { return fmt.Sprintf("%.0f%%", 100*d.Seconds()/c.took.Seconds()) }
	rows, rest := [][]string{{"Step of " + c.name, "Times", "In all", "Share"}}, c.took
	for _, step := range steps {
		rows = append(rows, []string{"`" + string(step) + "`", fmt.Sprint(times[step]), seconds(took[step]), share(took[step])})
		rest -= took[step]
	}
	return append(rows, []string{"Between steps", "", seconds(rest), share(rest)})
}
