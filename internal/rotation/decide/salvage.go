package decide

import (
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/shell"
	"github.com/rotatord/rotatord/internal/slice"
)

// JournalLost reports whether a rotation was open that the journal no longer has.
// A store that is empty altogether cannot be told from a first run's.
func (s State) JournalLost() bool {
	seen := s.LastSeen
	return !s.Opened && !seen.Settled && (s.Damage != "" || seen.Trail != nil || len(seen.Members) > 0)
}

func awaitsPerson(f config.Fleet, why string) Ending {
	return Ending{
		Outcome: journal.AwaitsPerson, Reason: why + ", so nothing is changed until a person asks", Next: Now.Command(f.Name),
		Findings: []guard.Finding{{
			Name: guard.JournalLost, Cause: "members may be out of service, and no journal says which",
			Fix: "See `rotatord status " + f.Name + "`, and run `" + Now.Command(f.Name) + "`, which shows what it would bring back and asks",
		}},
	}
}

// salvage is for a run that has no journal, and nothing to say that none is
// missing. It opens a mend of the batch that was in flight, or else finds that
// the rotation proper can start afresh.
func (a *admission) salvage() error {
	// With a store that is only empty, a replacement or a restore sees to its own members.
	itself := a.s.Request.Verb.purpose() != journal.ToImage && !ParksAny(a.f, a.o.Fleet.State)
	if !a.s.Changed && !itself { // once a run, however that went
		b, err := a.lostBatch()
		switch {
		case err != nil:
			return err
		case b != nil && a.s.Request.Verb == Tick:
			a.learn(idle(awaitsPerson(a.f, plain.List(BatchKeys(b))+" may have to be put back in service, and no journal says why")))
			return nil
		case b != nil:
			if err := refuseToStop(a.f, b, a.o.Fleet); err != nil {
				return err
			}
			return a.mendOnly(b, "put %s back in service, with no journal to say what had happened")
		}
	}
	if err := refuseUngrouped(a.s, a.o); err != nil {
		return err
	}
	trail := a.s.LastSeen.Trail
	if req := a.s.Request; a.s.JournalLost() && (trail == nil || trail.Entry.Purpose == journal.ToImage) && req.Verb == Now && req.AMI == "" && len(req.Members) == 0 {
		if err := refuseUnproven(a.f, a.s, a.o); err != nil {
			return err
		}
	}
	a.Recovered, a.Lost = a.s.JournalLost(), lostEntry(trail, a.o)
	a.learn(Remembered(Settled(a.s)))
	return nil
}

// lostEntry returns the lost rotation for the history, where a rollback finds it.
func lostEntry(trail *journal.Trail, o Observed) *journal.Entry {
	if trail == nil {
		return nil
	}
	e := trail.Entry
	for _, m := range Arriving(&journal.Batch{Moves: trail.Batch}, o.Fleet) {
		if m.Instance.AMI == m.ToAMI && m.Instance.ID != m.Original {
			e.Rotated = append(slices.Clip(e.Rotated), m.Rotated())
		}
	}
	e.Ended = o.Now
	return &e
}

// refuseToStop keeps a missing journal from being a licence. The batch may be
// another run's, and only a person can know which instance should stay.
func refuseToStop(f config.Fleet, b *journal.Batch, fleet inventory.Fleet) error {
	var findings Refusal
	for _, m := range slice.Filter(Leaving(b, fleet), func(m BatchMember) bool {
		return m.Instance.Power == inventory.Running || m.Instance.Power == inventory.Pending
	}) {
		original, action, id := fleet.Live[m.Original], "stop-instances", m.Instance.ID
		fix := "If no other settings file or host is rotating this fleet, stop that instance, and run the command again"
		if AttachmentProblem(m.Instance, m.Volumes.IDs()) == "" {
			// Stopping it would take a member that serves down.
			action, id = plain.When(original.ID != id && original.Power != inventory.Running && len(original.Disks) == 0, "terminate-instances"), original.ID
			fix = fmt.Sprintf("If no other settings file or host is rotating this fleet, terminate whichever of %s and %s "+
				"should go and has no data, and run the command again", m.Original, m.Instance.ID)
			if !Parks(b) {
				fix = "Untaint it if it is sound. If not, see that it has no data, terminate it, and run the command again"
			}
		}
		findings = append(findings, guard.Finding{
			Name: guard.JournalLost, Address: m.Address, Fix: fix,
			Cause:   fmt.Sprintf("member %s is in the middle of a batch that no journal here records, and going back would stop %s, which runs", m.Key, m.Instance.ID),
			Snippet: plain.When(action != "", awsCommand(f.AWS, action, id)+"\n"+Now.Command(f.Name)),
		})
	}
	if len(findings) == 0 {
		return nil
	}
	return findings
}

func awsCommand(account config.AWS, action, instanceID string) string {
	words := []string{"aws", "ec2", action, "--instance-ids", instanceID}
	if account.Region != "" {
		words = append(words, "--region", account.Region)
	}
	if account.Profile != "" {
		words = append(words, "--profile", account.Profile)
	}
	return shell.Line(words...)
}

// refuseUngrouped stops a run once, before it drains another member, if one that it has put
// back may be taking no traffic. Only a person knows whether a group is for every member.
func refuseUngrouped(s State, o Observed) error {
	others := slice.Filter(o.Fleet.Members, func(m inventory.Member) bool { return !slices.Contains(s.Ungrouped, m.Key) })
	if len(s.Ungrouped) == 0 || len(others) == 0 {
		return nil
	}
	groups, err := known(o.Groups, Need{Topic: NeedGroups})
	groupsOf := func(m inventory.Member) []string {
		return slice.Map(groups[m.Instance.ID], func(t inventory.Target) string { return t.Group })
	}
	theirs := slice.Distinct(slices.Concat(slice.Map(others, groupsOf)...))
	var findings Refusal
	for _, key := range s.Ungrouped {
		back, _ := o.Fleet.Member(key)
		if lacks := slice.Filter(theirs, func(group string) bool { return !slices.Contains(groupsOf(back), group) }); len(lacks) > 0 {
			findings = append(findings, guard.Finding{
				Name: guard.JournalLost, Address: back.Address,
				Cause: fmt.Sprintf("member %s is back, but not in %s as others are, and nothing records whether it was", key, plain.List(lacks)),
				Fix:   fmt.Sprintf("Register %s if it belongs there, and run the command again", back.Instance.ID),
			})
		}
	}
	if len(findings) == 0 {
		return err
	}
	return findings
}

// refuseUnproven names the members on the new AMI that are not healthy. The lost
// rotation may never have seen them so, and nothing else would look again.
func refuseUnproven(f config.Fleet, s State, o Observed) error {
	problems, err := o.health()
	var findings Refusal
	for _, m := range o.Fleet.Members {
		if p := problems[m.Key]; m.Instance.AMI == o.Values.New && p.Text != "" && p.Signal != Down {
			findings = append(findings, guard.Finding{
				Name: guard.MemberUnhealthy, Address: m.Address,
				Cause:   fmt.Sprintf("member %s is not healthy on %s, and the journal of the rotation that put it there is lost: %s", m.Key, m.Instance.AMI, p.Text),
				Fix:     "Repair it, or leave that image",
				Snippet: plain.When(s.LastSeen.Trail != nil, Rollback.Command(f.Name)),
			})
		}
	}
	if len(findings) == 0 {
		return err
	}
	everyone, err := Everyone(s, o) // a member that is down may be why
	if err != nil {
		return err
	}
	return Refusal(append(DownFindings(f, s, slice.Filter(everyone, isDown)), findings...))
}

// IsDependent reports whether a change is of neither an instance nor an attachment.
func IsDependent(c guard.Change) bool {
	return c.Type != guard.InstanceType && c.Type != guard.AttachmentType
}
