package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// wanted returns what tfvars should hold now. Every member outside the batch
// gets the AMI that it really runs, which is what keeps a plain plan from
// replacing it, whatever the new variable says.
func wanted(f config.Fleet, r *journal.Rotation, o Observed) tfvars.Values {
	current := o.Values.New
	if edited(r, o.Values) {
		current = r.Written.New
	}
	amis := kept(r, o.Fleet)
	newAMI := cmp.Or(r.Target, current)
	switch b := r.Batch; {
	case b != nil:
		newAMI = current
		for _, m := range b.Moves {
			amis[m.Key] = pinInBatch(r, m)
		}
	case reviewed(f):
		newAMI = current // only a merge changes it
	case GaveUp(r):
		newAMI = r.Previous
	case cancelled(r, o.Pending):
		newAMI = current
	}
	return valuesFor(f, newAMI, amis)
}

// pinInBatch returns the AMI that tfvars should give a member of the batch in flight.
func pinInBatch(r *journal.Rotation, m journal.Move) string {
	b, c := r.Batch, courseOf(r.Batch)
	switch mark := strategyOf(b).unpinsAfter; {
	case b.Undo == "" && (mark == "" || c.reached(b.Done, mark)):
		return m.ToAMI
	case b.Undo != "" && Parks(b) && b.Touched && !c.reached(b.Done, StepReinstate):
		return tfvars.Values(r.Written).AMI(m.Key) // the gate may yet keep the new instance in service
	}
	return m.FromAMI
}

// Staged returns what tfvars holds once a rotation is staged.
func Staged(f config.Fleet, r *journal.Rotation, fleet inventory.Fleet) tfvars.Values {
	if r.Rollback {
		return valuesFor(f, r.Previous, kept(r, fleet))
	}
	return valuesFor(f, cmp.Or(r.Target, r.Written.New), kept(r, fleet))
}

// stages reports whether a rotation has a target that the new variable has not.
func stages(r *journal.Rotation, v tfvars.Values) bool { return r.Target != "" && r.Target != v.New }

// GaveUp reports whether a rotation no longer wants its target.
func GaveUp(r *journal.Rotation) bool {
	return r.Rollback || r.Ending != nil && r.Ending.Outcome == journal.RolledBack
}

// valuesFor returns the values that give each member its AMI.
func valuesFor(f config.Fleet, newAMI string, amis map[string]string) tfvars.Values {
	values := tfvars.Values{New: newAMI, Pins: map[string]string{}}
	for key, ami := range amis {
		if hasPins(f) && ami != newAMI {
			values.Pins[key] = ami
		}
	}
	return values
}

func hasPins(f config.Fleet) bool { return f.TFVars.Old != "" }

func reviewed(f config.Fleet) bool { return f.Git != nil && f.Git.Review }

// running returns the AMI of each member, as EC2 reports it.
func running(fleet inventory.Fleet) map[string]string {
	amis := make(map[string]string, len(fleet.Members))
	for _, m := range fleet.Members {
		amis[m.Key] = m.Instance.AMI
	}
	return amis
}

// kept returns the AMI that each member has to be kept on. One that the state has lost
// stays on what it had, or it would come back on the target with no canary and no snapshot.
func kept(r *journal.Rotation, fleet inventory.Fleet) map[string]string {
	amis := running(fleet)
	for _, m := range r.Roster {
		_, present := amis[m.Key]
		if had := tfvars.Values(r.Written).AMI(m.Key); !present && had != "" && had != r.Target {
			amis[m.Key] = had
		}
	}
	return amis
}

// edited reports whether somebody else has changed the values.
func edited(r *journal.Rotation, v tfvars.Values) bool {
	return !r.Written.Equal(v) && (r.Writing == nil || !r.Writing.Equal(v))
}

// harmless reports whether a person's edit replaces nobody, so that it can stand.
func harmless(f config.Fleet, r *journal.Rotation, o Observed) bool {
	return o.Values.New == r.Written.New && keepsMembers(f, r.Batch, o)
}

// keepsMembers reports whether tfvars gives each member outside a batch the AMI that it runs.
func keepsMembers(f config.Fleet, b *journal.Batch, o Observed) bool {
	return !hasPins(f) || slice.All(o.Fleet.Members, func(m inventory.Member) bool {
		return InBatch(b, m.Key) || o.Values.AMI(m.Key) == m.Instance.AMI
	})
}

func editedReason(f config.Fleet, r *journal.Rotation, v tfvars.Values) string {
	return fmt.Sprintf("somebody edited %s during the rotation (%s); rotatord does not overwrite that. "+
		"Put the values back, or make them match what the members run, then resume; or cancel the rotation, which pins each member to what it runs",
		f.TFVars.File, plain.List(Differences(f, tfvars.Values(r.Written), v)))
}

// Differences says how two sets of values differ, a phrase each.
func Differences(f config.Fleet, from, to tfvars.Values) []string {
	var all []string
	if from.New != to.New {
		all = append(all, fmt.Sprintf("%s set to %s", f.TFVars.New, to.New))
	}
	for _, key := range sortedKeys(from.Pins, to.Pins) {
		switch was, now := from.Pins[key], to.Pins[key]; {
		case now == "":
			all = append(all, fmt.Sprintf("%s unpinned from %s", plain.Line(key), plain.Line(was)))
		case was != now:
			all = append(all, fmt.Sprintf("%s pinned to %s", plain.Line(key), plain.Line(now)))
		}
	}
	return all
}

// sortedKeys returns the member keys of some maps, each once.
func sortedKeys[M ~map[string]V, V string | Problem | journal.Mark](byKey ...M) []string {
	var keys []string
	for _, m := range byKey {
		keys = slices.AppendSeq(keys, maps.Keys(m))
	}
	slices.SortFunc(keys, inventory.CompareKeys)
	return slices.Compact(keys)
}
