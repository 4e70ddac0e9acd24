package check

import (
	"cmp"
	"context"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/git"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/script"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/terraform/source"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// lookups is how many questions AWS is asked at once.
const lookups = 8

func (i *Inspector) gather(ctx context.Context, in port.Inspection) (*facts, error) {
	f := &facts{Inspection: in, settings: i.settings, applyLine: i.terraform.ApplyLine()}
	f.rollOut = rollingOut(f)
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
	f.values = f.source.Values(cmp.Or(in.Whole.Variables, cmp.Or(in.Plain, &guard.Plan{}).Variables).Reveal(), script.Hole)
	f.gatherProvisioners()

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
		f.types, err = i.cloud.InstanceTypes(lookup, slices.Concat(f.distinct((*member).nextType), f.distinct(func(m *member) string { return m.Instance.Type })))
		return err
	})
	g.Go(func() error { i.gatherElasticIPs(lookup, f); return nil })
	g.Go(func() error { i.gatherZones(lookup, f); return nil })
	g.Go(func() error { i.gatherUserData(lookup, f); return nil })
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
	req := dryrun.Request{Account: f.account, Report: f.Report, Swaps: f.Swaps}
	ownCredentials := memo(f.hasOwnCredentials)
	for _, m := range f.members {
		tried := dryrun.Member{Member: m.Member, OwnCredentials: ownCredentials(m.Provider)}
		if m.planned {
			tried.Next = &m.next
		}
		// A check rehearses with a stand-in for the image, which EC2 would not take.
		for _, id := range []string{m.Instance.AMI, m.nextAMI, m.next.AMI} {
			if f.images[id].State == image.Available {
				tried.Image = f.images[id]
			}
		}
		req.Members = append(req.Members, tried)
	}
	return req
}

// hasOwnCredentials reports whether a provider block signs in as somebody other than rotatord.
func (f *facts) hasOwnCredentials(provider string) bool {
	aws := f.settings.AWS
	switch kind, value := f.values.Credentials(provider); {
	case kind == "":
		return false
	case aws.RoleARN != "":
		return value != aws.RoleARN
	case kind == "access_key":
		return aws.Profile != "" || value != os.Getenv("AWS_ACCESS_KEY_ID")
	default:
		return value != cmp.Or(aws.Profile, os.Getenv("AWS_PROFILE"), "default")
	}
}

func describeMembers(in port.Inspection, skip []string, root *source.Module) []*member {
	subjects := in.Rotating
	if len(subjects) == 0 {
		// A check with nothing to rotate yet is about the next rotation.
		subjects = slices.DeleteFunc(slices.Clone(in.Fleet.Members), func(m inventory.Member) bool { return slices.Contains(skip, m.Key) })
	}
	changes := guard.NewSet(in.Whole.Changes)
	members := make([]*member, len(subjects))
	for n, subject := range subjects {
		m := &member{Member: subject, block: root.Find(subject.Address), nextAMI: in.Target.ID}
		if keepsImages(in) {
			m.nextAMI = m.Instance.AMI
		}
		if c := changes[m.Address]; c.Creates() {
			m.planned, m.was, m.next, m.createFirst = true, c.Before, c.After, c.CreateFirst
			m.noTerminate, m.noStop = c.Before.NoTerminate, c.Before.NoStop
		}
		members[n] = m
	}
	return members
}

func (i *Inspector) gatherImages(ctx context.Context, f *facts) error {
	// The next ones too, as a target read from the journal has little but its id.
	next := f.distinct(func(m *member) string { return m.nextAMI })
	ids := slice.Distinct(slices.Concat(f.distinct(func(m *member) string { return m.Instance.AMI }), next))
	if len(ids) == 0 {
		return nil
	}
	images, err := i.cloud.Images(ctx, ids)
	f.images = make(map[string]image.Image, len(images))
	for _, found := range images {
		f.images[found.ID] = found
	}
	if slices.ContainsFunc(next, func(id string) bool { return f.images[id].Disallowed }) {
		if enforced, err := i.cloud.EnforcesAllowedAMIs(ctx); err == nil {
			f.allowedAMIsEnforced = &enforced
		}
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
	if err != nil {
		return err
	}
	f.volumes = make(map[string]*volume, len(volumes))
	g, asking := errgroup.WithContext(ctx)
	g.SetLimit(lookups)
	for _, described := range volumes {
		v := &volume{Volume: described}
		f.volumes[v.ID] = v
		g.Go(func() (err error) {
			v.productCodes, err = i.cloud.ProductCodes(asking, v.ID)
			v.codesKnown = err == nil
			return err
		})
	}
	// A role that may not ask can still rotate. The first refusal spares it the others.
	_ = g.Wait()
	return ctx.Err()
}

// gatherElasticIPs asks only about public addresses that the plan does not account for.
func (i *Inspector) gatherElasticIPs(ctx context.Context, f *facts) {
	var addresses []string
	carried := carriedBy(f.Whole)
	for _, m := range f.members {
		for _, nic := range m.Instance.Interfaces {
			for _, ip := range nic.PublicIPs {
				if !carried[ip] {
					addresses = append(addresses, ip)
				}
			}
		}
	}
	// Without an answer, each counts as an Elastic IP, since EC2 has not called it its own.
	if allocations, err := i.cloud.ElasticIPs(ctx, addresses); err == nil {
		f.allocations = allocations
	}
}
