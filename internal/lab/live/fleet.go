// Package live is a fleet that Terraform has made and whose members run a real
// service, with a client that writes to it. The live tests, the demo and the benchmark share it.
package live

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/boot"
	"github.com/rotatord/rotatord/internal/lab/server"
)

// Service opens a cluster that has no member yet.
type Service func(dir string, within server.Range) (server.Cluster, error)

// ServiceOf makes a Service of a package's Open.
func ServiceOf[C server.Cluster](open func(string, server.Range) (C, error)) Service {
	return func(dir string, within server.Range) (server.Cluster, error) { return open(dir, within) }
}

// Fleet is the three members of the example, as one cluster.
type Fleet struct {
	*boot.Machines
	*Writer
	Cluster server.Cluster
	Dir     string         // of the Terraform files and rotatord.hcl
	Created []lab.Instance // as the first apply left them

	closers []func() error
}

// Create makes the fleet in an empty cloud, and waits until its cluster is whole.
// The example's check and hook always succeed, so only the service block guards the cluster.
func Create(ctx context.Context, l *lab.Lab, cloud *lab.Cloud, service Service, strategy string) (*Fleet, error) {
	f := &Fleet{Dir: filepath.Join(cloud.Dir, "fleet")}
	if err := f.create(ctx, l, cloud, service, strategy); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Fleet) create(ctx context.Context, l *lab.Lab, cloud *lab.Cloud, service Service, strategy string) error {
	within, err := server.NewRange()
	if err != nil {
		return err
	}
	f.closers = append(f.closers, within.Close)
	scratch, err := os.MkdirTemp(cloud.Dir, "service")
	if err != nil {
		return err
	}
	if f.Cluster, err = service(scratch, within); err != nil {
		return err
	}
	f.closers = append(f.closers, f.Cluster.Close)

	ami, err := cloud.PublishAMI(ctx, lab.Image{})
	if err != nil {
		return err
	}
	err = errors.Join(
		l.CopyServiceExample(f.Dir, ami, f.Cluster.Kind(), within.CIDR()),
		lab.MergeHCL(filepath.Join(f.Dir, "rotatord.hcl"), fmt.Sprintf("fleet {\nrollout { strategy = %q }\n}", strategy)),
		cloud.ShareProviders(ctx),
	)
	if err != nil {
		return err
	}
	if f.Created, err = cloud.Create(ctx, f.Dir); err != nil {
		return err
	}

	if f.Machines, err = boot.Follow(ctx, cloud, f.Cluster, within); err != nil {
		return err
	}
	f.closers = append(f.closers, f.Machines.Close)
	f.Writer = &Writer{store: f.Cluster, at: f.At}
	if err := f.Cluster.Form(ctx, f.At()); err != nil {
		return fmt.Errorf("forming the %s cluster: %w\n%s", f.Cluster.Kind(), err, f.Logs())
	}
	return nil
}

// AwaitWhole waits until every member serves, and is known by its present address.
func (f *Fleet) AwaitWhole(ctx context.Context) error {
	return server.Await(ctx, func() error { return f.Cluster.Whole(ctx, f.At()) })
}

// Logs returns the end of each member's log.
func (f *Fleet) Logs() (text string) {
	for _, i := range f.Created {
		text += fmt.Sprintf("The server of %s:\n%s\n", i.Name, server.Tail(f.Volume(i)))
	}
	return text
}

// Close ends the servers. Call it before the cloud is closed.
func (f *Fleet) Close() (err error) {
	for _, closer := range slices.Backward(f.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
