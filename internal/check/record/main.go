// Command record creates testdata/hazards in the lab, and saves what real
// Terraform and OpenTofu say of it for the tests of check and terraform.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/cloud"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/terraform"
)

const testdata = "internal/check/testdata"

// target is the AMI that the plans move to. A plan does not look it up.
const target = "ami-0fffffffffffffff0"

// The configuration changes from one to the other, between the apply and the plans.
const (
	earlier = `
resource "terraform_data" "before" {}
resource "terraform_data" "dropped" {}
resource "terraform_data" "released" {}
`
	later = `
resource "terraform_data" "after" {}
resource "terraform_data" "imported" {}
moved {
  from = terraform_data.before
  to   = terraform_data.after
}
import {
  to = terraform_data.imported
  id = "outside"
}
removed {
  from = terraform_data.released
  lifecycle { destroy = false }
}
`
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "record:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	l, err := lab.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	var g errgroup.Group
	g.Go(func() error {
		return record(ctx, l, "terraform-aws6", lab.Toolchain{Binary: lab.Terraform, Provider: lab.AWS6})
	})
	g.Go(func() error { return record(ctx, l, "tofu-aws5", lab.Toolchain{Binary: lab.Tofu, Provider: lab.AWS5}) })
	return g.Wait()
}

type recorder struct {
	cloud    *lab.Cloud
	dir, out string
}

func record(ctx context.Context, l *lab.Lab, name string, tools lab.Toolchain) error {
	c, err := l.NewCloud(tools)
	if err != nil {
		return err
	}
	r := recorder{cloud: c, dir: filepath.Join(c.Dir, "hazards"), out: filepath.Join(l.Root, testdata, name)}
	ami, err := c.CreateAMI(ctx, lab.Image{Name: "first"})
	if err != nil {
		return err
	}
	extra := filepath.Join(r.dir, "extra.tf")
	if err := errors.Join(l.CopyFixture(testdata+"/hazards", r.dir, ami), lab.WriteFile(extra, earlier)); err != nil {
		return err
	}
	for _, args := range [][]string{{"init"}, {"apply", "-auto-approve", "-parallelism=30"}} {
		if _, err := c.Terraform(ctx, r.dir, args...); err != nil {
			return err
		}
	}
	replace, err := r.fleet(ctx)
	if err != nil {
		return err
	}
	if err := lab.WriteFile(extra, later); err != nil {
		return err
	}
	if err := r.plan(ctx, replace); err != nil {
		return err
	}
	return r.rejection(ctx)
}

// fleet saves the state and the live instances. It returns the options that
// replace the instances that ignore their AMI and have no hazard.
func (r recorder) fleet(ctx context.Context) (replace []string, err error) {
	pulled, err := r.cloud.Terraform(ctx, r.dir, "state", "pull")
	if err != nil {
		return nil, err
	}
	state, err := terraform.ParseState([]byte(pulled))
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, in := range state.Instances {
		ids = append(ids, in.ID)
		if strings.HasPrefix(in.Address, "aws_instance.sound[") {
			replace = append(replace, "-replace="+in.Address)
		}
	}
	live, err := cloud.New(r.cloud.AWS).Instances(ctx, ids)
	if err != nil {
		return nil, err
	}
	described, err := json.Marshal(struct{ Instances []inventory.Instance }{live})
	if err != nil {
		return nil, err
	}
	return replace, errors.Join(r.save("state.json", pulled), r.save("live.json", string(described)))
}

func (r recorder) plan(ctx context.Context, replace []string) error {
	if _, err := r.cloud.Terraform(ctx, r.dir, append([]string{"plan", "-out=whole", "-var=ami_new=" + target}, replace...)...); err != nil {
		return err
	}
	shown, err := r.cloud.Terraform(ctx, r.dir, "show", "-json", "whole")
	if err != nil {
		return err
	}
	return r.save("plan.json", shown, "prior_state", "planned_values", "configuration", "resource_drift", "relevant_attributes", "timestamp")
}

// rejection saves the errors of a plan that prevent_destroy forbids, as -json prints them.
func (r recorder) rejection(ctx context.Context) error {
	result, err := r.cloud.Run(ctx, r.cloud.Command(r.dir, string(r.cloud.Binary), "plan", "-json",
		"-replace=aws_instance.precious", "-replace=aws_instance.guarded"))
	if err != nil {
		return err
	}
	var kept string
	for line := range strings.Lines(result.Stdout) {
		if strings.Contains(line, `"@level":"error"`) {
			kept += line
		}
	}
	if kept == "" {
		return fmt.Errorf("the plan was not rejected: %s", result.Output)
	}
	return lab.WriteFile(filepath.Join(r.out, "rejected.jsonl"), kept)
}

// save writes a JSON object without some of its fields, with a line for each
// item of a list, which keeps both the files and their diffs small.
func (r recorder) save(name, text string, without ...string) error {
	var object map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, field := range without {
		delete(object, field)
	}
	compact, err := json.Marshal(object)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	lines := strings.NewReplacer(`{"address":`, "\n"+`{"address":`, `{"mode":`, "\n"+`{"mode":`, `{"ID":`, "\n"+`{"ID":`)
	return lab.WriteFile(filepath.Join(r.out, name), lines.Replace(string(compact))+"\n")
}
