// Command demo rotates a real etcd cluster in the lab while a client writes to it, and tells what happens.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/boot"
	"github.com/rotatord/rotatord/internal/lab/live"
	"github.com/rotatord/rotatord/internal/service/etcd/etcdtest"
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
	fleet  *live.Fleet
	bin    string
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
	d := &demo{}
	if d.Cloud, err = l.NewCloud(lab.Toolchain{}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()

	// Creating the fleet is mostly waiting, so the compiler runs meanwhile.
	built := make(chan error, 1)
	go func() {
		var err error
		d.bin, err = l.BuildRotatord(ctx)
		built <- err
	}()
	say("Terraform creates three members, each with a data volume. A real etcd boots on each.")
	if d.fleet, err = live.Create(ctx, l, d.Cloud, live.ServiceOf(etcdtest.Open), "surge"); err == nil {
		defer func() { err = errors.Join(err, d.fleet.Close()) }()
	}
	if err := errors.Join(err, <-built); err != nil {
		return err
	}

	tally, err := d.show(ctx)
	if err != nil {
		return err
	}
	say("Done in " + time.Since(started).Round(time.Second).String() + ". The client has asked every member for every acknowledged write.")
	err = table([]string{
		fmt.Sprint("Writes acknowledged\t", tally.Acknowledged),
		fmt.Sprint("Writes lost\t", tally.Lost),
		fmt.Sprint("Longest stall\t", tally.Stall.Round(time.Millisecond)),
	})
	if tally.Lost > 0 {
		return errors.New("acknowledged writes were lost")
	}
	return err
}

func say(text string) { fmt.Println("\n==>", text) }

func (d *demo) show(ctx context.Context) (tally live.Tally, err error) {
	rows := []string{columns}
	for _, i := range d.fleet.Created {
		rows = append(rows, describe(i))
	}
	if err := table(rows); err != nil {
		return tally, err
	}
	if err := d.naiveChange(ctx); err != nil {
		return tally, err
	}
	say(`All that rotatord is told of etcd is service "etcd" {}. From here on, a client writes every ` + live.Pace.String() + ".")
	tally, err = d.fleet.UnderWrites(ctx, func() error {
		if err := d.command(ctx, "rotate", "now", "--yes"); err != nil {
			return err
		}
		return d.command(ctx, "rotatord", "status")
	})
	if err != nil {
		return tally, err
	}
	return tally, d.verify(ctx)
}

func (d *demo) naiveChange(ctx context.Context) (err error) {
	if d.target, err = d.PublishAMI(ctx, lab.Image{}); err != nil {
		return err
	}
	say(d.target + " is published. Replacing the members in one apply would take them all down at once:")
	args := []string{"plan", "-var", "db_ami_new=" + d.target}
	for _, i := range d.fleet.Created {
		args = append(args, fmt.Sprintf("-replace=aws_instance.db[%q]", boot.Key(i)))
	}
	plan, err := d.Terraform(ctx, d.fleet.Dir, args...)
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

func (d *demo) command(ctx context.Context, program string, args ...string) error {
	line := program + " " + strings.Join(args, " ")
	say(line)
	cmd := d.Command(d.fleet.Dir, filepath.Join(d.bin, program), args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	result, err := d.Run(ctx, cmd)
	if err == nil && result.Code != 0 {
		return fmt.Errorf("%s exited with %d", line, result.Code)
	}
	return err
}

func (d *demo) verify(ctx context.Context) error {
	say("terraform plan -detailed-exitcode")
	after, err := d.Rotated(ctx, d.fleet.Dir, d.fleet.Created, d.target)
	if err != nil {
		return err
	}
	fmt.Println("No changes.")
	if err := d.fleet.AwaitWhole(ctx); err != nil {
		return err
	}

	say("New instances and addresses, the same volumes. GAP is from StopInstances to AttachVolume, in a cloud that answers at once.")
	rows := []string{columns + "\tGAP"}
	for _, i := range after {
		var gap time.Duration
		for _, outage := range d.Proxy.Outages().Of(i.Volumes[0]) {
			gap += outage.Gap()
		}
		rows = append(rows, describe(i)+"\t"+gap.Round(time.Millisecond).String())
	}
	return table(rows)
}

const columns = "MEMBER\tINSTANCE\tADDRESS\tAMI\tDATA VOLUME"

func describe(i lab.Instance) string {
	return strings.Join([]string{i.Name, i.ID, i.PrivateIP, i.AMI, strings.Join(i.Volumes, ",")}, "\t")
}

func table(rows []string) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	return w.Flush()
}
