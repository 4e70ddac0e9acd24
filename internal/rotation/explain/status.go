package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// Status is a fleet as it is now.
type Status struct {
	Fleet   string                `json:"fleet"`
	Target  image.Image           `json:"target"` // of the open rotation, or else the newest that qualifies
	Members []decide.MemberStatus `json:"members"`
	// Rotation is the open rotation, if there is one.
	Rotation *Progress           `json:"rotation,omitempty"`
	Paused   bool                `json:"paused"`
	Rejected []journal.Rejection `json:"rejected,omitempty"`
	// Problems says, a sentence each, what is wrong that no rotation will put right by itself.
	Problems []string `json:"problems,omitempty"`
	// Next is the command that a person would run next.
	Next string `json:"next,omitempty"`
}

// Progress is how far an open rotation has come.
type Progress struct {
	ID      string          `json:"id"`
	By      string          `json:"by"`
	Purpose journal.Purpose `json:"purpose,omitempty"`
	Back    bool            `json:"back,omitempty"`
	Rotated []string        `json:"rotated"`
	Batch   []string        `json:"batch,omitempty"` // the keys in flight
	Step    journal.Step    `json:"step,omitempty"`
	Hold    *journal.Hold   `json:"hold,omitempty"`
}

// Sound reports whether every member is there and runs what it should.
func (s Status) Sound() bool {
	return len(s.Problems) == 0 && (s.Rotation == nil || len(s.Rotation.Batch) == 0) &&
		!slices.ContainsFunc(s.Members, func(m decide.MemberStatus) bool { return m.Behind || m.State != string(inventory.Running) })
}

// Status words a survey.
func (r Run) Status(v decide.Survey) Status {
	status := Status{
		Fleet: r.Fleet.Name, Target: r.Target, Paused: r.Seen.Pending.Pause, Rejected: v.Rejections, Members: v.Members,
		Problems: r.problems(v), Next: r.mostUrgent(v),
	}
	if rot := r.Record; r.Opened {
		status.Rotation = &Progress{ID: rot.ID, By: rot.By, Purpose: rot.Purpose, Back: rot.Rollback, Hold: rot.Hold, Rotated: slice.Map(rot.Rotated, func(m journal.Rotated) string { return m.Key })}
		if b := rot.Batch; b != nil {
			status.Rotation.Step, status.Rotation.Batch = b.Doing, decide.BatchKeys(b)
		}
	}
	return status
}

func (r Run) problems(v decide.Survey) (all []string) {
	if v.LostJournal != "" {
		all = append(all, v.LostJournal+", so nothing records a batch that may be in flight")
	}
	for _, f := range decide.NoImage(r.Fleet, r.Seen) {
		all = append(all, f.Cause)
	}
	if r.stagesRejected(v) {
		all = append(all, fmt.Sprintf("%s holds %s, which was rejected, and which added members would get", r.Fleet.TFVars.New, r.Seen.Values.New))
	}
	for _, c := range r.Seen.Clusters.Clusters {
		if c.Trouble != "" && r.Batch() == nil {
			all = append(all, r.Fleet.Service.Kind+": "+c.Trouble)
		}
	}
	if r.Opened {
		all = append(all, r.exposed()...)
	}
	// A run is about to take its preparations back, and a rotation that moves has use for them.
	if !r.Admitted && (!r.Opened || r.Record.Hold != nil) {
		all = append(all, r.owed()...)
	}
	// Each function words a member's problem, and members with the same words share a sentence.
	for _, problem := range []func(decide.MemberStatus) string{
		func(m decide.MemberStatus) string { return plain.When(m.Down != "", "down, as "+m.Down) },
		func(m decide.MemberStatus) string {
			return plain.When(m.Trouble != "" && !decide.InBatch(r.Batch(), m.Key), "not known to serve: "+m.Trouble)
		},
		func(m decide.MemberStatus) string {
			_, rejected := v.Rejection(m.AMI.ID)
			return plain.When(m.OnRejected, "on "+m.AMI.ID+", which "+cmp.Or(plain.When(rejected, "was rejected"), "is listed in image.deny"))
		},
		func(m decide.MemberStatus) string {
			return plain.When(m.OnRejected && v.Raised[m.Key] != "", "past a rollback, as the service's version has risen "+v.Raised[m.Key]+": publish a better image")
		},
		func(m decide.MemberStatus) string {
			return plain.When(m.Lacks != "", "without the patches of "+m.Lacks+", which was rejected, until a newer image is published")
		},
		func(m decide.MemberStatus) string {
			return plain.When(m.Tainted, "tainted, and so replaced by the next plain apply")
		},
		func(m decide.MemberStatus) string {
			return plain.When(m.Skipped && m.Behind && !m.OnRejected && m.Lacks == "", "behind, and kept so by rollout.skip")
		},
	} {
		affected := slice.Filter(v.Members, func(m decide.MemberStatus) bool { return problem(m) != "" })
		for _, words := range slice.Distinct(slice.Map(affected, problem)) {
			keys := decide.KeysWhere(affected, func(m decide.MemberStatus) bool { return problem(m) == words })
			all = append(all, fmt.Sprintf("%s %s %s", plain.List(keys), cmp.Or(plain.When(len(keys) == 1, "is"), "are"), words))
		}
	}
	return all
}

func (r Run) owed() (all []string) {
	if len(r.Preparations.Settings) > 0 {
		all = append(all, "a cluster is still prepared for a stop, until a run can give it its settings back")
	}
	if r.Preparations.Hook != nil {
		all = append(all, "after_rotation has yet to succeed, and the next run calls it")
	}
	return all
}

// stagesRejected reports whether a rotation that was cancelled or lost has left its rejected target in the new variable.
func (r Run) stagesRejected(v decide.Survey) bool {
	_, rejected := v.Rejection(r.Seen.Values.New)
	return rejected && r.Record == nil
}

// mostUrgent returns the command for what is most urgent.
func (r Run) mostUrgent(v decide.Survey) string {
	fleet := r.Fleet.Name
	members := slice.Filter(v.Members, func(m decide.MemberStatus) bool { return !m.Skipped })
	down := decide.KeysWhere(members, func(m decide.MemberStatus) bool { return m.Down != "" })
	gone := slice.Filter(v.Everyone, func(m inventory.Member) bool { return slices.Contains(down, m.Key) && !m.Instance.Alive() })
	tainted := decide.KeysWhere(members, func(m decide.MemberStatus) bool { return m.Tainted })
	retiring := decide.KeysWhere(members, func(m decide.MemberStatus) bool { return slices.ContainsFunc(m.Notices, decide.Retires) })
	switch {
	case r.Opened && r.Record.Hold != nil:
		return nextCommand(fleet, r.Record.Hold.Outcome, decide.Request{Verb: decide.Continue}, r.Record)
	case r.Opened:
		return nextCommand(fleet, journal.Interrupted, decide.Request{Verb: decide.Continue}, r.Record)
	case r.Seen.Pending.Pause && slices.ContainsFunc(members, func(m decide.MemberStatus) bool { return m.Down != "" || m.Behind && !m.OnRejected && m.Lacks == "" }):
		return decide.Resume.Command(fleet)
	case v.LostJournal != "":
		return decide.Now.Command(fleet)
	case len(down) > 0:
		return decide.BringBack(down, len(gone) == len(down)).Command(fleet)
	case len(tainted) > 0:
		return decide.Request{Verb: decide.Replace, Members: tainted}.Command(fleet)
	case slices.ContainsFunc(members, func(m decide.MemberStatus) bool { return m.Trouble != "" }):
		return "rotatord check " + fleet // a rotation would be refused, and this has the fix
	case slices.ContainsFunc(v.Everyone, func(m inventory.Member) bool {
		return decide.Behind(r.Record, m) && !decide.Skipped(r.Fleet, m.Key)
	}):
		return decide.Now.Command(fleet)
	}
	return cmp.Or(r.offRejected(v, slice.Filter(members, func(m decide.MemberStatus) bool { return m.OnRejected })),
		plain.When(len(retiring) > 0, decide.Request{Verb: decide.Replace, Members: retiring}.Command(fleet)))
}

// offRejected returns the command that takes some members off a rejected image, if one can.
func (r Run) offRejected(v decide.Survey, members []decide.MemberStatus) string {
	usable := func(ami string) bool { return r.Seen.Images[ami].State == image.Available && !v.Barred(r.Fleet, ami) }
	ami := cmp.Or(r.Target.ID, plain.When(usable(r.Seen.Values.New), r.Seen.Values.New))
	// Even with no member on the image, a rollback takes it out of the new variable.
	unstages := r.stagesRejected(v) && r.Seen.Values.New == v.Last.Target && usable(v.Last.Previous) && v.Last.Outcome == journal.Cancelled
	switch {
	case len(members) == 0 && !unstages:
	case slices.ContainsFunc(members, func(m decide.MemberStatus) bool { return v.Raised[m.Key] != "" }): // only a newer image helps
	case slice.All(members, func(m decide.MemberStatus) bool { return m.AMI.ID == v.Last.Target && usable(v.Origins[m.Key]) }):
		return decide.Rollback.Command(r.Fleet.Name)
	case ami != "":
		return decide.Request{Verb: decide.Now, AMI: ami, Members: slice.Map(members, func(m decide.MemberStatus) string { return m.Key })}.Command(r.Fleet.Name)
	}
	return ""
}
