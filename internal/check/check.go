// Package check finds the hazards that no single plan shows as a change. It
// first gathers facts, and then applies rules that do no I/O of their own.
package check

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/git"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/terraform"
	"github.com/rotatord/rotatord/internal/terraform/source"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// lookups is how many instances are asked about at once.
const lookups = 8

// Cloud answers what neither the inventory nor a plan knows.
type Cloud interface {
	Identity(ctx context.Context) (account, region string, err error)
	Images(ctx context.Context, ids []string) ([]image.Image, error)
	Volumes(ctx context.Context, ids []string) ([]inventory.Volume, error)
	Protection(ctx context.Context, id string) (termination, stop bool, err error)
	HasInstanceStore(ctx context.Context, instanceTypes []string) (map[string]bool, error)
}

// Terraform describes a fleet's directory.
type Terraform interface {
	Backend() (terraform.Backend, error)
	Source() (*source.Module, error)
}

// Rights asks AWS whether a run may do what it would.
type Rights interface {
	Try(ctx context.Context, req dryrun.Request) ([]guard.Finding, error)
}

// Inspector inspects one fleet. It changes nothing.
type Inspector struct {
	settings  config.Fleet
	cloud     Cloud
	terraform Terraform
	rights    Rights
}

var _ rotation.Inspector = (*Inspector)(nil)

// New returns the inspector of a fleet.
func New(settings config.Fleet, cloud Cloud, tf Terraform, rights Rights) *Inspector {
	return &Inspector{settings: settings, cloud: cloud, terraform: tf, rights: rights}
}

// Inspect returns every finding, the errors first.
func (i *Inspector) Inspect(ctx context.Context, in rotation.Inspection) ([]guard.Finding, error) {
	f, err := i.gather(ctx, in)
	if err != nil {
		return nil, fmt.Errorf("checking fleet %s: %w", i.settings.Name, err)
	}
	return f.judge(), nil
}

func (i *Inspector) gather(ctx context.Context, in rotation.Inspection) (*facts, error) {
	f := &facts{Inspection: in, settings: i.settings}
	var err error
	if f.backend, err = i.terraform.Backend(); err != nil {
		return nil, err
	}
	if f.source, err = i.terraform.Source(); err != nil {
		return nil, err
	}

	tf, vars := i.settings.Terraform, i.settings.TFVars
	if f.shadows, err = tfvars.Shadows(tf.Dir, tf.VarFiles, tfvars.File{Path: vars.File, New: vars.New, Old: vars.Old}); err != nil {
		return nil, err
	}
	f.varsLoaded = tfvars.AutoLoaded(tf.Dir, vars.File) || slices.Contains(tf.VarFiles, vars.File)
	f.varsUnpublished = i.settings.Git == nil && git.Tracked(ctx, vars.File)
	f.members = describeMembers(in, i.settings.Rollout.Skip, f.source)

	if f.account, f.region, err = i.cloud.Identity(ctx); err != nil {
		return nil, err
	}
	// Asked in the wrong place, EC2 would deny that any of it exists.
	if f.misplaced = slices.ContainsFunc(f.members, f.isElsewhere); f.misplaced {
		return f, nil
	}
	g, lookup := errgroup.WithContext(ctx)
	g.SetLimit(lookups)
	g.Go(func() error { return i.gatherImages(lookup, f) })
	g.Go(func() error { return i.gatherVolumes(lookup, f) })
	g.Go(func() (err error) {
		if types := f.distinct(func(m *member) string { return m.Instance.Type }); len(types) > 0 {
			f.instanceStore, err = i.cloud.HasInstanceStore(lookup, types)
		}
		return err
	})
	for _, m := range f.members {
		// The provider has just read both flags for every member in the plan.
		if m.planned || !m.Instance.Alive() {
			continue
		}
		g.Go(func() (err error) {
			m.noTerminate, m.noStop, err = i.cloud.Protection(lookup, m.Instance.ID)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	f.denied, err = i.rights.Try(ctx, f.dryRun())
	return f, err
}

// dryRun describes what a run would ask of AWS.
func (f *facts) dryRun() dryrun.Request {
	req := dryrun.Request{Account: f.account, Report: f.Report}
	for _, m := range f.members {
		tried := dryrun.Member{Member: m.Member}
		if m.planned {
			tried.Next = &m.next
		}
		// A check rehearses with a stand-in for the image, which EC2 would not take.
		for _, id := range []string{m.Instance.AMI, f.Target.ID, m.next.AMI} {
			if f.images[id].State == image.Available {
				tried.Image = f.images[id]
			}
		}
		req.Members = append(req.Members, tried)
	}
	return req
}

func describeMembers(in rotation.Inspection, skip []string, root *source.Module) []*member {
	subjects := in.Rotating
	if len(subjects) == 0 {
		// A check with nothing to rotate yet is about the next rotation.
		subjects = slices.DeleteFunc(slices.Clone(in.Fleet.Members), func(m inventory.Member) bool { return slices.Contains(skip, m.Key) })
	}
	changes := guard.NewSet(in.Whole.Changes)
	userData := map[*source.Resource]string{}
	members := make([]*member, len(subjects))
	for n, subject := range subjects {
		m := &member{Member: subject, block: root.Find(subject.Address)}
		if c := changes[m.Address]; c.Action == guard.Replace || c.Action == guard.Create {
			m.planned, m.next, m.createFirst = true, c.After, c.CreateFirst
			m.noTerminate, m.noStop = c.Before.NoTerminate, c.Before.NoStop
		}
		if _, read := userData[m.block]; m.block != nil && !read {
			userData[m.block] = m.block.Origin("user_data", "user_data_base64").Text
		}
		m.userData = userData[m.block]
		members[n] = m
	}
	return members
}

func (i *Inspector) gatherImages(ctx context.Context, f *facts) error {
	ids := f.distinct(func(m *member) string { return m.Instance.AMI })
	if f.Target.ID != "" && !slices.Contains(ids, f.Target.ID) {
		ids = append(ids, f.Target.ID) // a target read from the journal has little but its id
	}
	if len(ids) == 0 {
		return nil
	}
	images, err := i.cloud.Images(ctx, ids)
	f.images = make(map[string]image.Image, len(images))
	for _, found := range images {
		f.images[found.ID] = found
	}
	return err
}

func (i *Inspector) gatherVolumes(ctx context.Context, f *facts) error {
	var ids []string
	for _, m := range f.members {
		ids = append(ids, inventory.VolumeIDs(m.Attachments)...)
	}
	if len(ids) == 0 {
		return nil
	}
	slices.Sort(ids)
	volumes, err := i.cloud.Volumes(ctx, slices.Compact(ids))
	f.holders = make(map[string][]inventory.Holder, len(volumes))
	for _, v := range volumes {
		f.holders[v.ID] = v.Holders
	}
	return err
}
