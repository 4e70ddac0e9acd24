package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// What there is to say of a replacement or a restore, and of no rotation to an image.

// outdated returns the members that have yet to get a change of code.
func (r Run) outdated() []journal.Outdated {
	if r.Record == nil || !r.Seen.HasFleet() {
		return nil
	}
	return decide.Changed(decide.StillOutdated(r.Record, r.Seen.Fleet))
}

func keysOf(members []journal.Outdated) []string {
	return slice.Map(members, func(m journal.Outdated) string { return m.Key })
}

func changeOf(members []journal.Outdated) string {
	return "the change of " + plain.List(slice.Distinct(slices.Concat(slice.Map(members, func(m journal.Outdated) []string { return m.Arguments })...)))
}

// exposure says what a plain apply would do to some members.
func exposure(members []journal.Outdated) string {
	restarts := slices.ContainsFunc(members, func(m journal.Outdated) bool { return m.Restarts })
	return fmt.Sprintf("a plain `terraform apply` would %s %s%s, with no gate and no health check",
		cmp.Or(plain.When(restarts, "stop"), "update"), plain.List(keysOf(members)), plain.When(len(members) > 1, " at once"))
}

// turnsBack reports whether a replacement or a restore is undoing its batch.
func (r Run) turnsBack() bool {
	b := r.Batch()
	return b != nil && r.Record.Purpose != journal.ToImage && b.Undo != "" && !b.Mends
}

// cautions returns what a person has to know before saying yes.
func (r Run) cautions() (all []string) {
	if outdated := r.outdated(); len(outdated) > 0 {
		all = append(all, fmt.Sprintf("No pin can hold %s back. Until every member has it, %s. Tell your colleagues.", changeOf(outdated), exposure(outdated)))
	}
	switch restore := r.Record.Restore; {
	case restore == nil:
	case r.turnsBack():
		all = append(all, fmt.Sprintf("%s gets its former volumes back. What it has written since the restore stays on the restored ones, which are kept.", restore.Member))
	default:
		all = append(all, fmt.Sprintf("%s goes back to its data of %s. What it has written since then stays on its present volumes, which are kept.", restore.Member, restore.Taken.UTC().Format(decide.Minutes)),
			"A member of a cluster will disagree with its peers, and may have to catch up, be overwritten or refuse to start. See what your software needs first.",
			"The state gets the new volumes before the member does, so nobody may run a plain `terraform apply` until the restore ends.")
	}
	return all
}

// exposed says what a plain apply would do while the rotation is open.
func (r Run) exposed() (all []string) {
	if outdated := r.outdated(); len(outdated) > 0 {
		// Only the last preflight has planned it.
		all = append(all, fmt.Sprintf("unless %s is reverted, %s", changeOf(outdated), exposure(outdated)))
	}
	if b := r.Batch(); b != nil && len(decide.Swaps(b)) > 0 && !decide.Swapped(b, r.Seen.Fleet) {
		all = append(all, fmt.Sprintf("the state and %s differ over its volumes until the restore ends, so run no plain `terraform apply`", plain.List(decide.BatchKeys(b))))
	}
	return all
}

// tellOfReplacement adds to the end of a run what it leaves to a person.
func (r Run) tellOfReplacement(e *event.Event) {
	if !r.Opened || !r.Seen.HasFleet() {
		return
	}
	e.Situation = slices.Concat(r.keptVolumes(), r.exposed(), e.Situation) // first, as Slack shows only the start
	fleet, outdated := r.Fleet.Name, r.outdated()
	switch {
	case e.Outcome == journal.Finished && len(outdated) > 0:
		if keys := slice.Filter(keysOf(outdated), func(key string) bool { return !decide.Skipped(r.Fleet, key) }); len(keys) > 0 {
			e.Next = decide.Request{Verb: decide.Replace, Members: keys}.Command(fleet)
		}
	case e.Outcome != journal.Halted || len(e.Findings) > 0 || decide.Overridable(r.State, r.Seen):
	case r.Record.Restore != nil && r.Batch() != nil && r.Batch().Undo == "":
		e.Situation = append(e.Situation, fmt.Sprintf("`%s` gives %s its former volumes back", decide.Rollback.Command(fleet), r.Record.Restore.Member))
	case r.Record.Restore == nil && len(decide.Changed(r.Record.Outdated)) > 0:
		e.Situation = append(e.Situation, r.whatToRevert())
	}
}

// whatToRevert is for a halt that the change of code may have caused.
func (r Run) whatToRevert() string {
	fleet, b, changed := r.Fleet.Name, r.Batch(), decide.Changed(r.Record.Outdated)
	advice := "no image is blamed, and rotatord cannot revert code: if " + changeOf(changed) + " is at fault, revert it, and "
	having := slice.Map(slice.Filter(r.Record.Rotated, func(m journal.Rotated) bool { return m.Reason == journal.ForCode }), func(m journal.Rotated) string { return m.Key })
	leave := decide.Cancel
	switch {
	case b == nil:
	case decide.Parks(b):
		leave = decide.Rollback
	case slices.ContainsFunc(decide.Arriving(b, r.Seen.Fleet), func(m decide.BatchMember) bool {
		return !m.Instance.Alive() || len(m.Volumes) > 0 && len(m.Instance.Disks) == 0
	}):
		return advice + fmt.Sprintf("run `%s`, which launches from the code as it is then", decide.Resume.Command(fleet))
	default:
		having = append(having, decide.BatchKeys(b)...)
	}
	advice += fmt.Sprintf("run `%s`", leave.Command(fleet))
	if len(having) > 0 {
		advice += fmt.Sprintf(" and then `%s`", decide.Request{Verb: decide.Replace, Members: having}.Command(fleet))
	}
	return advice
}

// keptVolumes names the volumes of a restore that are outside the state.
func (r Run) keptVolumes() (lines []string) {
	if r.Record.Restore == nil {
		return nil
	}
	managed := slice.Set(slice.Map(r.Seen.Fleet.State.Volumes, func(v inventory.StateVolume) string { return v.ID }))
	for _, swap := range r.Record.Restore.Swaps {
		for _, volume := range [][2]string{
			{swap.Original, fmt.Sprintf("which %s had at %s", r.Record.Restore.Member, swap.Device)},
			{swap.Restored, "which was made from " + swap.Snapshot},
		} {
			if volume[0] != "" && !managed[volume[0]] {
				lines = append(lines, fmt.Sprintf("%s, %s, is kept outside the state with the tag rotatord:kept%s", volume[0], volume[1], plain.When(r.Closed, "; delete it once you no longer need it")))
			}
		}
	}
	return lines
}

// asked returns the request for a replacement or a restore, with the limits that it has.
func asked(r *journal.Rotation) decide.Request {
	req := decide.Request{Verb: decide.Replace, Members: slices.SortedFunc(maps.Keys(r.Marked), inventory.CompareKeys)}
	if r.Restore != nil {
		req.Verb, req.Set = decide.Restore, r.Restore.Set
		return req
	}
	if req.Anytime = r.Anytime; len(r.Only) > 0 {
		req.Members = r.Only
	}
	if r.Until != nil {
		req.Batches = new(max(*r.Until-r.Batches, 1))
	}
	return req
}
