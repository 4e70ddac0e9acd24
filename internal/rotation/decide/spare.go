package decide

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// This is the one gate. Every path asks Spare before it drains an instance,
// before it runs before_stop, and once more just before it stops one.

// Rule names what the gate has against a stop.
type Rule string

const (
	ImageGone    Rule = "image"
	NoSuccessor  Rule = "new instance"
	DataIsNewer  Rule = "version"
	CannotSpare  Rule = "cluster"
	OthersAreOut Rule = "others"
	GateIsShut   Rule = "gates"
	Unapproved   Rule = "approval"
	StillLeads   Rule = "leader"
)

// AboutHealth reports whether a rule may open by itself, and whether --ignore-health lifts it.
func (r Rule) AboutHealth() bool { return r == CannotSpare || r == OthersAreOut || r == GateIsShut }

// Blocked is the gate's no.
type Blocked struct {
	Rule   Rule
	Reason string
}

func (b *Blocked) Error() string { return b.Reason }

// Going is a batch with the instances that it would take out, and what one thorough round found of everyone.
type Going struct {
	Batch    *journal.Batch
	Leaving  []BatchMember
	Problems Problems
	// Shut says why a gate of the settings has said no.
	Shut string
	// Stops says that nothing but a drain comes before the stop, so that a leader has to give way.
	Stops bool
}

// rules are asked in order. Each returns why it blocks, or "".
var rules = []struct {
	name   Rule
	blocks func(config.Fleet, State, Observed, Going) string
}{
	{ImageGone, imageGone},
	{NoSuccessor, noSuccessor},
	{DataIsNewer, dataIsNewer},
	{CannotSpare, cannotSpare},
	{OthersAreOut, othersAreOut},
	{GateIsShut, gateIsShut},
	{Unapproved, unapproved},
	{StillLeads, stillLeads}, // last, as no leader should give way in vain
}

// Spare says whether some instances may be taken out now. It returns nil if so.
// Images, Fleet and Clusters have to be fresh.
func Spare(f config.Fleet, s State, o Observed, g Going) *Blocked {
	for _, rule := range rules {
		if reason := rule.blocks(f, s, o, g); reason != "" {
			return &Blocked{rule.name, reason}
		}
	}
	return nil
}

// Subjects returns whom the gate has to check: everyone, and of the batch the instances that would go.
func (g Going) Subjects(f config.Fleet, r *journal.Rotation, fleet inventory.Fleet) []Subject {
	leaving := slice.Index(g.Leaving, func(m BatchMember) string { return m.Key })
	return append(slice.Map(Arriving(g.Batch, fleet), func(m BatchMember) Subject {
		if out, ok := leaving[m.Key]; ok {
			m = out
		}
		s := m.Subject()
		if m.Instance.ID == m.Original { // to its checks, it has replaced nothing
			s.OldInstanceID, s.OldPrivateIP = "", ""
		}
		return s
	}), Others(f, r, g.Batch, fleet)...)
}

// Launches lists the AMIs that have to be launched once the leaving instances are gone.
func (g Going) Launches() []string {
	if Parks(g.Batch) {
		return nil
	}
	return slice.Distinct(slice.Map(g.Leaving, func(m BatchMember) string { return BatchAMI(g.Batch, m.Move) }))
}

func imageGone(_ config.Fleet, _ State, o Observed, g Going) string {
	gone := slice.Filter(g.Launches(), func(ami string) bool { return o.Images[ami].State != image.Available })
	return plain.When(len(gone) > 0, plain.List(gone)+" can no longer be launched")
}

func noSuccessor(f config.Fleet, _ State, o Observed, g Going) string {
	for _, m := range g.Leaving {
		parked, _ := Parked(f, m.Key, o.Fleet)
		if problem := AttachmentProblem(Current(m.Move, o.Fleet), nil); parked.ID == m.Instance.ID && problem != "" {
			return fmt.Sprintf("the new instance of %s cannot take over: %s", m.Key, problem)
		}
	}
	return ""
}

func othersAreOut(_ config.Fleet, s State, o Observed, g Going) string {
	switch {
	case s.Request.IgnoreHealth:
		return ""
	case s.Batch() == nil && !g.Batch.Sick:
		return g.Problems.String() // a batch starts with a sick member only if that was meant
	case g.OutAlready(o.Fleet):
		return ""
	}
	inside, outside := g.Problems.Split(g.Batch)
	for key, p := range outside {
		// before_stop may have stopped the service, and a check about the cluster
		// then fails everywhere. A drain hides that a target group singled a member out.
		byHook := g.Batch.Hooked && !s.HookSpent && slice.All(p.Fails, func(name string) bool { return inside.fail(name) || isGroup(g.Batch, name) && inside.have(Failing) })
		byDrain := g.Batch.OutAlready && g.Batch.Away
		if p.Signal == Failing && (byHook || byDrain) {
			delete(outside, key)
		}
	}
	if len(outside) > 0 { // a member of the batch that is down may be why
		maps.DeleteFunc(inside, func(_ string, p Problem) bool { return !p.Signal.own() })
		maps.Copy(outside, inside)
	}
	return outside.String()
}

// HookIsSpent goes by the gate's last round and by EC2, since a run that has
// put its members back may have been unable to save that.
func HookIsSpent(b *journal.Batch, o Observed) HookSpent {
	return HookSpent(slice.All(Leaving(b, o.Fleet), func(m BatchMember) bool {
		restarted := m.Instance.ID == m.Original && m.Instance.Launched.After(b.Started)
		return restarted || o.Problems[m.Key].Text == ""
	}))
}

func isGroup(b *journal.Batch, name string) bool {
	return slices.ContainsFunc(b.Moves, func(m journal.Move) bool {
		return slices.ContainsFunc(m.Targets, func(t inventory.Target) bool { return t.Group == name })
	})
}

// Serving keeps the leaving instances that EC2 shows as their member's only one in service.
func (g Going) Serving(fleet inventory.Fleet) []BatchMember {
	return slice.Filter(g.Leaving, func(m BatchMember) bool {
		beside := m.Instance.ID != m.Original && AttachmentProblem(fleet.Live[m.Original], m.Volumes.IDs()) == ""
		now, _ := fleet.Member(m.Key)
		failedLaunch := now.Tainted && now.Instance.ID == m.Instance.ID && m.Instance.ID != m.Original && m.Instance.ID != m.Joined
		return m.Instance.Power == inventory.Running && !beside && !failedLaunch
	})
}

// OutAlready reports whether every leaving instance is known not to serve, so that its stop costs nothing.
func (g Going) OutAlready(fleet inventory.Fleet) bool {
	return slice.All(g.Serving(fleet), func(m BatchMember) bool {
		return g.Problems[m.Key].Signal.own() || g.Problems.singleOut(g.Batch, m.Key)
	})
}

// RestsOnACheck reports whether only a failed check lets an instance go while others
// are unhealthy, now or once it is drained. One round is not enough to go by then.
func (g Going) RestsOnACheck(fleet inventory.Fleet) bool {
	inside, outside := g.Problems.Split(g.Batch)
	return (len(outside) > 0 || !g.Batch.Away) && inside.have(Failing) && g.OutAlready(fleet)
}

// own reports whether a signal is about its member alone.
func (s Signal) own() bool { return s == Down || s == Crashed }

func (all Problems) fail(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(all)), func(p Problem) bool { return slices.Contains(p.Fails, name) })
}

// singleOut reports whether a member fails a check that every member outside its
// batch is seen to pass. While any member is down, a check may fail because of that.
func (all Problems) singleOut(b *journal.Batch, key string) bool {
	_, outside := all.Split(b)
	return !all.have(Down) && !outside.have(Crashed, Unknown) &&
		slices.ContainsFunc(all[key].Fails, func(name string) bool { return !outside.fail(name) })
}

// Overridable reports whether other members' health is all that has held a way back, a replacement or a restore.
func Overridable(s State, o Observed) bool {
	x, b := s.Failure, s.Batch()
	if x == nil {
		return s.Unspared && s.Record.Purpose != journal.ToImage
	}
	if s.Record == nil || !s.Record.Rollback && s.Record.Purpose == journal.ToImage && (b == nil || b.Undo == "") {
		return false
	}
	return x.aboutHealth() || x.Kind == Unhealthy && o.Health != nil && !AboutTheBatch(b, *o.Health) && (s.Record.Rollback || b.Undo != "")
}

// aboutHealth reports whether the gate has said no by a rule that --ignore-health lifts.
func (x Failure) aboutHealth() bool {
	blocked, ok := errors.AsType[*Blocked](x.Err)
	return ok && blocked.Rule.AboutHealth()
}
