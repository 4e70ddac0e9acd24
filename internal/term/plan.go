package term

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// Plan writes what a run would do.
func (p *Printer) Plan(plan rotation.Preview) {
	pg := p.page()
	pg.prose(line{{plan.Fleet + ": ", strong}}, strong, p.headline(plan))
	if !plan.Mend {
		pg.blank()
	}
	if plan.Target.ID != "" && !plan.Mend {
		label := "Target"
		if plan.Back {
			label = "Leaving"
		}
		pg.field(label, plain, p.image(plan.Target))
	}
	label := "Passed over"
	for _, over := range plan.PassedOver {
		pg.field(label, plain, over.ID+" "+over.Reason)
		label = ""
	}
	pg.purpose(plan)
	if !plan.Mend && plan.Purpose != journal.ToRestore {
		pg.field("Strategy", plain, plan.Strategy)
	}
	if plan.Rotation != "" {
		pg.field(capital(noun(plan.Purpose)), plain, plan.Rotation+", already open")
	}
	if len(plan.Left) > 0 {
		label = "Left behind"
		if plan.Purpose != journal.ToImage {
			label = "Not reached"
		}
		pg.field(label, caution, some(plan.Left))
	}
	label = "Out already"
	for _, m := range plan.Out {
		pg.field(label, bad, m.Key+": "+m.Problem)
		label = ""
	}
	pg.batches(plan)
	pg.swaps(plan)
	pg.changes("These change along with the members:", plan.Dependents)
	pg.changes("These were pending already, and are not part of the "+noun(plan.Purpose)+":", plan.Pending)
	pg.findings(plan.Findings)
	for _, text := range plan.Cautions {
		pg.blank()
		pg.prose(line{pad(2), {"Caution: ", bad}}, caution, sentence(text))
	}
	if errors := len(guard.Errors(plan.Findings)); errors > 0 {
		pg.blank()
		pg.add(span{plan.Fleet + ": ", strong}, span{"cannot " + string(cmp.Or(plan.Purpose, "rotate")), bad}, span{" (" + tally(plan.Findings) + ")", plain})
	}
	pg.flush()
}

// Question asks whether to carry out the plan. The answer is typed on the same line.
func (p *Printer) Question(plan rotation.Preview) {
	question := capital(p.headline(plan))
	if len(plan.Batches) == 0 && len(plan.Left) == 0 {
		question = "Go on"
	}
	l := line{{plan.Fleet + ": " + question + "?", strong}, {" [y/N] ", plain}}
	fmt.Fprint(p.Out, "\n", l.render(p.Color))
}

func (p *Printer) headline(plan rotation.Preview) string {
	members := count(len(slices.Concat(plan.Batches...)), "member")
	switch {
	case plan.Mend:
		return "bring back " + members + ", and stop none that serves"
	case len(plan.Batches) == 0:
		return idleHeadline(plan)
	}
	words := "replace " + members + " in " + count(len(plan.Batches), "batch")
	switch {
	case plan.Back && plan.Restore != nil:
		words = "give " + plan.Restore.Member + " its former volumes back, and cancel the restore"
	case plan.Back && plan.Purpose != journal.ToImage:
		words = "undo the batch of " + members + " in flight, and cancel the " + noun(plan.Purpose)
	case plan.Restore != nil:
		words = fmt.Sprintf("restore %s to its data of %s ago", plan.Restore.Member, p.age(plan.Restore.Taken))
	case plan.Back:
		words = "roll back " + members + " in " + count(len(plan.Batches), "batch")
	}
	if len(plan.Out) > 0 {
		words += ", with " + count(len(plan.Out), "member") + " out of service"
	}
	return words
}

// idleHeadline is for a plan without batches.
func idleHeadline(plan rotation.Preview) string {
	switch {
	case plan.Purpose != journal.ToImage && plan.Back:
		return "undo nothing, and cancel the " + noun(plan.Purpose)
	case plan.Purpose != journal.ToImage:
		return "no member to " + string(plan.Purpose) + " in this run"
	case plan.Back:
		return "replace no member, and reject the image"
	case len(plan.Left) > 0:
		return "replace no member, and leave " + count(len(plan.Left), "member") + " behind"
	case plan.Target.ID == "":
		return "no image to move to"
	}
	return "no member to replace"
}

// purpose writes what a replacement or a restore has in the place of a target.
func (pg *page) purpose(plan rotation.Preview) {
	if r := plan.Restore; r != nil {
		pg.field("Snapshots", plain, fmt.Sprintf("of rotation %s, taken %s, %s ago", r.Set, pg.date(r.Taken), pg.age(r.Taken)))
	}
	if plan.Purpose != journal.ToImage && !plan.Back && !plan.Mend {
		pg.field("Image", plain, "each new instance gets the AMI that its member runs")
	}
	if all := reasons(plan); len(all) == 1 && all[0].words != "" {
		pg.field("Why", plain, all[0].words)
	}
	label := "Code changed"
	for _, g := range grouped(plan.Outdated, func(m journal.Outdated) (string, string) { return m.Key, strings.Join(m.Arguments, ", ") }) {
		if g.words != "" {
			pg.field(label, plain, g.words+" (for "+some(g.keys)+")")
			label = ""
		}
	}
}

func (pg *page) changes(title string, changes []guard.Change) {
	if len(changes) == 0 {
		return
	}
	pg.blank()
	pg.prose(line{pad(2)}, plain, title)
	for _, c := range changes {
		action := span{string(c.Action), plain}
		if c.Action == guard.Replace || c.Action == guard.Delete {
			action.style = caution
		}
		attrs := ""
		if len(c.Attrs) > 0 && c.Action == guard.Update {
			attrs = "(" + some(c.Attrs) + ")"
		}
		pg.add(pad(4), action, pad(9-action.width()), span{c.Address, plain}, pad(1), span{attrs, faint})
	}
}
