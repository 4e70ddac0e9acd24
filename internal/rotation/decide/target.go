package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// Draft makes the rotation to the image that a fleet should run, if there is one.
func Draft(f config.Fleet, s State, o Observed) (Admission, error) {
	a := admission{f: f, s: s, o: o}
	err := a.openNew()
	return a.Admission, err
}

// Suppose makes a rotation to any image, for a rehearsal.
func Suppose(s State, o Observed, target, previous string) Fact {
	return drafted{draft(s, o, journal.Rotation{Target: target, Previous: previous})}
}

func (a *admission) openNew() error {
	f, o, named := a.f, a.o, a.s.Request.AMI
	rejected, err := o.rejected()
	if err != nil {
		return err
	}
	if named == "" && o.Choice == nil {
		return &Need{Topic: NeedChoice}
	}
	amis := running(o.Fleet)
	if err := o.needImages(append(slices.Collect(maps.Values(amis)), o.Values.New, named)...); err != nil {
		return err
	}

	var ahead []string
	if named != "" {
		a.learn(chose{target: o.Images[named]})
		if err := checkNamed(f, o.Images[named]); err != nil {
			return err
		}
	} else {
		a.learn(choose(f, o, rejected))
		ahead = slice.Filter(sortedKeys(amis), func(key string) bool { return newer(o.Images[amis[key]], a.s.Target) })
	}
	if target := a.s.Target.ID; target != "" {
		a.learn(drafted{draft(a.s, o, journal.Rotation{Target: target, Previous: previous(o.Values.New, target, amis), Ahead: ahead})})
	}
	return nil
}

func choose(f config.Fleet, o Observed, rejected []string) chose {
	choice, variable := *o.Choice, o.Images[o.Values.New]
	barred := slice.Set(rejected, f.Image.Deny)[variable.ID]
	merged := reviewed(f) && slices.ContainsFunc(o.Fleet.Members, func(m inventory.Member) bool {
		return m.Instance.AMI != variable.ID && !newer(o.Images[m.Instance.AMI], variable) && !Skipped(f, m.Key)
	})
	if newest := choice.Image; newer(variable, newest) && !barred && newest.ID != "" {
		choice.PassedOver = append(slices.Clip(choice.PassedOver), image.PassedOver{ID: newest.ID, Reason: "is older than " + variable.ID + ", which the fleet has already"})
	}
	return chose{chooseTarget(choice.Image, variable, barred, merged), choice}
}

// chooseTarget never goes back in time: if the new variable is ahead of
// discovery, members catch up with the variable. So they do with a value that
// has been reviewed and merged, however many images have come out since.
func chooseTarget(newest, variable image.Image, barred, merged bool) image.Image {
	switch {
	case merged && !barred && variable.State == image.Available:
		return variable
	case newest.ID == "" || !newer(variable, newest):
		return newest
	case !barred && variable.State == image.Available:
		return variable
	}
	return image.Image{}
}

// newer reports whether a was made after b. An image that is gone counts as old.
func newer(a, b image.Image) bool { return a.ID != b.ID && a.Created.After(b.Created) }

// previous returns what the new variable goes back to. If it holds the target
// already, that is the AMI that most of the other members run.
func previous(variable, target string, amis map[string]string) string {
	if variable != target && variable != "" {
		return variable
	}
	best, members := target, map[string]int{}
	for _, key := range sortedKeys(amis) {
		if ami := amis[key]; ami != target {
			if members[ami]++; members[ami] > members[best] {
				best = ami
			}
		}
	}
	return best
}

// checkNamed judges the image that --ami names.
func checkNamed(f config.Fleet, named image.Image) error {
	switch {
	case named.State == "":
		return &UsageError{fmt.Sprintf("there is no image %s in this account and region", named.ID)}
	case slices.Contains(f.Image.Deny, named.ID):
		return &UsageError{fmt.Sprintf("%s is listed in image.deny; take it out of there first", named.ID)}
	case named.State != image.Available:
		return Refusal{{
			Name:  guard.ImageUnavailable,
			Cause: fmt.Sprintf("%s is %s, so a launch would fail", named.ID, named.State),
			Fix:   "Wait until it is available, or name another image",
		}}
	}
	return nil
}

// NoImage finds an image block that leads nowhere, and would keep a fleet unpatched in silence.
func NoImage(f config.Fleet, o Observed) []guard.Finding {
	if o.Choice == nil || !o.Choice.Blind() {
		return nil
	}
	source := f.Image
	finding := guard.Finding{
		Name: guard.NoImage,
		Cause: fmt.Sprintf("no image of %s in this region has %s, so the fleet would never be patched",
			plain.List(source.Owners), cmp.Or(plain.When(len(source.Tags) == 0, fmt.Sprintf("a name like %q", source.Name)), "the name and the tags of the image block")),
		Fix: "Correct the fleet's image block. The tags that another account gives its images are invisible in this one, " +
			"and so is an image that is not shared, or that Allowed AMIs hides",
	}
	if source.SSMParameter != "" {
		finding.Cause = fmt.Sprintf("no image that SSM parameter %s names is visible in this account and region, so the fleet would never be patched", source.SSMParameter)
		finding.Fix = "Have the image copied to this region, shared with this account and admitted by Allowed AMIs, or correct the parameter"
	}
	return guard.Unaccepted(f.Accept.Mark([]guard.Finding{finding}))
}
