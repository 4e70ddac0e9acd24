package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// standBy ends a run that has no rotation to work on.
func (r *run) standBy(ctx context.Context, res result) result {
	if res.outcome != journal.UpToDate || r.seen.Fleet.Live == nil { // a run that has not looked claims nothing of the members
		return res
	}
	if r.req.AMI != "" {
		if err := r.setRejected(ctx, r.req.AMI, ""); err != nil {
			return r.stumble(ctx, err)
		}
	}
	facts, err := r.survey(ctx)
	if err != nil {
		return r.stumble(ctx, err)
	}
	if findings := r.idleFindings(facts.members); len(findings) > 0 {
		res = r.stumble(ctx, refusal(findings))
		if findings[0].Name == guard.MemberDown {
			res.next = findings[0].Snippet
		}
		return res
	}
	if r.torn != "" && r.req.Verb != Rollback {
		// The fleet is whole, so the damaged journal can have held no batch.
		if err := r.Journal.Save(ctx, nil); err != nil {
			return r.stumble(ctx, err)
		}
		facts.lostJournal = ""
	}
	status := facts.status()
	r.behind = slice.Set(keysWhere(status.Members, func(m MemberStatus) bool { return m.OnRejected || m.Lacks != "" }))
	res.situation, res.next = status.Problems, status.Next
	if slices.ContainsFunc(status.Members, func(m MemberStatus) bool { return m.OnRejected && !m.Skipped }) {
		res.outcome, res.message = journal.AwaitsPerson, "rotatord takes no member back to an older image unless it is asked to"
	}
	return res
}

// idleFindings says why a fleet with no member to move is still not up to date.
func (r *run) idleFindings(members []inventory.Member) []guard.Finding {
	if r.req.Verb == Rollback {
		return nil
	}
	return append(r.downFindings(slice.Filter(members, isDown)), r.noImage()...)
}

func (r *run) upToDate() *result {
	message := "no image qualifies"
	if r.target.ID != "" {
		message = "no member has to move to " + r.target.ID
	}
	if over := r.choice.PassedOver; len(over) > 0 {
		message += fmt.Sprintf("; %s was passed over: it %s", over[0].ID, over[0].Reason)
	}
	return &result{outcome: journal.UpToDate, message: message}
}

// noImage finds an image block that leads nowhere, and would keep a fleet unpatched in silence.
func (r *run) noImage() []guard.Finding {
	if !r.discovered || !r.choice.Blind() {
		return nil
	}
	source := r.Fleet.Image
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
	return guard.Unaccepted(r.Fleet.Accept.Mark([]guard.Finding{finding}))
}
