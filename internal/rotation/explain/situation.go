package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// everyMove returns the batch's moves, and one that goes nowhere for each other member.
func (r Run) everyMove() []journal.Move {
	moves := map[string]journal.Move{}
	for _, m := range r.Seen.Fleet.Members {
		moves[m.Key] = journal.Move{Key: m.Key, Volumes: m.Attachments}
	}
	for _, m := range r.Record.Roster {
		if _, present := moves[m.Key]; !present {
			moves[m.Key] = journal.Move{Key: m.Key}
		}
	}
	if b := r.Batch(); b != nil {
		for _, m := range decide.Arriving(b, r.Seen.Fleet) {
			moves[m.Key] = m.Move
		}
	}
	return slices.SortedFunc(maps.Values(moves), func(a, b journal.Move) int { return inventory.CompareKeys(a.Key, b.Key) })
}

// VolumeIDs lists the volumes that Situation speaks of.
func (r Run) VolumeIDs() []string {
	return slice.Distinct(slices.Concat(slice.Map(r.everyMove(), func(m journal.Move) []string { return m.Volumes.IDs() })...))
}

// Situation says which members serve and where each volume is.
func (r Run) Situation(volumes []inventory.Volume) (lines []string) {
	const most = 20 // members that are in order and still get a line each
	where := slice.Index(volumes, func(v inventory.Volume) string { return v.ID })
	moves := r.everyMove()
	var inOrder []string
	for _, m := range moves {
		line, serves := r.standing(m, where)
		if serves && len(moves) > most {
			inOrder = append(inOrder, m.Key)
		} else {
			lines = append(lines, line)
		}
	}
	if len(inOrder) > 0 {
		lines = append(lines, fmt.Sprintf("%s serve, each with its volumes: %s", plain.Count(len(inOrder), "member"), plain.List(inOrder)))
	}
	return lines
}

// Repairs says how to bring back the members that a batch cannot go on without.
func (r Run) Repairs(terraform func(args ...string) string) []string {
	relaunch, ok := decide.RelaunchFor(r.Fleet, r.State, r.Seen)
	if !ok {
		return nil
	}
	apply := append([]string{"apply"}, slice.Map(relaunch.Targets, func(address string) string { return "-target=" + address })...)
	if !maps.Equal(relaunch.Values.Pins, r.Seen.Values.Pins) {
		pins, _ := json.Marshal(relaunch.Values.Pins) // a map of strings always encodes
		apply = append(apply, "-var="+r.Fleet.TFVars.Old+"="+string(pins))
	}
	if relaunch.Values.New != r.Seen.Values.New {
		apply = append(apply, "-var="+r.Fleet.TFVars.New+"="+relaunch.Values.New)
	}
	back := slice.Map(relaunch.Keys, func(key string) string { return key + " on " + relaunch.Values.AMI(key) })
	return []string{fmt.Sprintf("to bring back %s with the same volumes and no hook run, first run this, and say yes only if its plan replaces no instance: `%s`", plain.List(back), terraform(apply...))}
}

// standing describes one member.
func (r Run) standing(m journal.Move, where map[string]inventory.Volume) (line string, serves bool) {
	ids, in := m.Volumes.IDs(), decide.Current(m, r.Seen.Fleet)
	var beside string
	if parked, ok := decide.Parked(r.Fleet, m.Key, r.Seen.Fleet); ok {
		original := r.Seen.Fleet.Live[parked.ID]
		beside = fmt.Sprintf("; the original %s is parked and %s", parked.ID, cmp.Or(original.Power, "gone"))
		if decide.AttachmentProblem(original, ids) == "" {
			beside, in = fmt.Sprintf("; it is parked, and its new instance is %s", cmp.Or(in.ID, "absent")), original
		}
	}
	problem := cmp.Or(decide.AttachmentProblem(in, ids), r.Seen.Problems[m.Key].Text)
	unproven := decide.InBatch(r.Batch(), m.Key) && r.Batch().Touched && m.Healthy.IsZero()
	switch {
	case problem == "" && unproven:
		line = fmt.Sprintf("%s runs on %s (%s) and may be serving, but has not been seen healthy yet", m.Key, in.ID, in.AMI)
	case problem == "":
		line = fmt.Sprintf("%s serves on %s (%s)", m.Key, in.ID, in.AMI)
	case !in.Alive():
		line = m.Key + " is absent: it has no instance"
	default:
		line = fmt.Sprintf("%s does not serve on %s (%s): %s", m.Key, in.ID, in.AMI, problem)
	}
	for _, id := range ids {
		switch v, ok := where[id]; {
		case !ok:
			line += "; EC2 does not say where " + id + " is"
		case len(v.Holders) == 0:
			line += "; " + id + " is safe, and attached to nothing"
		default:
			line += fmt.Sprintf("; %s is %s", id, strings.Join(slice.Map(v.Holders, func(h inventory.Holder) string { return h.Status + preposition(h) + h.InstanceID }), ", "))
		}
	}
	return line + beside, problem == "" && !unproven
}

func preposition(h inventory.Holder) string {
	if h.Status == "detaching" {
		return " from "
	}
	return " to "
}
