// Command demo rotates the example fleet in the lab, and tells what happens.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/rotatord/rotatord/internal/lab"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case interrupted:
		fmt.Fprintln(os.Stderr, "\nInterrupted. The emulated cloud and its files are gone.")
		os.Exit(130)
	case err != nil:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	*lab.Cloud
	lab    *lab.Lab
	dir    string
	before []lab.Instance
	target string
}

func run(ctx context.Context) (err error) {
	started := time.Now()
	say("Starting an emulated AWS on loopback. Your credentials are not used.")
	l, err := lab.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	cloud, err := l.NewCloud(lab.Toolchain{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cloud.Close()) }()
	d := &demo{Cloud: cloud, lab: l, dir: filepath.Join(cloud.Dir, "fleet")}

	// Creating the fleet is mostly waiting, so the compiler runs meanwhile.
	var bin string
	built := make(chan error, 1)
	go func() {
		var err error
		bin, err = l.BuildRotatord(ctx)
		built <- err
	}()
	if err := errors.Join(d.create(ctx), <-built); err != nil {
		return err
	}
	if err := d.naiveChange(ctx); err != nil {
		return err
	}
	if err := d.rotate(ctx, bin); err != nil {
		return err
	}
	if err := d.verify(ctx); err != nil {
		return err
	}
	say("Done in " + time.Since(started).Round(time.Second).String() + ". Cleaning up.")
	return nil
}

func say(text string) { fmt.Println("\n==>", text) }

func (d *demo) create(ctx context.Context) error {
	say("Terraform creates " + lab.Example + ": three members, each with a data volume.")
	ami, err := d.PublishAMI(ctx, lab.Image{})
	if err != nil {
		return err
	}
	if err := d.lab.CopyFixture(lab.Example, d.dir, ami); err != nil {
		return err
	}
	if err := lab.MergeHCL(filepath.Join(d.dir, "rotatord.hcl"), "fleet {\nrollout { strategy = \"surge\" }\n}"); err != nil {
		return err
	}
	for _, args := range [][]string{{"init"}, {"apply", "-auto-approve"}} {
		if _, err := d.Terraform(ctx, d.dir, args...); err != nil {
			return err
		}
	}
	if d.before, err = d.Instances(ctx); err != nil {
		return err
	}
	rows := []string{"MEMBER\tINSTANCE\tAMI\tDATA VOLUME"}
	for _, i := range d.before {
		rows = append(rows, describe(i))
	}
	return table(rows)
}

func (d *demo) naiveChange(ctx context.Context) (err error) {
	if d.target, err = d.PublishAMI(ctx, lab.Image{}); err != nil {
		return err
	}
	say(d.target + " is published. Replacing the members in one apply would take them all down at once:")
	args := []string{"plan", "-var", "db_ami_new=" + d.target}
	for _, i := range d.before {
		args = append(args, fmt.Sprintf("-replace=aws_instance.db[%q]", strings.TrimPrefix(i.Name, "db-")))
	}
	plan, err := d.Terraform(ctx, d.dir, args...)
	if err != nil {
		return err
	}
	for line := range strings.Lines(plan) {
		if strings.Contains(line, " be replaced") || strings.HasPrefix(line, "Plan:") {
			fmt.Println(strings.TrimLeft(strings.TrimSpace(line), "# "))
		}
	}
	return nil
}

func (d *demo) rotate(ctx context.Context, bin string) error {
	say("rotate now --yes")
	cmd := d.Command(d.dir, filepath.Join(bin, "rotate"), "now", "--yes")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	result, err := d.Run(ctx, cmd)
	if err == nil && result.Code != 0 {
		return fmt.Errorf("rotate now exited with %d", result.Code)
	}
	return err
}

func (d *demo) verify(ctx context.Context) error {
	say("terraform plan -detailed-exitcode")
	if _, err := d.Terraform(ctx, d.dir, "plan", "-detailed-exitcode"); err != nil {
		return err
	}
	fmt.Println("No changes.")
	if violations := d.Proxy.Violations(); len(violations) > 0 {
		return fmt.Errorf("the rotation broke EC2's rules: %v", violations)
	}
	after, err := d.Instances(ctx)
	if err != nil {
		return err
	}
	rotated := func(old, now lab.Instance) bool { return now.AMI == d.target && slices.Equal(old.Volumes, now.Volumes) }
	if !slices.EqualFunc(d.before, after, rotated) {
		return fmt.Errorf("not every member is on %s with its own volume: was %v, is %v", d.target, d.before, after)
	}

	say("New instances, the same volumes. GAP is from StopInstances to AttachVolume, in a cloud that answers at once.")
	rows := []string{"MEMBER\tINSTANCE\tAMI\tDATA VOLUME\tGAP"}
	for _, i := range after {
		var gap time.Duration
		for _, outage := range d.Proxy.Outages().Of(i.Volumes[0]) {
			gap += outage.Gap()
		}
		rows = append(rows, describe(i)+"\t"+gap.Round(time.Millisecond).String())
	}
	return table(rows)
}

func describe(i lab.Instance) string {
	return strings.Join([]string{i.Name, i.ID, i.AMI, strings.Join(i.Volumes, ",")}, "\t")
}

func table(rows []string) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	return w.Flush()
}
