package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// loop is the contender that does without rotatord. The others are named for their strategy.
const loop = "loop"

// exampleKeys are the members of the example, each in the zone of its letter.
var exampleKeys = []string{"a", "b", "c"}

// countingTerraform notes each start, and becomes the next terraform on the PATH.
const countingTerraform = `#!/bin/sh
case $1 in state) echo "$1 $2" ;; *) echo "$1" ;; esac >>"$HOME/starts"
PATH=${PATH#*:}
exec terraform "$@"
`

// contender is one way to rotate, with a fleet and a cloud of its own.
type contender struct {
	name   string
	cloud  *lab.Cloud
	dir    string
	keys   []string
	before []lab.Instance
	target string

	took   time.Duration
	gaps   []time.Duration // of each member
	events []event.Event
	starts map[string]int // of Terraform, by command
}

// create applies the example, and publishes the AMI to move to.
func (c *contender) create(ctx context.Context, l *lab.Lab) error {
	c.dir = filepath.Join(c.cloud.Dir, "fleet")
	ami, err := c.cloud.PublishAMI(ctx, lab.Image{})
	if err != nil {
		return err
	}
	if err := l.CopyBareExample(c.dir, ami); err != nil {
		return err
	}
	members := "members = {\n"
	for _, key := range c.keys {
		members += fmt.Sprintf("  %s = %[1]q\n", key)
	}
	err = lab.WriteFile(filepath.Join(c.dir, "members.auto.tfvars"), members+"}\n")
	if err == nil && c.name != loop {
		err = lab.MergeHCL(filepath.Join(c.dir, "rotatord.hcl"), fmt.Sprintf("fleet {\nrollout { strategy = %q }\n}", c.name))
	}
	if err != nil {
		return err
	}
	if c.before, err = c.cloud.Create(ctx, c.dir); err != nil {
		return err
	}
	c.target, err = c.cloud.PublishAMI(ctx, lab.Image{})
	return err
}

// rotate is all that is timed.
func (c *contender) rotate(ctx context.Context, rotatord string) (err error) {
	counter := filepath.Join(c.cloud.Dir, "counter")
	if err := lab.WriteFile(filepath.Join(counter, "terraform"), countingTerraform); err != nil {
		return err
	}
	prependPath(c.cloud, counter)

	started := time.Now()
	if c.name == loop {
		err = c.rotateByHand(ctx)
	} else {
		c.events, err = rotateNow(ctx, c.cloud, c.dir, rotatord)
	}
	c.took = time.Since(started)
	if err != nil {
		return err
	}
	starts, err := os.ReadFile(filepath.Join(getenv(c.cloud, "HOME"), "starts"))
	c.starts = map[string]int{}
	for line := range strings.Lines(string(starts)) {
		c.starts[strings.TrimSpace(line)]++
	}
	return err
}

// rotateByHand does the least that moves one member at a time: an edit and an
// apply for each, with no plan to read and no look at anybody's health.
func (c *contender) rotateByHand(ctx context.Context) error {
	file := tfvars.File{Path: filepath.Join(c.dir, "terraform.tfvars"), New: "db_ami_new", Old: "db_ami_old"}
	values, err := file.Read()
	if err != nil {
		return err
	}
	old := values.New
	for moved := range c.keys {
		next := tfvars.Values{New: c.target, Pins: map[string]string{}}
		for _, key := range c.keys[moved+1:] {
			next.Pins[key] = old
		}
		if err := file.Write(ctx, tfvars.Edit{From: values, To: next}); err != nil {
			return err
		}
		if _, err := c.cloud.Terraform(ctx, c.dir, "apply", "-auto-approve"); err != nil {
			return err
		}
		values = next
	}
	return nil
}

// rotateNow runs a whole rotation, and returns its events.
func rotateNow(ctx context.Context, cloud *lab.Cloud, dir, rotatord string) ([]event.Event, error) {
	result, err := cloud.Run(ctx, cloud.Command(dir, rotatord, "rotate", "now", "--yes", "--json"))
	if err != nil {
		return nil, err
	}
	return readEvents(result.Output, result.Stdout, journal.Finished)
}

// readEvents reads the lines of a run that must have ended with an outcome.
func readEvents(output, lines string, want journal.Outcome) ([]event.Event, error) {
	var events []event.Event
	for line := range strings.Lines(lines) {
		var e event.Event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			return nil, fmt.Errorf("reading an event: %w\n%s", err, output)
		}
		events = append(events, e)
	}
	if !slices.ContainsFunc(events, func(e event.Event) bool { return e.Kind == event.Ended && e.Outcome == want }) {
		return nil, fmt.Errorf("the run did not end as %s; its output ends:\n%s", want, output[max(0, len(output)-4000):])
	}
	return events, nil
}

// verify lets only a sound rotation count, and takes its gaps from the proxy's record.
func (c *contender) verify(ctx context.Context) error {
	after, err := c.cloud.Rotated(ctx, c.dir, c.before, c.target)
	if err != nil {
		return err
	}
	outages := c.cloud.Proxy.Outages()
	if outages.MostDown() != 1 || len(outages) != len(after) {
		return errors.New("the members were not out of service one at a time, and once each")
	}
	for _, outage := range outages {
		c.gaps = append(c.gaps, outage.Gap())
	}
	return nil
}

func (c *contender) meanGap() time.Duration {
	var sum time.Duration
	for _, gap := range c.gaps {
		sum += gap
	}
	return sum / time.Duration(len(c.gaps))
}

// getenv reads the environment of a cloud's programs, in which the last entry wins.
func getenv(cloud *lab.Cloud, name string) string {
	for _, entry := range slices.Backward(cloud.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func prependPath(cloud *lab.Cloud, dir string) {
	cloud.Env = append(cloud.Env, "PATH="+dir+":"+getenv(cloud, "PATH"))
}
